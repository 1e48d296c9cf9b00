// Winograd's algorithm: where it applies, what it refuses, and how accurate it is.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "core/reference/inputs.h"
#include "core/rules/space.h"
#include "core/schedule/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

using ::testing::HasSubstr;

// `result` is an expression of the sum, `Z[o, y, x]`.
ir::Program Convolution(int channels, const char* result = "Z[o, y, x]", int stride = 1) {
  return ProgramOf(absl::Substitute(
      "kernel k(X: f32[$0, 12 * $2, 12 * $2], W: const f32[16, $0, 3, 3]) -> (Y: f32[16, 12, 12]) {"
      "  let Z[o < 16, y < 12, x < 12] = sum[c < $0, r < 3, s < 3]("
      "      pad(X[c, y * $2 + r - 1, x * $2 + s - 1], 0) * W[o, c, r, s])"
      "  Y[o, y, x] = $1 }",
      channels, result, stride));
}

bool IsOffered(const ir::Program& program, const rules::Options& options = {}) {
  const rules::Space space(program, target::Named("x86-64-v3").value(), options);
  return std::ranges::any_of(space.Starts(), [&](const rules::Point& point) {
    return schedule::Print(space.Build(point).value()).starts_with("winograd");
  });
}

TEST(Winograd, IsOfferedForADenseConvolutionUnlessTheUserAsksForDirect) {
  EXPECT_TRUE(IsOffered(Convolution(32, "max(Z[o, y, x], 0)")));
  EXPECT_FALSE(IsOffered(Convolution(32), {.direct = true}));
  EXPECT_FALSE(IsOffered(Convolution(3)));
  EXPECT_TRUE(IsOffered(Convolution(32, "Z[o, y, x]", 2)));
}

TEST(Winograd, IsNotOfferedWhereItsLastBitsCouldMakeALeap) {
  for (const char* result :
       {"floor(Z[o, y, x])", "Z[o, y, x] > 0 ? 1 : 0", "f32(i32(Z[o, y, x]))", "sqrt(Z[o, y, x])"})
    EXPECT_FALSE(IsOffered(Convolution(32, result))) << result;
}

TEST(Winograd, RefusesWithTheReason) {
  const ir::Program program = Convolution(64);
  EXPECT_THAT(RefusalOf(program, "winograd Y 2 2"), HasSubstr("not a floating-point sum"));
  EXPECT_THAT(RefusalOf(program, "winograd Z 2"), HasSubstr("2 windows"));
  EXPECT_THAT(RefusalOf(program, "winograd Z 1 2"), HasSubstr("tiles of 2 to 6"));
  EXPECT_THAT(RefusalOf(program, "winograd Z 2 7"), HasSubstr("tiles of 2 to 6"));
  EXPECT_THAT(RefusalOf(program, "winograd Z 6 6"), HasSubstr("accuracy"));
  EXPECT_THAT(RefusalOf(program, "split Z y 2\nwinograd Z 2 2"), HasSubstr("loop steps already"));
  EXPECT_THAT(RefusalOf(Convolution(64, "Z[o, y, x]", 3), "winograd Z 2 2"),
              HasSubstr("2 to 7 taps"));
  EXPECT_THAT(RefusalOf(Convolution(64, "floor(Z[o, y, x])"), "winograd Z 2 2"),
              HasSubstr("a rounding"));
}

TEST(Winograd, TakesOnlySmallTilesWhereTheSumIsSquashed) {
  for (const char* result :
       {"tanh(Z[o, y, x])", "min(max(Z[o, y, x], 0), 6)", "min(Z[o, y, x], X[0, y, x])",
        "Z[o, y, x] / (1 + abs(Z[o, y, x]))", "max(Z[o, y, x], 0) - max(Z[o, y, x] - 1, 0)"}) {
    EXPECT_THAT(RefusalOf(Convolution(256, result), "winograd Z 4 4"), HasSubstr("accuracy"));
    EXPECT_EQ(RefusalOf(Convolution(256, result), "winograd Z 2 2"), "");
  }
  EXPECT_EQ(RefusalOf(Convolution(256, "Z[o, y, x] / (1 + exp(-Z[o, y, x]))"), "winograd Z 4 4"),
            "");
}

// For each count of channels, the largest tiles that the step takes.
TEST(Winograd, UsesUnderHalfOfTheBoundOnErrors) {
  for (const auto& [channels, steps] : {std::pair(16, "winograd Z 6 6"),
                                        {256, "winograd Z 4 6"},
                                        {256, "winograd Z 5 5"},
                                        {1500, "winograd Z 4 4"}}) {
    const ir::Program program = Convolution(channels);
    const std::vector<reference::Tensor> inputs = reference::MakeInputs(program, 1);
    const auto outputs = [&](const char* text) {
      return ElementsOf<float>(
          Execute(ScheduleOf(program, text), RunnableTargets()[0], inputs).value()[0]);
    };
    const std::vector<float> actual = outputs(steps);
    const std::vector<float> expected = outputs("factor Z c 4");
    double squares = 0;
    double worst = 0;
    for (size_t n = 0; n < expected.size(); ++n) {
      squares += expected[n] * expected[n];
      worst = std::max<double>(worst, std::abs(actual[n] - expected[n]));
    }
    EXPECT_LT(worst, 0.5e-4 * std::sqrt(squares / expected.size())) << steps;
  }
}

TEST(Winograd, TilesThatOverhangReadNothingBeyondTheWindows) {
  // The last element is in no window, and its logarithm is not finite.
  const ir::Program program = ProgramOf(
      "kernel k(X: f32[2, 8], W: const f32[2, 2, 3]) -> (Y: f32[2, 5]) {"
      "  Y[o, x] = sum[c < 2, r < 3](log(X[c, x + r]) * W[o, c, r]) }");
  std::vector<float> data(16, 1);
  data[7] = data[15] = 0;
  const std::vector<reference::Tensor> inputs = {TensorOf(data),
                                                 TensorOf(std::vector<float>(12, 1))};
  const auto outputs = Execute(ScheduleOf(program, "winograd Y 4"), RunnableTargets()[0], inputs);
  EXPECT_THAT(ElementsOf<float>(outputs.value()[0]), testing::Each(0));
}

// With no padding, a tile that overhangs could read past the data's end.
constexpr char kAnyImage[] = R"(
kernel k(X: f32[H + 2, W + 2, 32], F: const f32[32, 32, 3, 3]) -> (Y: f32[H, W, 32]) {
  Y[y, x, o] = sum[c < 32, r < 3, s < 3](X[y + r, x + s, c] * F[o, c, r, s])
})";

TEST(Winograd, IsTheDefaultForAnOpenHeightAndWidthAndRightAtEverySize) {
  const ir::Program program = ProgramOf(kAnyImage, {{"H", {5, 8}}, {"W", {9, 13}}});
  std::vector<ir::Sizes> all;
  for (const auto [h, w] :
       std::views::cartesian_product(std::views::iota(5, 9), std::views::iota(9, 14)))
    all.push_back({h, w});
  const target::Target target = RunnableTargets()[0];
  const schedule::Schedule schedule = DefaultOf(program, target);
  EXPECT_THAT(schedule::Print(schedule), testing::StartsWith("winograd"));
  EXPECT_EQ(Discrepancy(CallableOf(schedule, target).value(), program, all), "");
}

TEST(Winograd, KeepsToOneLayoutOfItsWeightsForAllSizes) {
  std::set<std::string> layouts;
  for (const ir::Interval range : {ir::Interval{5, 8}, {9, 16}, {65, 256}}) {
    const rules::Space space(ProgramOf(kAnyImage, {{"H", range}, {"W", range}}),
                             target::Named("x86-64-v3").value(),
                             {.cold_constants = true, .one_layout = true});
    for (const rules::Point& start : space.Starts()) {
      const std::string text = schedule::Print(space.Build(start).value());
      for (const auto line : absl::StrSplit(text, '\n')) {
        if (absl::StartsWith(line, "winograd") || absl::StartsWith(line, "pack Y.product"))
          layouts.emplace(line);
      }
    }
  }
  EXPECT_THAT(layouts, testing::ElementsAre("pack Y.product Y.weights2 d3/16 d0 d1 d2 d3%16",
                                            "winograd Y 4 4"));
}

TEST(Flatten, RefusesAnOutputAndALastAxis) {
  const ir::Program program = Convolution(4);
  EXPECT_THAT(RefusalOf(program, "flatten Y y"), HasSubstr("it is an output"));
  EXPECT_THAT(RefusalOf(program, "flatten Z x"), HasSubstr("not the last"));
  EXPECT_EQ(Discrepancy(ScheduleOf(program, "flatten Z o\nflatten Z y"), RunnableTargets()[0]), "");
}

}  // namespace
}  // namespace hone
