// Kernels with open dimensions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/ir/canonical.h"
#include "core/ir/printer.h"
#include "core/ir/sizes.h"
#include "core/ir/validate.h"
#include "tests/core/language/kernels.h"

namespace hone {
namespace {

using language::Ranges;
using testing::HasSubstr;

ir::Program Opened(const std::string& source, const Ranges& ranges) {
  absl::StatusOr<language::Kernel> kernel = language::Compile(source, {.ranges = ranges});
  if (!kernel.ok()) throw std::runtime_error(kernel.status().ToString());
  EXPECT_EQ(Validate(kernel->program), absl::OkStatus()) << source;
  return std::move(kernel->program);
}

// The last output, or nothing if the call fails.
std::optional<Numbers> ResultOf(const ir::Program& program, const std::vector<Numbers>& inputs) {
  const auto outputs =
      reference::Interpret(program, Views(Filled(program, reference::InputIds(program), inputs)));
  return outputs.ok() ? std::optional(NumbersOf(outputs->back())) : std::nullopt;
}

// At every size, the open kernel must do what the kernel compiled for that size does.
void ExpectAsClosed(const std::string& source, const Ranges& ranges, int checks = 0) {
  const ir::Program open = Opened(source, ranges);
  EXPECT_EQ(open.checks.size(), checks) << Print(open);
  std::vector<ir::Sizes> points = {{}};
  for (const ir::Dimension& dimension : open.dimensions) {
    for (const ir::Sizes& point : std::exchange(points, {})) {
      for (int64_t size = dimension.range.min; size <= dimension.range.max; ++size)
        points.emplace_back(point).push_back(size);
    }
  }
  const std::vector<Numbers> inputs = {{3, 1, 4, 1, 5, 9, 2}, {2, 0, 3}};
  for (const ir::Sizes& sizes : points) {
    language::Dimensions values;
    for (size_t n = 0; n < sizes.size(); ++n) values[open.dimensions[n].name] = sizes[n];
    EXPECT_EQ(ResultOf(Bind(open, sizes), inputs), ResultOf(Compiled(source, values), inputs))
        << Print(open) << testing::PrintToString(sizes);
  }
}

std::string OpenRefusal(const std::string& source, const language::Options& options) {
  const absl::Status status = language::Compile(source, options).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << source;
  return std::string(status.message());
}

std::string OfRow(const std::string& value) {
  return "kernel k(X: f32[N], I: i64[3]) -> (Y: f32[N]) { Y[i] = " + value + " }";
}

TEST(OpenDimensions, MeanWhatEachSizeMeansWithNoTestAtRunTime) {
  for (const char* value : {
           "X[N - 1 - i] / f32(N)",
           "X[i] / sum[n < N](X[n])",
           "pad(X[i - 1], 0) + pad(X[i + 1], f32(N))",
           "i + 1 < N ? X[i + 1] : X[0]",
           "N > 3 ? X[3] + sum[k < 4](X[k]) : 0",
           "X[(i + 1) % N] + X[min(i + 2, N - 1)] + X[i / 2]",
           "sum[j < i + 1](X[j] * max[k < j + 1](X[k]))",
           "sum[j < N - 1](X[j + 1] * sum[k < 2](X[j + k]))",
           "sum[j < min(I[0], N)](X[j] * sum[k < N](X[k] * X[j]))",
           "f32(argmax[j < N](X[j]))",
       })
    ExpectAsClosed(OfRow(value), {{"N", {1, 6}}});
}

TEST(OpenDimensions, StandInShapeExpressions) {
  ExpectAsClosed("kernel k(X: f32[H + 2]) -> (Y: f32[H]) { Y[y] = sum[r < 3](X[y + r]) }",
                 {{"H", {1, 5}}});
  ExpectAsClosed("kernel k(X: f32[H]) -> (Y: f32[(H - 1) / 2 + 1]) { Y[y] = X[2 * y] }",
                 {{"H", {1, 7}}});
  ExpectAsClosed(
      "kernel k(K: f32[P + T], Q: f32[T]) -> (Y: f32[T]) {"
      "  Y[t] = Q[t] * sum[j < P + t + 1](K[j]) }",
      {{"P", {0, 3}}, {"T", {1, 4}}});
  ExpectAsClosed("kernel k(X: f32[B, T]) -> (Y: f32[B * (T - 1)]) { Y[n] = f32(n) }",
                 {{"B", {1, 3}}, {"T", {2, 4}}});
  const Ranges both = {{"B", {1, 3}}, {"T", {1, 4}}};
  ExpectAsClosed("kernel k(X: f32[B, T]) -> (Y: f32[B * T]) { Y[n] = X[n / T, n % T] }", both);
  ExpectAsClosed("kernel k(X: f32[B * T]) -> (Y: f32[B, T]) { Y[b, t] = X[b * T + t] }", both);
}

TEST(OpenDimensions, LimitIndicesAndLengthsFromData) {
  for (const char* value : {"X[I[i % 3]]", "sum[j < I[i % 3]](X[j])", "sum[j < I[0]](X[j + 1])",
                            "sum[j < I[2]](X[2 * j] * sum[k < N](X[k] + f32(j)))"})
    ExpectAsClosed(OfRow(value), {{"N", {2, 6}}}, /*checks=*/1);
  EXPECT_THAT(Opened(OfRow("X[I[0]]"), {{"N", {1, 6}}}).checks[0], HasSubstr("in [0, N)"));
}

TEST(OpenDimensions, GiveTheirExtentsToTemporaries) {
  const ir::Program program =
      Opened(OfRow("sum[j < i + 1](X[j] / sum[k < j + 1](X[k]))"), {{"N", {1, 9}}});
  EXPECT_EQ(PrintShape(Extents(program.stages[2]), program.dimensions), "N");
}

TEST(OpenDimensions, AreNumberedBlindToNames) {
  EXPECT_EQ(CanonicalHash(Opened("kernel k() -> (Y: i64[A, Z]) { Y[i, j] = A }",
                                 {{"A", {1, 4}}, {"Z", {1, 5}}})),
            CanonicalHash(Opened("kernel k() -> (Y: i64[Z, A]) { Y[i, j] = Z }",
                                 {{"Z", {1, 4}}, {"A", {1, 5}}})));
  EXPECT_TRUE(Opened(OfRow("X[i]"), {{"N", {7, 7}}}).dimensions.empty());
}

TEST(OpenDimensions, AreNamedWhereAReadLeavesItsRange) {
  const auto refusal = [](const std::string& value) {
    return OpenRefusal(OfRow(value), {.ranges = {{"N", {5, 512}}}});
  };
  EXPECT_THAT(refusal("X[i + 1]"),
              HasSubstr("is 5 when N = 5, i = 4, and that axis of X has extent N"));
  EXPECT_THAT(refusal("X[7]"), HasSubstr("is 7 when N = 5,"));
  EXPECT_THAT(refusal("f32(I[i / 100])"), HasSubstr("is 5 when N = 512, i = 511"));
  EXPECT_THAT(refusal("X[N / 2 * 2]"), HasSubstr("is 6 when N = 6,"));
}

TEST(OpenDimensions, AreRefusedWhereTheyCannotWork) {
  const auto refusal = [](const std::string& signature, const std::string& more = "") {
    return OpenRefusal("kernel k(" + signature + ") -> (Y: f32[]) { " + more + " Y[] = 1 }",
                       {.ranges = {{"N", {1, 8}}}});
  };
  EXPECT_THAT(refusal("X: f32[N - 1]"), HasSubstr("`N - 1` of X is zero when N = 1"));
  EXPECT_THAT(refusal("X: f32[N]", "let T[i < 6 - N] = 1"), HasSubstr("is -2 when N = 8"));
  EXPECT_THAT(refusal("X: f32[N, N % 2 + (N + 1) % 2]"), HasSubstr("cannot be proved positive"));
  EXPECT_THAT(refusal("X: const f32[N]"), HasSubstr("X is const"));
  EXPECT_THAT(refusal("X: f32[(N + 1) / 2]"), HasSubstr("N cannot be open"));
  EXPECT_THAT(refusal("", "let T[] = N"), HasSubstr("N cannot be open"));
  EXPECT_THAT(refusal("X: f32[1 << N]"), HasSubstr("may use only + - * / % min and max"));
  EXPECT_THAT(refusal("X: f32[N, 9 / (N - 1)]"), HasSubstr("divides by"));
  EXPECT_THAT(refusal("X: f32[N * 0x4000000000000000]"), HasSubstr("overflows"));
  EXPECT_THAT(refusal("X: f32[N]", "let T = i64[N]"), HasSubstr("must be constants"));
}

TEST(OpenDimensions, NeedGoodRanges) {
  const auto refusal = [](const Ranges& ranges, const language::Dimensions& values = {}) {
    return OpenRefusal(OfRow("1"), {.dimensions = values, .ranges = ranges});
  };
  EXPECT_THAT(refusal({{"N", {5, 4}}}), HasSubstr("the range 5..4 of N is empty"));
  EXPECT_THAT(refusal({{"N", {-1, 4}}}), HasSubstr("cannot be negative"));
  EXPECT_THAT(refusal({{"N", {1, ir::kLargestOpenSize + 1}}}), HasSubstr("is too large"));
  EXPECT_THAT(refusal({{"N", {1, 4}}}, {{"N", 2}}), HasSubstr("both a value and a range"));
  EXPECT_THAT(refusal({{"Q", {1, 4}}}), HasSubstr("no dimension named Q"));
  Ranges many;
  for (const char name : std::string("ABCDEFGHI")) many[{name}] = {1, 2};
  EXPECT_THAT(OpenRefusal("kernel k(X: f32[A, B, C, D, E]) -> (Y: f32[F, G, H, I]) {"
                          "  Y[a, b, c, d] = 1 }",
                          {.ranges = many}),
              HasSubstr("too many open dimensions"));
}

TEST(OpenDimensions, TakeTheirSizesFromTheInputs) {
  const std::string source = "kernel k(A: f32[M, K], B: f32[M + 1]) -> (Y: f32[M]) { Y[i] = 1 }";
  const auto given = [](int64_t a, int64_t b) {
    return language::Options{
        .ranges = {{"M", {1, 512}}},
        .inputs = {{"A", {ir::Type::kF32, {a, 3}}}, {"B", {ir::Type::kF32, {b}}}}};
  };
  const language::Kernel kernel = language::Compile(source, given(37, 38)).value();
  EXPECT_EQ(kernel.dimensions, (language::Dimensions{{"K", 3}}));
  EXPECT_EQ(kernel.sizes, (language::Dimensions{{"M", 37}}));
  EXPECT_THAT(OpenRefusal(source, given(600, 601)),
              HasSubstr("M = 600, which is outside its range 1..512"));
  EXPECT_THAT(OpenRefusal(source, given(37, 40)),
              HasSubstr("it is f32[40], but the kernel takes f32[M + 1], and the inputs give "
                        "M = 37 (its range is 1..512)"));
}

}  // namespace
}  // namespace hone
