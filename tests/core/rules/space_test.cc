#include "core/rules/space.h"

#include <cmath>
#include <string>

#include "core/ir/canonical.h"
#include "core/language/language.h"
#include "core/lower/lower.h"
#include "core/schedule/text.h"
#include "gmock/gmock.h"

namespace hone::rules {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

target::Target Machine() { return *target::Named("znver3"); }

std::string StepsOf(const ir::Program& program, int threads = 2) {
  const Space space(program, Machine(), {.threads = threads});
  return schedule::Print(*space.Build(space.Default()));
}

std::string StepsOf(const std::string& source, int threads = 2) {
  return StepsOf(language::Compile(source)->program, threads);
}

constexpr char kDense[] = R"(
  kernel dense(X: f32[200, 300], W: const f32[500, 300]) -> (Y: f32[200, 500]) {
    Y[i, j] = tanh(sum[k < 300](X[i, k] * W[j, k]))
  })";

TEST(Contraction, GetsPackingATileAFusedEpilogueAndThreads) {
  EXPECT_THAT(StepsOf(kDense), AllOf(HasSubstr("pack Y.sum W"), HasSubstr("unroll Y.sum i"),
                                     HasSubstr("vectorize Y.sum j"),
                                     HasSubstr("compute_at Y.sum Y"), HasSubstr("parallel Y ")));
}

TEST(Contraction, IsFoundWhateverTheReducerAndTheOperator) {
  const std::string steps = StepsOf(
      "kernel paths(A: i32[90, 90], B: const i32[90, 90]) -> (D: i32[90, 90]) { D[u, v] = min[w < "
      "90](A[u, w] + B[w, v]) }");
  EXPECT_THAT(steps,
              AllOf(HasSubstr("pack D B"), HasSubstr("unroll D u"), HasSubstr("vectorize D v")));
}

TEST(Contraction, PacksWeightsAlikeAtEverySizeIfAsked) {
  constexpr char kRows[] = R"(
    kernel dense(X: f32[M, 384], W: const f32[384, 384]) -> (Y: f32[M, 384]) {
      Y[i, j] = sum[k < 384](X[i, k] * W[j, k])
    })";
  for (const ir::Interval rows : {ir::Interval{1, 1}, {2, 4}, {9, 16}, {65, 256}}) {
    const Space space(language::Compile(kRows, {.ranges = {{"M", rows}}})->program, Machine(),
                      {.threads = 2, .cold_constants = true, .one_layout = true});
    for (const Point& start : space.Starts())
      EXPECT_THAT(schedule::Print(*space.Build(start)), HasSubstr("pack Y W d0/16 d1 d0%16"));
  }
}

TEST(Space, IsBlindToNames) {
  const ir::Program program = language::Compile(kDense)->program;
  const Space named(program, Machine(), {.threads = 2});
  const ir::Program anonymous = ir::Anonymize(program);
  EXPECT_EQ(schedule::Print(*schedule::Replay(anonymous, named.Build(named.Default())->steps())),
            StepsOf(anonymous));
}

TEST(Space, HasNoParallelLoopForOneThread) {
  EXPECT_THAT(StepsOf(kDense, 1), Not(HasSubstr("parallel")));
}

TEST(Space, StartsAreInOrderOfEstimateAndAllLower) {
  const Space space(language::Compile(kDense)->program, Machine(), {.threads = 2});
  const std::vector<Point> starts = space.Starts();
  ASSERT_GT(starts.size(), 3);
  EXPECT_EQ(starts[0], space.Default());
  for (size_t n = 1; n < starts.size(); ++n) {
    EXPECT_TRUE(lower::Lower(*space.Build(starts[n]), Machine()).ok());
    if (n > 1) {
      EXPECT_LE(space.Estimate(starts[n - 1]), space.Estimate(starts[n]));
    }
  }
}

TEST(Fallback, SharesAWholeTensorReductionAmongThreads) {
  EXPECT_THAT(
      StepsOf("kernel total(X: f32[1000000]) -> (Y: f32[]) { Y[] = sum[n < 1000000](X[n]) }"),
      AllOf(HasSubstr("factor Y n"), HasSubstr("parallel Y.part"),
            HasSubstr("vectorize Y.part n")));
}

TEST(Contraction, SharesALongSumWithFewOutputsAmongThreads) {
  EXPECT_THAT(StepsOf("kernel gram(X: f32[30001, 35]) -> (G: f32[35, 35]) { G[i, j] = sum[n < "
                      "30001](X[n, i] * X[n, j]) }"),
              AllOf(HasSubstr("factor G n"), HasSubstr("parallel G.part n.part"),
                    HasSubstr("unroll G.part i")));
}

TEST(Fallback, CopiesLookedUpRowsAlongTheirLength) {
  EXPECT_THAT(StepsOf("kernel look(At: i32[300], W: f32[9000, 200]) -> (Y: f32[300, 200]) { Y[t, "
                      "d] = W[At[t], d] }"),
              HasSubstr("vectorize Y d"));
}

TEST(Fallback, RunsVectorsAcrossShortRows) {
  EXPECT_THAT(
      StepsOf("kernel shade(X: f32[100000, 3]) -> (Y: f32[100000, 3]) { Y[p, c] = X[p, c] * 2 }"),
      HasSubstr("fuse Y p c"));
}

TEST(Fusion, KeepsLongRowsWholeWhereThereAreEnoughToShare) {
  EXPECT_THAT(StepsOf(R"(kernel scale(X: f32[40, 20000]) -> (Y: f32[40, 20000]) {
    Y[i, j] = X[i, j] / max[n < 20000](X[i, n]) })"),
              AllOf(Not(HasSubstr("factor")), HasSubstr("compute_at Y.max Y i")));
}

TEST(Fusion, RunsAChainOfRowReductionsABandAtATime) {
  const std::string steps = StepsOf(R"(kernel centre(X: f32[4000, 1000]) -> (Y: f32[4000, 1000]) {
    let E[i < 4000, j < 1000] = exp(X[i, j])
    let Mean[i < 4000] = sum[j < 1000](E[i, j]) / 1000
    Y[i, j] = E[i, j] - Mean[i] })");
  EXPECT_THAT(
      steps, AllOf(ContainsRegex("compute_at E Y i"), ContainsRegex("compute_at Mean[.a-z]* Y i")));
}

}  // namespace
}  // namespace hone::rules
