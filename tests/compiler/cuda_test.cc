// NVRTC compiles the benchmarks' kernels, which needs no GPU. Without the CUDA toolkit, these skip.
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "core/emit/llvm.h"
#include "core/language/language.h"
#include "core/lower/lower.h"
#include "core/status/macros.h"
#include "gmock/gmock.h"
#include "llvm/Support/JSON.h"
#include "tests/compiler/draw.h"
#include "tests/compiler/execute.h"
#include "worker/builder/build.h"

namespace hone {
namespace {

using testing::HasSubstr;

std::string ReadFile(const std::string& path) {
  std::stringstream text;
  text << std::ifstream(HONE_SOURCE_DIR "/tests/" + path).rdbuf();
  return text.str();
}

std::vector<std::pair<std::string, ir::Program>> ReadCases(const std::string& folder,
                                                           const char* list) {
  std::vector<std::pair<std::string, ir::Program>> cases;
  const llvm::json::Value entries = llvm::cantFail(llvm::json::parse(ReadFile(folder + list)));
  for (const llvm::json::Value& entry : *entries.getAsArray()) {
    const llvm::json::Object& fields = *entry.getAsObject();
    const auto text = [&](const char* name) { return fields.getString(name).value_or("").str(); };
    language::Options options{.kernel = text("kernel")};
    for (const auto& [name, size] : *fields.getObject("dims"))
      options.dimensions[name.str()] = size.getAsInteger().value_or(0);
    cases.emplace_back(text("name"),
                       language::Compile(ReadFile(folder + text("file")), options).value().program);
  }
  return cases;
}

class Cuda : public testing::TestWithParam<target::Target> {
 protected:
  void SetUp() override {
    const absl::Status status =
        Compile(ScheduleOf(ProgramOf("kernel k() -> (Y: i8[]) { Y[] = 1 }"), "")).status();
    if (absl::IsFailedPrecondition(status)) GTEST_SKIP() << status;
    cases_ = ReadCases("bench/", "cases.json");
    for (const char* list : {"half.json", "large.json"})
      std::ranges::move(ReadCases("gpu/", list), std::back_inserter(cases_));
  }

  // ptxas's log, then the PTX.
  static absl::StatusOr<std::string> Compile(const absl::StatusOr<schedule::Schedule>& schedule) {
    HONE_RETURN_IF_ERROR(schedule.status());
    HONE_ASSIGN_OR_RETURN(const lower::LoopProgram loops, lower::Lower(*schedule, GetParam()));
    return worker::BuildAssembly(emit::EmitBitcode(loops, GetParam(), 1).bitcode);
  }

  void CompileCandidates(size_t count) const {
    for (const auto& [name, program] : cases_) {
      const rules::Space space(program, GetParam(), {});
      std::mt19937_64 random(GetParam().gpu.capability);
      std::set<rules::Point> points = {space.Default()};
      for (int tries = 0; points.size() <= count && tries < 1000; ++tries) {
        rules::Point point = RandomPoint(space, random);
        for (int n = 0; n < point.size(); ++n) {
          if (!space.Live(point, n)) point[n] = space.Default()[n];
        }
        if (points.insert(point).second) {
          EXPECT_EQ(Compile(space.Build(point)).status(), absl::OkStatus()) << name;
        }
      }
      EXPECT_EQ(points.size(), count + 1) << name;
    }
  }

  std::vector<std::pair<std::string, ir::Program>> cases_;
};

TEST_P(Cuda, DefaultsKeepTheirValuesInRegistersAndUseMatrixInstructions) {
  for (const auto& [name, program] : cases_) {
    const absl::StatusOr<std::string> ptx = Compile(DefaultOf(program, GetParam()));
    ASSERT_TRUE(ptx.ok()) << name << ": " << ptx.status();
    const std::string log = ptx->substr(0, ptx->find(".version"));
    EXPECT_THAT(log, HasSubstr(" 0 bytes spill stores")) << name;
    // The totals of a long sum's blocks are in memory by design.
    const std::string unwanted = name == "matmul-4096" ? "spill" : "(spill|stack)";
    EXPECT_FALSE(std::regex_search(log, std::regex(" [1-9][0-9]* bytes " + unwanted)))
        << name << log;
    const bool is_narrow = name.starts_with("f16") || name.ends_with("int8");
    EXPECT_EQ(ptx->contains("mma.sync") || ptx->contains("wgmma."), is_narrow) << name;
    EXPECT_THAT(log, testing::Not(HasSubstr("serialized"))) << name;
  }
}

TEST_P(Cuda, ACandidateOfEachCaseCompiles) { CompileCandidates(1); }

// It takes minutes.
TEST_P(Cuda, DISABLED_TwentyCandidatesOfEachCaseCompile) { CompileCandidates(20); }

TEST_P(Cuda, RandomKernelsCompile) {
  const int first = 10 * GetParam().gpu.capability;
  for (int number = first; number < first + 40; ++number) {
    const Draw draw(number, true);
    if (!lower::Lower(draw.schedule.value(), GetParam()).ok()) continue;  // It was for another.
    EXPECT_EQ(Compile(draw.schedule).status(), absl::OkStatus()) << draw.source;
  }
}

TEST_P(Cuda, RandomOpenKernelsCompile) {
  const int first = 10 * GetParam().gpu.capability;
  for (int number = first; number < first + 4; ++number) {
    const Draw draw(number, true, Draw::Sizes::kOpen);
    if (!lower::Lower(draw.schedule.value(), GetParam()).ok()) continue;  // It was for another.
    EXPECT_EQ(Compile(draw.schedule).status(), absl::OkStatus()) << draw.source;
  }
}

INSTANTIATE_TEST_SUITE_P(Target, Cuda, testing::Values(TargetOf("sm_80"), TargetOf("sm_90")),
                         NameOfTarget);

}  // namespace
}  // namespace hone
