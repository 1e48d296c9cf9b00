// Reductions whose vectors run along their terms, in tiles of several rows.
#include "absl/strings/substitute.h"
#include "core/lower/lower.h"
#include "gmock/gmock.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

// With $0 rows of $1 terms.
constexpr char kRowReductions[] = R"(
kernel k(X: f32[$0, $1], Q: i32[$0, $1]) -> (S: f32[$0], A: i64[$0], L: i32[$0]) {
  S[i] = sum[k < $1](X[i, k])
  A[i] = argmax[k < $1](X[i, k])
  L[i] = min[k < $1](Q[i, k])
})";

// `steps` for each of those stages, as $0.
std::string ForEachReduction(const std::string& steps) {
  std::string all;
  for (const char* stage : {"S", "A.argmax", "L"}) absl::SubstituteAndAppend(&all, steps, stage);
  return all;
}

class SharedLanes : public testing::TestWithParam<target::Target> {};

TEST_P(SharedLanes, GiveEachRowItsOwnResult) {
  const ir::Program program = ProgramOf(absl::Substitute(kRowReductions, 23, 13));
  for (const int rows : {2, 3, 7, 16, 19}) {
    const std::string steps =
        ForEachReduction(absl::StrCat("split $0 i ", rows, "\nunroll $0 i.1\nvectorize $0 k\n"));
    EXPECT_EQ(Discrepancy(ScheduleOf(program, steps), GetParam()), "") << rows;
  }
}

TEST_P(SharedLanes, AddToWhatEarlierTermsLeftAtAnySize) {
  const ir::Program program =
      ProgramOf(absl::Substitute(kRowReductions, "M", "N"), {{"M", {1, 14}}, {"N", {1, 70}}});
  const std::string steps = ForEachReduction(
      "split $0 i 6\nsplit $0 k 20\nreorder $0 k.0 i.0 i.1 k.1\nunroll $0 i.1\nvectorize $0 k.1\n");
  EXPECT_EQ(Discrepancy(ScheduleOf(program, steps), GetParam()), "");
}

INSTANTIATE_TEST_SUITE_P(Targets, SharedLanes, testing::ValuesIn(RunnableTargets()), NameOfTarget);

TEST(SharedLanesOnAvx512, EndInOneStoreForSixteenRows) {
  const ir::Program program =
      ProgramOf("kernel k(X: f32[16, 16]) -> (Y: f32[16]) { Y[i] = max[k < 16](X[i, k]) }");
  const schedule::Schedule rows = ScheduleOf(program, "unroll Y i\nvectorize Y k");
  EXPECT_THAT(lower::Print(lower::Lower(rows, TargetOf("x86-64-v4")).value()),
              testing::HasSubstr("Y[ramp16(0, 1)] = "));
}

}  // namespace
}  // namespace hone
