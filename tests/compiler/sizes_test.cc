// Libraries with open dimensions: how a call finds its sizes, and which version it runs.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "core/emit/model.h"
#include "core/lower/lower.h"
#include "core/reference/inputs.h"
#include "core/runtime/interface.h"
#include "core/schedule/text.h"
#include "tests/compiler/execute.h"
#include "tests/compiler/opencl.h"
#include "worker/builder/build.h"
#include "worker/process/file.h"

namespace hone {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kOpenLinear[] =
    R"(kernel linear(X: f32[M, 24], W: const f32[40, 24], B: const f32[40]) -> (Y: f32[M, 40]) {
  Y[i, j] = sum[k < 24](X[i, k] * W[j, k]) + B[j]
})";

// A kernel with a schedule for each box: the given steps, or else the default.
struct VersionedKernel {
  VersionedKernel(const ir::Program& program, const target::Target& target,
                  const std::vector<ir::Box>& boxes, const std::vector<std::string>& steps = {})
      : graph(graph::Alone(program)), target(target) {
    loops.reserve(boxes.size());
    for (const ir::Box& box : boxes) {
      const ir::Program part = ir::Restrict(program, box);
      const schedule::Schedule schedule =
          steps.empty() ? DefaultOf(part, target) : ScheduleOf(part, steps[loops.size()]);
      versions.push_back({box, &loops.emplace_back(lower::Lower(schedule, target).value())});
    }
  }

  emit::Module Emit() const { return emit::EmitModel(graph, {versions}, target, 2); }
  emit::ModelMemory Memory() const { return emit::MemoryOf(graph, {versions}); }

  Callable Build() const {
    return [this, code = worker::BuildLibrary(Emit().bitcode, "kernel").value()](
               const ir::Sizes& sizes, absl::Span<const reference::Tensor> inputs) {
      const ir::Program bound = ir::Bind(graph.whole, sizes);
      return target.is_gpu() ? CallOpenClLibrary(code, bound, inputs)
                             : CallLibrary(code, bound, target, inputs);
    };
  }

  graph::Graph graph;
  target::Target target;
  std::vector<lower::LoopProgram> loops;
  emit::Versions versions;
};

class Versions : public testing::TestWithParam<target::Target> {};

TEST_P(Versions, EachSizeRunsTheOneWhoseBoxHoldsIt) {
  const ir::Program program = ProgramOf(kOpenLinear, {{"M", {1, 70}}});
  const VersionedKernel kernel(program, GetParam(), {{{1, 1}}, {{2, 8}}, {{9, 70}}});
  EXPECT_EQ(Discrepancy(kernel.Build(), program, {{1}, {2}, {8}, {9}, {37}, {70}}), "");
}

TEST_P(Versions, BoxesMayCutSeveralDimensionsAndFixOne) {
  const ir::Program program = ProgramOf(
      R"(kernel k(Row: i32[B, T], Table: const f32[9, 5]) -> (Y: f32[B, 5], Z: i64[T + 1]) {
  Y[b, d] = sum[t < T](Table[Row[b, t], d]) / f32(T)
  Z[t] = t * B
})",
      {{"B", {1, 4}}, {"T", {1, 30}}});
  const VersionedKernel kernel(program, GetParam(),
                               {{{1, 1}, {1, 30}}, {{2, 4}, {1, 1}}, {{2, 4}, {2, 30}}});
  EXPECT_EQ(
      Discrepancy(kernel.Build(), program, {{1, 1}, {1, 30}, {2, 1}, {4, 1}, {2, 2}, {4, 30}}), "");
  EXPECT_EQ(kernel.Memory().constant_bytes, kernel.loops[0].constant_bytes);
}

INSTANTIATE_TEST_SUITE_P(On, Versions, testing::Values(RunnableTargets()[0], TargetOf("opencl")),
                         NameOfTarget);

TEST(SharedConstants, OnlyThoseThatHoldTheSameValuesHaveOneCopy) {
  const ir::Program program = ProgramOf(kOpenLinear, {{"M", {1, 9}}});
  const auto packed = [&](int64_t width, std::vector<schedule::Step> more) {
    schedule::Schedule schedule(program);
    const int weights = program.parameters[1];
    const int product = schedule.ReadersOf(weights)[0];
    EXPECT_TRUE(
        schedule
            .Apply(
                {schedule::StepKind::kPack, product, {weights, 0, width, 0, 1, 1, 0, 0, 1, width}})
            .ok());
    for (schedule::Step& step : more) {
      step.stage = static_cast<int>(program.stages.size());
      EXPECT_TRUE(schedule.Apply(step).ok());
    }
    return schedule::Print(schedule);
  };
  const VersionedKernel kernel(
      program, RunnableTargets()[0], {{{1, 1}}, {{2, 3}}, {{4, 5}}, {{6, 9}}},
      {packed(8, {}), packed(4, {}), packed(8, {{schedule::StepKind::kSplit, 0, {1, 5}}}), ""});
  constexpr int64_t kWeightBytes = int64_t{40} * 24 * 4;
  constexpr int64_t kBiasBytes = 192;
  EXPECT_EQ(kernel.Memory().constant_bytes, 3 * kWeightBytes + kBiasBytes);
  EXPECT_EQ(Discrepancy(kernel.Build(), program, {{1}, {3}, {4}, {9}}), "");
}

TEST(OpenVectors, ALoadKeepsItsMaskWhereItsUseHasTheSameOne) {
  const ir::Program program =
      ProgramOf(R"(kernel k(A: f32[N, N], B: f32[31, N]) -> (Y: f32[N, 31]) {
  Y[i, j] = sum[k < N](A[i, k] * B[j, k])
})",
                {{"N", {1, 3}}});
  for (const target::Target& target : RunnableTargets())
    EXPECT_EQ(Discrepancy(ScheduleOf(program, "vectorize Y k"), target), "") << target.name;
}

TEST(OpenVectors, LeaveOutWhatLiesPastTheEndOfATemporarysRow) {
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[4, N]) -> (Y: f32[4, N]) {
  let E[i < 4, j < N] = exp(X[i, j])
  Y[i, j] = E[i, j] * 3
})",
                                        {{"N", {9, 16}}});
  const schedule::Schedule vectors = ScheduleOf(program, "vectorize E j\nvectorize Y j");
  EXPECT_THAT(lower::Print(lower::Lower(vectors, *target::Named("x86-64-v4")).value()),
              testing::HasSubstr("E[ramp16(Y.i * 16, 1) if "));
}

TEST(OpenTiles, OneThatOverhangsItsBandIsUnrolledNoFurtherThanItsSize) {
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[M, 9], W: f32[9, 8]) -> (Y: f32[M, 8]) {
  let Z[i < M, j < 8] = sum[k < 9](X[i, k] * W[k, j]) + 1
  Y[i, j] = Z[i, j] * 2
})",
                                        {{"M", {65, 256}}});
  const schedule::Schedule banded = ScheduleOf(program, R"(
    split Y i 16
    split Z i 6
    unroll Z i.1
    vectorize Z j
    reorder Z.sum k i j
    unroll Z.sum i
    vectorize Z.sum j
    compute_at Z.sum Z i.0
    compute_at Z Y i.0)");
  const target::Target target = RunnableTargets()[0];
  EXPECT_LT(std::ranges::count(lower::Print(lower::Lower(banded, target).value()), '\n'), 200);
  EXPECT_EQ(Discrepancy(banded, target), "");
}

// The default schedule's library, loaded into this process.
class OpenLibrary {
 public:
  OpenLibrary(std::string_view source, const language::Ranges& ranges) {
    const target::Target& target = RunnableTargets()[0];
    const lower::LoopProgram loops =
        lower::Lower(DefaultOf(ProgramOf(source, ranges), target), target).value();
    const emit::Module module = emit::EmitBitcode(loops, target, 1);
    code_hash = module.code_hash;
    file_ = worker::File::InMemory(worker::BuildLibrary(module.bitcode, "kernel").value()).value();
    library_ = dlopen(file_.path().c_str(), RTLD_NOW);
    EXPECT_STREQ(Find<decltype(HoneCreate)>("kernel_create")(nullptr, 0, nullptr, &instance_),
                 nullptr);
  }
  ~OpenLibrary() {
    Find<decltype(HoneDestroy)>("kernel_destroy")(instance_);
    dlclose(library_);
  }

  std::string Description() const { return Find<decltype(HoneDescribe)>("kernel_describe")(); }

  // The message of a run on f32 tensors that start `spacing` elements apart.
  std::string Run(const std::vector<std::vector<int64_t>>& shapes, size_t spacing = 1000) const {
    std::vector<float> memory(1000 * shapes.size());
    std::vector<runtime::DlTensor> tensors;
    tensors.reserve(shapes.size());
    for (const std::vector<int64_t>& shape : shapes) {
      tensors.push_back({&memory[spacing * tensors.size()], runtime::kDlCpu, 0,
                         static_cast<int32_t>(shape.size()), 2, 32, 1, shape.data()});
    }
    const char* message = Find<decltype(HoneRun)>("kernel_run")(
        instance_, tensors.data(), static_cast<int32_t>(tensors.size()));
    return message == nullptr ? "" : message;
  }

  std::string code_hash;

 private:
  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  worker::File file_;
  void* library_;
  runtime::Instance* instance_ = nullptr;
};

constexpr char kOpenCopy[] = "kernel k(X: f32[M, 3]) -> (Y: f32[M, 3]) { Y[i, j] = X[i, j] }";

TEST(OpenCalls, AFaultNamesTheTensorTheDimensionTheValueAndTheRange) {
  const OpenLibrary library(kOpenCopy, {{"M", {2, 64}}});
  EXPECT_EQ(library.Run({{65, 3}, {65, 3}}), "tensors[0] (X): M is 65, outside its range 2..64");
  for (int again = 0; again < 2; ++again)
    EXPECT_EQ(library.Run({{1, 3}, {1, 3}}), "tensors[0] (X): M is 1, outside its range 2..64");
  EXPECT_EQ(library.Run({{37, 3}, {38, 3}}),
            "tensors[1] (Y): M is 38 here and 37 in X; its range is 2..64");
  EXPECT_EQ(library.Run({{37, 3}, {37, 4}}), "tensors[1] (Y): shape is [37, 4], expected [M, 3]");
  EXPECT_EQ(library.Run({{}, {37, 3}}), "tensors[0] (X): ndim is 0, expected shape [M, 3]");
  EXPECT_EQ(library.Run({{37, 3}, {37, 3}}), "");
}

TEST(OpenCalls, TensorsOverlapOnlyWithinTheirRealSizes) {
  const OpenLibrary library(kOpenCopy, {{"M", {2, 64}}});
  EXPECT_EQ(library.Run({{5, 3}, {5, 3}}, 15), "");
  EXPECT_EQ(library.Run({{5, 3}, {5, 3}}, 14), "tensors[1] (Y): this output overlaps X");
}

TEST(OpenCalls, ASizeMayBeReadFromAnExpression) {
  const OpenLibrary library(
      "kernel k(X: f32[2 * H + 1, 20 - W + 9 / H]) -> (Y: f32[min(H, W) + (H - 7) % W]) { Y[i] = "
      "X[0, 0] }",
      {{"H", {1, 9}}, {"W", {1, 10}}});
  EXPECT_EQ(library.Run({{11, 17}, {6}}), "");
  EXPECT_EQ(library.Run({{11, 17}, {7}}),
            "tensors[1] (Y): shape is [7], expected [min(H, W) + (H - 7) % W] with 6 on axis 0; "
            "H is 5 in X, and its range is 1..9; W is 4 in X, and its range is 1..10");
  EXPECT_THAT(library.Run({{12, 17}, {6}}), HasSubstr("(X): shape is [12, 17], expected"));
  // These divide by 0 and by -1 on the way.
  EXPECT_THAT(library.Run({{1, 17}, {6}}), HasSubstr("H is 0, outside"));
  EXPECT_THAT(library.Run({{-1, INT64_MIN}, {6}}), HasSubstr("H is -1, outside"));
  EXPECT_THAT(library.Run({{11, INT64_MIN + 21}, {6}}),
              HasSubstr("W is -9223372036854775808, outside"));
}

TEST(OpenCalls, TheDescriptionGivesRangesAndShapesByName) {
  const std::string description =
      OpenLibrary("kernel k(X: f32[H + 2, 3]) -> (Y: f32[H]) { Y[i] = X[i + 2, 0] }",
                  {{"H", {1, 9}}})
          .Description();
  EXPECT_THAT(description, HasSubstr(R"("dimensions":[{"max":9,"min":1,"name":"H"}])"));
  EXPECT_THAT(description, HasSubstr(R"("shape":[["+","H",2],3])"));
  EXPECT_THAT(description, HasSubstr(R"("shape":["H"])"));
  EXPECT_THAT(OpenLibrary(kOpenCopy, {{"M", {4, 4}}}).Description(), Not(HasSubstr("dimensions")));
}

TEST(OpenCalls, TheHashOfTheCodeIsBlindToADimensionsName) {
  EXPECT_EQ(
      OpenLibrary(kOpenCopy, {{"M", {2, 64}}}).code_hash,
      OpenLibrary(absl::StrReplaceAll(kOpenCopy, {{"M", "Rows"}}), {{"Rows", {2, 64}}}).code_hash);
}

}  // namespace
}  // namespace hone
