// What valid kernels compute, and the stages that they become.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/str_format.h"
#include "core/ir/printer.h"
#include "tests/core/language/kernels.h"

namespace hone {
namespace {

using reference::kInfinity;
using testing::HasSubstr;
using testing::Not;

struct Case {
  std::string type;
  std::string expression;
  reference::Number value;
};

// Each is computed both from constants, which are folded, and through a read, which is not.
void ExpectValues(const std::vector<Case>& cases) {
  for (const auto& [type, expression, value] : cases) {
    for (const char* one : {"i64(1)", "One[]"}) {
      std::string text = expression;
      for (size_t at; (at = text.find('@')) != std::string::npos;) text.replace(at, 1, one);
      const Numbers result =
          Call(absl::StrFormat("kernel k(One: i64[]) -> (Y: %s[]) { Y[] = %s }", type, text), {{1}})
              .value();
      EXPECT_TRUE(result[0] == value || (std::isnan(result[0]) && std::isnan(value)))
          << text << " is " << result[0];
    }
  }
}

std::string Stages(const std::string& source) { return Print(Compiled(source)); }

TEST(Operators, BindInTheStatedOrder) {
  ExpectValues({
      {"i64", "@ + 2 * 3 - 4 - 1", 2},
      {"i64", "@ << 1 + 1", 4},
      {"i64", "@ | 6 ^ 3 & 2 << 0", 5},
      {"bool", "@ & 3 == 1", 1},
      {"bool", "@ > 0 || @ > 5 && @ > 6", 1},
      {"bool", "!(@ >= 2) == true", 1},
      {"i64", "@ < 0 ? 1 : @ <= 1 ? 2 : 3", 2},
      {"i64", "-@ % 3", 2},
      {"bool", "(@ > 0) ^ (@ > 1) & true", 1},
  });
}

TEST(Integers, DivideDownwardAndWrap) {
  ExpectValues({
      {"i64", "-7 * @ / 2", -4},
      {"i64", "7 * @ % -2", -1},
      {"i64", "7 / (@ - 1) + 7 % (@ - 1)", 0},
      {"u64", "7 / u64(@ - 1) + 7 % u64(@ - 1)", 0},
      {"i8", "-128 / -i8(@)", -128},
      {"i64", "-9223372036854775808 / -@", -0x1p63L},
      {"i8", "127 + i8(@)", -128},
      {"u8", "0 - u8(@)", 255},
      {"i8", "abs(-128 * i8(@))", -128},
      {"u64", "18446744073709551615 / u64(2 * @)", 0x1p63L - 1},
      {"bool", "u64(-@) > 1", 1},
      {"i16", "i16(65537 * @)", 1},
      {"u32", "0xff00 & u32(-@)", 0xff00},
  });
}

TEST(Shifts, KeepTheSignAndShiftEverythingOut) {
  ExpectValues({
      {"i32", "-8 >> i32(@)", -4},
      {"i32", "-8 >> i32(40 * @)", -1},
      {"u8", "200 >> u8(8 * @)", 0},
      {"i64", "@ << 64", 0},
      {"i32", "1 << i32(-@)", 0},
      {"i8", "i8(@) << 7", -128},
  });
}

TEST(Casts, TruncateAndSaturate) {
  ExpectValues({
      {"i32", "i32(-2.9 * f32(@))", -2},
      {"i8", "i8(1e9 * f32(@))", 127},
      {"u8", "u8(-5 * f32(@))", 0},
      {"i64", "i64(-inf * f32(@))", -0x1p63L},
      {"u64", "u64(1e30 * f64(@))", 0x1p64L - 1},
      {"i32", "i32(sqrt(f32(-@)))", 0},
      {"bool", "bool(256 * @)", 1},
      {"f32", "f32(@ > 0)", 1},
      {"f32", "f32(u64(-@))", 0x1p64L},
      {"f32", "f32((@ << 60) + (1 << 36) + 1)", 0x1p60L + 0x1p37L},
  });
}

TEST(Floats, RoundEveryOperationAndPropagateNaN) {
  ExpectValues({
      {"f32", "16777216 + f32(@) + 1", 16777216},
      {"f32", "round(2.5 * f32(@)) + round(-3.5)", -2},
      {"f32", "floor(-0.5 * f32(@)) + ceil(1.2)", 1},
      {"f32", "max(log(f32(-@)), 1)", NAN},
      {"f32", "min(1, log(f32(-@)))", NAN},
      {"f64", "pow(f64(2 * @), 10) + exp(0) + erf(0) + tanh(0) + sin(0) + cos(0)", 1026},
      {"f32", "sum[k < 3](k == 0 ? 16777216 : f32(@))", 16777218},
  });
}

TEST(Literals, TakeTheTypeThatTheyMeet) {
  ExpectValues({
      {"f64", "f64(@) * 0.1", 0.1},
      {"f64", "f64(0.1)", 0.1},
      {"f64", "1 / 4", 0.25},
      {"f32", "f32(7 / 2)", 3},
      {"u8", "@ > 0 ? 255 : 0", 255},
      {"u8", "u8(300)", 44},
      {"i32", "i32(2.7)", 2},
      {"f32", ".5 + 1. + 25E-2", 1.75},
  });
}

TEST(HalfFloats, ComputeInF32WithinAStageAndRoundBetweenStages) {
  ExpectValues({{"f16", "f16(@) + 2048 - 2048", 1},
                {"f16", "f16(f16(@) + 2048) - 2048", 0},
                {"bf16", "sum[k < 2048](bf16(@))", 2048},
                {"f32", "f32(f16(@) / 3)", 1.0F / 3}});
  EXPECT_EQ(
      Call("kernel k(X: f16[]) -> (Y: f16[]) { let T[] = X[] + 2048  Y[] = T[] - 2048 }", {{1}})
          .value(),
      Numbers{0});
}

TEST(Reductions, GiveTheirIdentityWhenEmpty) {
  ExpectValues({
      {"f32", "sum[k < @ - 1](f32(k))", 0},
      {"i32", "prod[k < -@](i32(k))", 1},
      {"f32", "max[k < @ - 1](f32(k))", -kInfinity},
      {"u8", "min[k < @ - 1](u8(k))", 255},
      {"bool", "min[k < @ - 1](false) && !max[k < @ - 1](true)", 1},
      {"i64", "argmin[k < @ - 1](k)", 0},
  });
}

TEST(Reductions, NestAndUseOuterIndices) {
  ExpectValues({
      {"i64", "sum[a < 4, b < a + @](b)", 10},
      {"i64", "max[a < 4](sum[b < a](b + @) * (a % 3))", 6},
      {"i64", "sum[a < sum[b < 3](@)](prod[a < 2](a + 2))", 18},
  });
}

TEST(Argmax, GivesTheFirstExtremeAndCountsNaNAsOne) {
  const std::string source =
      "kernel k(X: f32[4, 4]) -> (Y: i64[4]) { Y[i] = 10 * argmax[j < 4](X[i, j]) + argmin[j < "
      "4](X[i, j]) }";
  const Numbers rows = {1,          5,          5,          1,          9, NAN, 0, NAN,
                        -kInfinity, -kInfinity, -kInfinity, -kInfinity, 3, 2,   1, kInfinity};
  EXPECT_EQ(Call(source, {rows}).value(), (Numbers{10, 11, 0, 32}));
}

TEST(Stages, ReadTablesPaddingAndEarlierOutputs) {
  EXPECT_EQ(Call(R"(kernel k(X: i32[3]) -> (A: i32[3], B: i32[3]) {
                      let Tap = i32[[1, 2 * 5, 100], [0, 0, -1]]
                      A[i] = sum[r < 3](pad(X[i + r - 1], 9) * Tap[0, r])
                      B[i < 3] = pad(A[i + 1], X[i] * Tap[1, 2])
                    })",
                 {{1, 2, 3}})
                .value(),
            (Numbers{321, 932, -3}));
}

TEST(Stages, MayBeTwentyThousand) {
  EXPECT_EQ(Call(Chain(20'000), {{0}}).value(), Numbers(4, 20'000));
}

TEST(Hoisting, MergesNestedSumsAndSharesEqualOnes) {
  EXPECT_THAT(
      Stages("kernel k(X: f32[4, 5]) -> (Y: f32[]) { Y[] = sum[a < 4](sum[b < 5](X[a, b])) }"),
      HasSubstr("Y[]: f32 = sum[a < 4, b < 5](X[a, b])"));
  EXPECT_THAT(
      Stages("kernel k(X: f16[4, 5]) -> (Y: f16[5, 4]) {"
             "  Y[j, i] = sum[a < 5](X[i, a]) * sum[b < 5](X[i, b]) - sum[a < 4](X[a, j]) }"),
      HasSubstr("  let Y.sum[i < 4]: f32 = sum[a < 5](f32(X[i, a]))\n"
                "  let Y.sum2[j < 5]: f32 = sum[a < 4](f32(X[a, j]))\n"
                "  Y[j < 5, i < 4]: f16 = f16(Y.sum[i] * Y.sum[i] - Y.sum2[j])\n"));
}

TEST(Hoisting, KeepsAGuardOnlyWhereAReadNeedsIt) {
  const auto guarded = [](const std::string& row) {
    return "kernel k(X: i32[3, 2]) -> (Y: i32[3]) { Y[i] = i > 0 ? sum[j < 2](X[" + row +
           ", j]) : -1 }";
  };
  EXPECT_THAT(Stages(guarded("i")), HasSubstr("sum[j < 2]"));
  EXPECT_THAT(Stages(guarded("i - 1")), Not(HasSubstr("checked")));
  EXPECT_EQ(Call(guarded("i - 1"), {{1, 2, 3, 4, 5, 6}}).value(), (Numbers{-1, 3, 7}));
}

TEST(Hoisting, FailsNoCheckThatTheSourceSkips) {
  EXPECT_EQ(Call("kernel k(On: bool[2], Ids: i64[2], X: i32[2, 2]) -> (Y: bool[2]) {"
                 "  Y[i] = On[i] && sum[j < 2](X[Ids[i], j]) > 0 }",
                 {{1, 0}, {1, 99}, {1}})
                .value(),
            (Numbers{1, 0}));
  EXPECT_EQ(Call("kernel k(Len: i32[2], Pages: i32[2, 2], X: i32[3, 2]) -> (Y: i32[2]) {"
                 "  Y[b] = max[j < Len[b]](sum[d < 2](X[Pages[b, j / 4], d])) }",
                 {{5, 4}, {0, 2, 1, -1}, {1, 2, 3, 4, 5, 6}})
                .value(),
            (Numbers{11, 7}));
  EXPECT_EQ(Call("kernel k(X: i32[3]) -> (Y: i32[3]) {"
                 "  Y[i] = max(0, max[j < i](sum[r < 2](X[i - 1] + X[i - j - r]))) }",
                 {{1, 2, 4}})
                .value(),
            (Numbers{0, 5, 10}));
}

TEST(Bounds, NeedNoCheckWhereTheyAreProved) {
  const ir::Program program = Compiled(
      "kernel k(X: f32[256], Byte: u8[9], Any: i64[9]) -> (Y: f32[9]) {"
      "  Y[i] = X[Byte[i]] + X[Any[i] % 256] + X[min(max(Any[i], 0), 255)] + pad(X[i], 0) +"
      "    (i == 0 || X[i - 1] > 0 ? 1 : 0) + sum[j < i + 1](X[i - j]) +"
      "    (i64(Byte[i]) < 9 ? X[i64(Byte[i]) * 30] : 0) + (1 > 2 ? X[999] : 0) }");
  EXPECT_THAT(program.checks, testing::IsEmpty());
  EXPECT_THAT(Print(program), Not(HasSubstr("pad")));
}

TEST(Bounds, FromDataFailTheCallAndNameTheRead) {
  const std::string lookup = "kernel k(T: f32[4], Ids: u64[2]) -> (Y: f32[2]) { Y[i] = T[Ids[i]] }";
  EXPECT_EQ(Call(lookup, {{5, 6, 7, 8}, {3, 0}}).value(), (Numbers{8, 5}));
  for (const reference::Number bad : {4.0L, 0x1p64L - 1})
    EXPECT_EQ(Call(lookup, {{0}, {0, bad}}).status(),
              absl::OutOfRangeError(
                  "T[Ids[i]] is out of range in Y: its index `Ids[i]` must be in [0, 4)"));
}

TEST(Bounds, OnALengthAreCheckedBeforeItsLoop) {
  const std::string source =
      "kernel k(X: f32[4], Len: i64[]) -> (Y: f32[]) { Y[] = sum[j < Len[]](X[j]) }";
  EXPECT_EQ(Call(source, {{1}, {4}}).value(), Numbers{4});
  EXPECT_EQ(Call(source, {{1}, {-3}}).value(), Numbers{0});
  for (const reference::Number bad : {5.0L, 1e18L})
    EXPECT_EQ(
        Call(source, {{1}, {bad}}).status(),
        absl::OutOfRangeError("X[j] is out of range in Y: the bound `Len[]` must be at most 4"));
}

TEST(Dimensions, FollowFromTheShapesOfInputs) {
  const auto kernel = language::Compile(
      "kernel k(W: u8[K / 2, 2 * P + 1], X: f32[K, N * N]) -> (K: f32[K]) { K[i] = f32(S) }",
      {.dimensions = {{"S", 0}},
       .inputs = {{"W", {ir::Type::kU8, {4, 7}}}, {"X", {ir::Type::kF32, {9, 25}}}}});
  EXPECT_EQ(kernel.value().dimensions,
            (language::Dimensions{{"K", 9}, {"N", 5}, {"P", 3}, {"S", 0}}));
}

TEST(Examples, Compile) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(HONE_SOURCE_DIR "/docs/examples")) {
    if (file.path().extension() != ".hone") continue;
    std::stringstream source;
    source << std::ifstream(file.path()).rdbuf();
    language::Options options;
    for (const char* name : {"M", "N", "K", "H", "W"}) {
      options.dimensions[name] = 32;
      const absl::Status status = language::Compile(source.str(), options).status();
      if (status.message().find("has no dimension") != std::string::npos)
        options.dimensions.erase(name);
    }
    EXPECT_EQ(language::Compile(source.str(), options).status(), absl::OkStatus()) << file.path();
    ++count;
  }
  EXPECT_GE(count, 2);
}

}  // namespace
}  // namespace hone
