// Random kernels under random schedules must give the interpreter's result.
//
// Each test is one batch of draws. `--gtest_repeat=N` moves on to fresh draws each time round, and
// `--gtest_random_seed=N` skips the first N rounds.
#include <unistd.h>

#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "core/lower/lower.h"
#include "core/schedule/syntax.h"
#include "core/schedule/text.h"
#include "gtest/gtest.h"
#include "tests/compiler/draw.h"
#include "tests/compiler/execute.h"
#include "worker/process/file.h"

namespace hone {
namespace {

constexpr int kBatches = 8;
constexpr int kDrawsPerBatch = 50;
// PoCL takes about a second to compile each.
constexpr int kGpuDrawsPerBatch = 8;
// Each is called at up to five sizes.
constexpr int kOpenDrawsPerBatch = 6;
constexpr int kOpenGpuDrawsPerBatch = 1;

std::string Describe(const Draw& draw) {
  std::string text = absl::StrCat(" on ", draw.target.name);
  for (const auto& [name, range] : draw.ranges)
    absl::StrAppend(&text, " ", name, "=", ir::RangeText(range));
  return absl::StrCat(text, "\n", draw.source, "\n");
}

// Runs the test's next batch of draws.
void CheckDraws(int first_batch, int count, bool gpu, Draw::Sizes sizes = Draw::Sizes::kFixed) {
  static std::map<std::tuple<bool, Draw::Sizes, int>, int> rounds;
  const int batch =
      (GTEST_FLAG_GET(random_seed) + rounds[{gpu, sizes, first_batch}]++) * kBatches + first_batch;
  for (int number = batch * count; number < (batch + 1) * count; ++number) {
    const Draw draw(number, gpu, sizes);
    SCOPED_TRACE(absl::StrCat("draw ", number, Describe(draw)));
    EXPECT_TRUE(draw.schedule.ok()) << draw.schedule.status();
    if (!draw.schedule.ok()) continue;
    // What runs has been through the text, so that is tested too.
    const std::string text = schedule::Print(*draw.schedule);
    EXPECT_EQ(Discrepancy(ScheduleOf(draw.program, text), draw.target, number), "") << text;
  }
}

class Property : public testing::TestWithParam<int> {};

TEST_P(Property, AnyLegalScheduleGivesTheInterpretersResult) {
  CheckDraws(GetParam(), kDrawsPerBatch, false);
}

TEST_P(Property, AnyLegalGpuScheduleGivesTheInterpretersResult) {
  CheckDraws(GetParam(), kGpuDrawsPerBatch, true);
}

TEST_P(Property, OpenKernelsGiveTheInterpretersResultAtAnySize) {
  CheckDraws(GetParam(), kOpenDrawsPerBatch, false, Draw::Sizes::kOpen);
}

TEST_P(Property, OpenGpuKernelsGiveTheInterpretersResultAtAnySize) {
  CheckDraws(GetParam(), kOpenGpuDrawsPerBatch, true, Draw::Sizes::kOpen);
}

TEST(Draws, UseEveryStep) {
  std::set<std::string> unused;
  for (const schedule::Syntax& syntax : schedule::kSyntax) unused.insert(syntax.name);
  for (const bool gpu : {true, false}) {
    const int count = kBatches * (gpu ? kGpuDrawsPerBatch : 5 * kDrawsPerBatch);
    for (int number = 0; number < count && !unused.empty(); ++number) {
      const Draw draw(number, gpu);
      for (const schedule::Step& step : draw.schedule.value().steps())
        unused.erase(schedule::SyntaxOf(step.kind).name);
    }
  }
  EXPECT_EQ(absl::StrJoin(unused, " "), "");
}

// These are only lowered, so there can be many.
void LowerFromGpuFamilies(int count, Draw::Sizes sizes) {
  const int first = count * GTEST_FLAG_GET(random_seed);
  for (int number = first; number < first + count; ++number) {
    if (!Draw::IsFromFamilies(number, true)) continue;
    const Draw draw(number, true, sizes);
    const absl::Status status = draw.schedule.ok()
                                    ? lower::Lower(*draw.schedule, draw.target).status()
                                    : draw.schedule.status();
    EXPECT_TRUE(status.ok()) << status << Describe(draw)
                             << (draw.schedule.ok() ? schedule::Print(*draw.schedule) : "");
  }
}

TEST(Draws, FromAGpusFamiliesAreWithinItsLimits) {
  LowerFromGpuFamilies(1000, Draw::Sizes::kFixed);
}

TEST(Draws, FromAGpusFamiliesAreWithinItsLimitsWhenOpen) {
  LowerFromGpuFamilies(200, Draw::Sizes::kOpen);
}

// Oclgrind interprets the kernels of some of these tests, and logs each race and each access that
// is out of range. It cannot load all that its own optimiser makes.
struct Inspection {
  Inspection(const std::string& tests, const std::string& options) {
    const worker::File file = worker::File::InMemory().value();
    status =
        RunToEnd({"oclgrind", "--data-races", "--uniform-writes", "--check-api", "--build-options",
                  "-cl-opt-disable " + options, "--local-mem-size", "1048576", "--log",
                  absl::StrCat("/proc/", getpid(), "/fd/", file.descriptor()),
                  std::filesystem::read_symlink("/proc/self/exe"), "--gtest_filter=" + tests,
                  absl::StrCat("--gtest_random_seed=", GTEST_FLAG_GET(random_seed))});
    log = file.Read().value();
  }

  int status;
  std::string log;
};

void ExpectNothingWrong(const std::string& tests) {
  const Inspection inspection(tests, "");
  EXPECT_EQ(inspection.status, 0);
  EXPECT_EQ(inspection.log, "");
}

TEST(Oclgrind, FindsNothingWrongWithTheQuickGpuDraws) {
  ExpectNothingWrong("*AnyLegalGpu*/5:*AnyLegalGpu*/6:GpuSteps.*");
}

TEST(Oclgrind, FindsNothingWrongWithTheQuickOpenDraws) {
  ExpectNothingWrong("*OpenGpuKernels*/2:*OpenGpuKernels*/3:*OpenGpuKernels*/4:*OpenGpuKernels*/5");
}

// Some batches take it minutes.
TEST(Oclgrind, DISABLED_FindsNothingWrongWithAnyGpuDraw) { ExpectNothingWrong("*AnyLegalGpu*"); }

TEST(Oclgrind, FindsRacesOnceTheBarriersAreTakenOut) {
  EXPECT_NE(Inspection("GpuSteps.SharedTiles*", "-Dbarrier=mem_fence").log.find("data race"),
            std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Batch, Property, testing::Range(0, kBatches));

}  // namespace
}  // namespace hone
