// The `reciprocal` step.
#include <cmath>
#include <limits>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

using ::testing::HasSubstr;

class Reciprocal : public testing::TestWithParam<target::Target> {};

TEST_P(Reciprocal, MatchesTheQuotientAtEveryExtreme) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values = {0,
                               Limits::denorm_min(),
                               1e-40F,
                               Limits::min(),
                               1e-20F,
                               0.7F,
                               3,
                               1e30F,
                               3e38F,
                               Limits::infinity(),
                               Limits::quiet_NaN()};
  for (size_t n = 0, size = values.size(); n < size; ++n) values.push_back(-values[n]);
  const ir::Program program = ProgramOf(absl::Substitute(
      "kernel k(X: f32[$0]) -> (Y: f32[$0, $0]) { Y[i, j] = X[j] / X[i] }", values.size()));
  const auto outputs =
      Execute(ScheduleOf(program, "reciprocal Y\nvectorize Y j"), GetParam(), {TensorOf(values)});
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  const std::vector<float> got = ElementsOf<float>((*outputs)[0]);
  for (size_t n = 0; n < got.size(); ++n) {
    const float quotient = values[n % values.size()] / values[n / values.size()];
    if (std::isfinite(quotient) && quotient != 0) {
      EXPECT_THAT(got[n], testing::FloatEq(quotient)) << n;
    } else {
      EXPECT_TRUE(std::isnan(quotient)
                      ? std::isnan(got[n])
                      : got[n] == quotient && std::signbit(got[n]) == std::signbit(quotient))
          << n;
    }
  }
}

TEST_P(Reciprocal, ServesSoftmaxAndConstantDivisors) {
  for (const char* type : {"f32", "f64", "f16"}) {
    const ir::Program program =
        ProgramOf(absl::Substitute(R"(kernel k(X: $0[3, 37]) -> (Y: $0[3, 37]) {
      let S[i < 3, j < 37] = $1(X[i, j]) / 3
      let E[i < 3, j < 37] = exp(S[i, j] - max[n < 37](S[i, n]))
      Y[i, j] = $0(E[i, j] / sum[n < 37](E[i, n])) })",
                                   type, type == std::string("f64") ? type : "f32"));
    EXPECT_EQ(
        Discrepancy(ScheduleOf(program, "reciprocal S\nreciprocal Y\ninline S\nvectorize Y j"),
                    GetParam()),
        "")
        << type;
  }
}

INSTANTIATE_TEST_SUITE_P(Target, Reciprocal, testing::ValuesIn(RunnableTargets()), NameOfTarget);

TEST(ReciprocalStep, IsRefusedWhereTheLastBitMatters) {
  const auto refusal = [](const char* reader, const char* steps = "reciprocal Q") {
    return RefusalOf(
        ProgramOf(absl::StrCat("kernel k(X: f32[8]) -> (Y: f32[8]) {"
                               "  let Q[i < 8] = X[i] / 3\n let R[i < 8] = Q[i] + 1\n Y[i] = ",
                               reader, " }")),
        steps);
  };
  EXPECT_EQ(refusal("X[i] > 0 ? R[i] : floor(X[i])"), "");
  for (const char* reader : {"R[i] > 1 ? 1 : 0", "floor(R[i])", "f32(i32(R[i]))", "f32(f16(R[i]))",
                             "f32(f64(R[i]) + 1)", "sqrt(R[i])", "f32(argmax[j < 8](R[j]))"}) {
    EXPECT_THAT(refusal(reader),
                HasSubstr("`Q` cannot multiply by a reciprocal: the quotient feeds"))
        << reader;
  }
  EXPECT_THAT(refusal("R[i]", "inline Q\nreciprocal R"), HasSubstr("before any `inline`"));
  EXPECT_THAT(refusal("R[i] / X[i]", "reciprocal Y"),
              HasSubstr("no division of floats by a value that"));
}

}  // namespace
}  // namespace hone
