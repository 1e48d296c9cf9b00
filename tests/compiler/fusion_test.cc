// Fusion through reductions: what the space offers, and that it gives the interpreter's result.
#include <cmath>
#include <limits>
#include <random>
#include <regex>

#include "absl/strings/substitute.h"
#include "core/reference/interpreter.h"
#include "core/rules/space.h"
#include "core/schedule/text.h"
#include "gmock/gmock.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr int kDrawsPerTarget = 2;

// On each target, draws points of the space until some have such steps, and runs those.
void ExpectOfferedAndRight(const std::string& source, const testing::Matcher<std::string>& wanted) {
  const ir::Program program = ProgramOf(source);
  std::mt19937_64 random(1);
  for (const target::Target& target : RunnableTargets()) {
    const rules::Space space(program, target, {.threads = 2});
    const std::vector<rules::Point> starts = space.Starts();
    int found = 0;
    for (int draw = 0; draw < 2000 && found < kDrawsPerTarget; ++draw) {
      rules::Point point = starts[random() % starts.size()];
      for (size_t changes = random() % (point.size() / 3 + 1); changes > 0; --changes) {
        const size_t n = random() % point.size();
        const std::vector<int64_t>& values = space.parameters()[n].values;
        point[n] = values[random() % values.size()];
      }
      if (!std::isfinite(space.Estimate(point))) continue;
      const absl::StatusOr<schedule::Schedule> schedule = space.Build(point);
      ASSERT_TRUE(schedule.ok()) << schedule.status();
      const std::string steps = schedule::Print(*schedule);
      if (!wanted.Matches(steps)) continue;
      ++found;
      EXPECT_EQ(Discrepancy(*schedule, target, draw), "") << target.name << "\n" << steps;
    }
    EXPECT_EQ(found, kDrawsPerTarget) << target.name;
  }
}

std::string DefaultSteps(const std::string& source) {
  return schedule::Print(DefaultOf(ProgramOf(source), TargetOf("znver3")));
}

std::string Attention(int heads, int queries, int keys, int depth) {
  return absl::Substitute(R"(
    kernel attend(Q: f32[$0, $1, $3], K: f32[$0, $2, $3], V: f32[$0, $2, $3]) -> (O: f32[$0, $1, $3]) {
      let S[h < $0, i < $1, j < $2] = sum[d < $3](Q[h, i, d] * K[h, j, d]) / sqrt(f32($3))
      let E[h < $0, i < $1, j < $2] = exp(S[h, i, j] - max[n < $2](S[h, i, n]))
      O[h, i, d] = sum[j < $2](E[h, i, j] * V[h, j, d]) / sum[j < $2](E[h, i, j]) })",
                          heads, queries, keys, depth);
}

std::string Distances(const std::string& reducer, int points, int centres, int depth) {
  return absl::Substitute(R"(
    kernel near(P: f32[$1, $3], C: const f32[$2, $3]) -> (Y: $4[$1]) {
      let D[i < $1, j < $2] = sum[d < $3]((P[i, d] - C[j, d]) * (P[i, d] - C[j, d]))
      Y[i] = $0[j < $2](D[i, j]) })",
                          reducer, points, centres, depth, reducer == "argmin" ? "i64" : "f32");
}

constexpr char kGated[] = R"(
  kernel gated(X: f32[19, 101], Gate: const f32[53, 101], Up: const f32[53, 101]) -> (Y: f32[19, 53]) {
    let G[i < 19, j < 53] = sum[k < 101](X[i, k] * Gate[j, k])
    let U[i < 19, j < 53] = sum[k < 101](X[i, k] * Up[j, k])
    Y[i, j] = G[i, j] / (1 + exp(-G[i, j])) * U[i, j] })";

TEST(Runs, CopyTheKeysOnceForSeveralBandsOfQueries) {
  const auto per_run = HasSubstr("compute_at K.pack O h");
  ExpectOfferedAndRight(Attention(3, 37, 43, 19), per_run);
  EXPECT_THAT(DefaultSteps(Attention(8, 384, 384, 48)), per_run);
}

TEST(Bands, AreWholeTilesByDefault) {
  target::Target target = TargetOf("x86-64-v4");
  target.l1_bytes = 48 << 10;
  target.l2_bytes = 1280 << 10;
  const std::string steps =
      schedule::Print(DefaultOf(ProgramOf(Attention(12, 512, 512, 64)), target));
  std::smatch band, tile;
  ASSERT_TRUE(std::regex_search(steps, band, std::regex("split O i (\\d+)"))) << steps;
  const bool is_cut = std::regex_search(steps, tile, std::regex("split O i\\.1 (\\d+)"));
  EXPECT_EQ(std::stoi(band[1]) % std::stoi(is_cut ? tile[1] : band[1]), 0) << steps;
}

TEST(Runs, KeepTheRowsThatBandsShareInARing) {
  ExpectOfferedAndRight(R"(kernel smooth(X: f32[2, 61, 45]) -> (Y: f32[2, 27, 41]) {
    let A[n < 2, y < 61, x < 41] = sum[s < 5](X[n, y, x + s])
    let B[n < 2, y < 57, x < 41] = max[r < 5](A[n, y + r, x])
    Y[n, y, x] = sum[r < 3](pad(B[n, 2 * y + r - 1, x], 0)) })",
                        AllOf(HasSubstr("fold_storage A y"), HasSubstr("fold_storage B y")));
}

TEST(Slices, FoldAContractionAsItsTilesAreMade) {
  for (const char* reducer : {"min", "argmin", "sum"})
    ExpectOfferedAndRight(Distances(reducer, 23, 77, 7), ContainsRegex("compute_at D Y[.a-z]* j"));
}

TEST(Slices, AreTheDefaultWhereARowWouldLeaveTheCache) {
  EXPECT_THAT(DefaultSteps(Distances("min", 4000, 50000, 24)), HasSubstr("compute_at D Y j"));
}

TEST(Slices, FeedOneProductFromAnother) {
  ExpectOfferedAndRight(R"(
    kernel layers(X: f32[21, 13], A: const f32[13, 70], B: f32[70, 11]) -> (Y: f32[21, 11]) {
      let H[i < 21, n < 70] = max(sum[k < 13](X[i, k] * A[k, n]), 0)
      Y[i, j] = X[i, j] + sum[n < 70](H[i, n] * B[n, j]) })",
                        HasSubstr("compute_at H Y.sum n"));
}

TEST(Siblings, ShareTheTilesOfTheirEpilogue) {
  const auto both = AllOf(HasSubstr("compute_at G Y "), HasSubstr("compute_at U Y "));
  ExpectOfferedAndRight(kGated, both);
  EXPECT_THAT(DefaultSteps(kGated), AllOf(both, HasSubstr("pack G Gate"), HasSubstr("pack U Up")));
}

TEST(OnlineSoftmax, IsOfferedForLongRowsOfKeys) {
  ExpectOfferedAndRight(Attention(2, 7, 601, 9),
                        AllOf(HasSubstr("online_softmax O.sum "),
                              HasSubstr("compute_at O.sum.weight O.sum.online j.block")));
  EXPECT_THAT(DefaultSteps(Attention(4, 64, 64, 32)), Not(HasSubstr("online_softmax")));
}

TEST(OnlineSoftmax, LetsThreadsShareTheKeysOfOneQuery) {
  ExpectOfferedAndRight(Attention(1, 1, 2500, 11),
                        AllOf(HasSubstr("parallel O.sum.online.part j.block.part"),
                              HasSubstr("compute_at O.sum.weight O.sum.online.part")));
}

TEST(OnlineSoftmax, TakesTheDivisionOutOfTheTerms) {
  const ir::Program program =
      ProgramOf(R"(kernel mix(X: f64[29, 3], V: f64[5, 29]) -> (Y: f64[5, 3]) {
    let E[j < 29, i < 3] = exp(X[j, i] * 9 - max[n < 29](X[n, i] * 9))
    let P[j < 29, i < 3] = E[j, i] / sum[n < 29](E[n, i])
    Y[d, i] = sum[j < 29](V[d, j] * P[j, i]) })");
  const schedule::Schedule schedule = ScheduleOf(program, "online_softmax Y 8");
  for (int id : ir::TopologicalOrder(schedule.program()))
    EXPECT_THAT(schedule.program().stages[id].name, Not(testing::AnyOf("E", "P")));
  EXPECT_EQ(Discrepancy(schedule, RunnableTargets()[0]), "");
}

TEST(OnlineSoftmax, PutsNaNAndTheInfinitiesWhereTheInterpreterDoes) {
  const ir::Program program = ProgramOf(R"(
    kernel mix(X: f32[9, 7], V: f32[7, 2]) -> (Top: f32[9], Total: f32[9], Y: f32[9, 2]) {
      Top[i] = max[j < 7](X[i, j])
      let E[i < 9, j < 7] = exp(X[i, j] - Top[i])
      Total[i] = sum[j < 7](E[i, j])
      Y[i, d] = sum[j < 7](E[i, j] * V[j, d]) })");
  constexpr float kMasked = -INFINITY;
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  constexpr float kLargest = std::numeric_limits<float>::max();
  const std::vector<std::vector<float>> rows = {
      {kMasked, kMasked, kMasked, 1, 2, 3, 4},
      {1, 2, kMasked, kMasked, kMasked, kMasked, kMasked},
      std::vector<float>(7, kMasked),
      std::vector<float>(7, kLowest),
      {1, 2, 3, 4, std::nanf(""), 6, 7},
      {kMasked, kMasked, kMasked, kMasked, kMasked, kMasked, std::nanf("")},
      {1, INFINITY, 3, 4, 5, 6, 7},
      {kLowest, kLowest, kLowest, kLargest, 0, kLargest, kMasked},
      {-900, -901, -902, 900, 901, -5, 899}};
  std::vector<float> scores;
  for (const std::vector<float>& row : rows) scores.insert(scores.end(), row.begin(), row.end());
  std::vector<reference::Tensor> inputs = {
      TensorOf(scores), TensorOf<float>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14})};
  inputs[0].shape = {9, 7};
  inputs[1].shape = {7, 2};
  const std::vector<reference::Tensor> expected =
      *reference::Interpret(program, {inputs[0].view(), inputs[1].view()});
  for (const target::Target& target : RunnableTargets()) {
    const auto outputs = Execute(ScheduleOf(program, "online_softmax Y 3"), target, inputs);
    ASSERT_TRUE(outputs.ok()) << outputs.status();
    for (size_t n = 0; n < expected.size(); ++n) {
      EXPECT_THAT(
          ElementsOf<float>((*outputs)[n]),
          testing::Pointwise(testing::NanSensitiveFloatNear(1e-4), ElementsOf<float>(expected[n])));
    }
  }
}

TEST(OnlineSoftmax, IsRefusedWhereThePatternDoesNotHold) {
  const auto refusal = [](const char* sum, const char* steps = "online_softmax Y 4") {
    return RefusalOf(ProgramOf(absl::Substitute(R"(kernel k(X: f32[3, 2000]) -> (Y: f32[3]) {
      let Top[i < 3] = max[j < 2000](X[i, j])
      Y[i] = $0 })",
                                                sum)),
                     steps);
  };
  constexpr char kTotal[] = "sum[j < 2000](exp(X[i, j] - Top[i]))";
  EXPECT_EQ(refusal(kTotal), "");
  EXPECT_THAT(refusal(kTotal, "online_softmax Y 1"), HasSubstr("would lose accuracy"));
  EXPECT_THAT(refusal(kTotal, "split Top j 8\nonline_softmax Y 4"),
              HasSubstr("`Top` has loop steps already"));
  EXPECT_THAT(refusal("max[j < 2000](exp(X[i, j] - Top[i]))"),
              HasSubstr("`Y` cannot be taken online: it is not a sum"));
  for (const char* sum :
       {"sum[j < 1999](exp(X[i, j] - Top[i]))", "sum[j < 2000](exp(2 * X[i, j] - Top[i]))",
        "sum[j < 2000](exp(X[i, j] - Top[0]))", "sum[j < 2000](1 / exp(X[i, j] - Top[i]))",
        "sum[j < 2000](exp(X[i, j] - Top[i]) + 1)"})
    EXPECT_THAT(refusal(sum), HasSubstr("has no factor exp(x - m)")) << sum;
  EXPECT_THAT(refusal("sum[j < 2000](exp(X[i, j] - Top[i]) * (X[i, j] - Top[i]))"),
              HasSubstr("another of its factors depends on `Top`"));
}

}  // namespace
}  // namespace hone
