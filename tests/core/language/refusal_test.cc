// What is refused, and in what words.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "core/reference/inputs.h"
#include "tests/core/language/kernels.h"

namespace hone {
namespace {

using testing::HasSubstr;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string Refusal(const std::string& source, const language::Options& options = {}) {
  const absl::Status status = language::Compile(source, options).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << source.substr(0, 200);
  EXPECT_LT(status.message().size(), 1000);
  return std::string(status.message());
}

std::string WithValue(const std::string& value) {
  return "kernel k(X: f32[8], I: i32[8], H: f16[8]) -> (Y: f32[8]) {\n  Y[i] = " + value + "\n}";
}

void ExpectValuesRefused(const Cases& cases) {
  for (const auto& [value, cause] : cases) EXPECT_THAT(Refusal(WithValue(value)), HasSubstr(cause));
}

std::string Repeated(const std::string& text, int count) {
  std::string all;
  for (int n = 0; n < count; ++n) all += text;
  return all;
}

TEST(Errors, GiveThePlaceTheLineAndACaret) {
  EXPECT_EQ(
      Refusal(
          "\xef\xbb\xbfkernel k() -> (Y: f32[2]) {\r\n\tY[i] = 1 + * 2  # caf\xc3\xa9 \xff\r\n}",
          {.file_name = "a.hone"}),
      "a.hone:2:13: expected an expression, but found `*`\n"
      "\tY[i] = 1 + * 2  # caf\xc3\xa9 ?\n"
      "\t           ^");
}

TEST(Errors, NameWhatIsWrongWithTheSyntax) {
  ExpectValuesRefused({
      {"X[i", "expected `,` or `]`"},
      {"1.5f", "`1.5f` is not a number"},
      {"X[i] $ 1", "unexpected character `$`"},
      {"X[i] \xc3\x97 2", "unexpected byte 0xc3"},
      {"relu(X[i])", "no function named relu"},
      {"max(X[i])", "max takes two operands, not 1"},
      {"sum(X[i])", "sum needs an index"},
      {"sum[k](X[k])", "expected a bound"},
      {"sum[k < 2, k < 2](X[k])", "k is declared twice"},
      {"f32(argmax[a < 2, b < 2](X[a]))", "argmax takes one index"},
      {"pad(X[i] + 1, 0)", "pad takes a tensor's element"},
  });
  EXPECT_THAT(Refusal("# Nothing.\n"), HasSubstr("expected `kernel`, but the source ends"));
}

TEST(Errors, NameWhatIsWrongWithTheTypes) {
  ExpectValuesRefused({
      {"X[i] + I[i]", "types f32 and i32"},
      {"H[i] * X[i]", "types f16 and f32"},
      {"X[i] / i", "types f32 and i64"},
      {"I[i]", "Y holds f32, but this is i32"},
      {"X[i] % 2", "`%` takes integers, not f32"},
      {"f32(exp(I[i]))", "`exp` takes floats, not i32"},
      {"f32(I[i] && true)", "`&&` takes bool, not i32"},
      {"f32(sum[k < 8](k > i))", "`sum` takes numbers, not bool"},
      {"f32(0 <= i < 1)", "`<` takes numbers, not bool"},
      {"X[i] ? 1 : 0", "a condition must be bool"},
      {"X[X[i]]", "an index must be an integer"},
      {"X[i, i]", "X has rank 1"},
      {"pad(X[i], I[i])", "the fill is i32"},
      {"f32(I[i] * 0.5)", "0.5 does not fit i32"},
      {"f32(I[i] + 2147483648)", "2147483648 does not fit i32"},
      {"f32(u8(i) + -1)", "-1 does not fit u8"},
      {"f32(H[i] * 1e5)", "1e5 does not fit f16"},
      {"1e39", "1e39 does not fit f32"},
      {"f32(i + 99999999999999999999)", "does not fit i64"},
  });
}

TEST(Errors, NameAReadThatIsOutOfRangeAndWhereItIs) {
  ExpectValuesRefused({
      {"X[i + 1]", "X[i + 1] is out of range: its index `i + 1` is 8 when i = 7"},
      {"sum[r < 3](X[i - r])", "is -2 when i = 0, r = 2"},
      {"sum[r < 8](i + r <= 8 ? X[i + r] : 0)", "is 8 when"},
      {"1 + sum[j < i + 2](X[j])", "is 8 when j = 8"},
      {"X[i * 5 % 9]", "is 8 when i = 7"},
      {"X[i * 2 % 9]", "is 8 when i = 4"},
      {"X[i] > 0 ? X[8] : 0", "its index `8` is 8"},
      {"X[i64(u8(I[i])) + 8]", "is never in range"},
      {"pad(X[I[i + 1]], 0)", "I[i + 1] is out of range"},
      {"max[j < I[i]](sum[k < 2](pad(X[j + k], 0)))", "write `j < min(I[i], LIMIT)`"},
  });
}

TEST(Errors, NameWhatIsWrongWithAKernel) {
  const Cases cases = {
      {"(X: inout f32[2]) -> (Y: f32[2]) {}", "`inout` is reserved"},
      {"(X: float[2]) -> (Y: f32[2]) {}", "expected a type"},
      {"() -> () {}", "at least one output"},
      {"() -> (Y: const f32[]) {}", "cannot be `const`"},
      {"() -> (Y: f32[]) {}", "Y is never defined"},
      {"() -> (Y: f32[]) { Y[] = 1  Y[] = 2 }", "defined twice"},
      {"() -> (Y: f32[]) { Y[] = Y[] }", "Y is read before it is defined"},
      {"() -> (Y: f32[]) { Y[] = T[]  let T[] = 1.0 }", "no tensor named T"},
      {"(X: f32[]) -> (Y: f32[]) { X[] = 1 }", "X is not an output"},
      {"(X: f32[], X: f32[]) -> (Y: f32[]) {}", "already a tensor named X"},
      {"() -> (Y: f32[2]) { Y[i, j] = 1 }", "Y has rank 1"},
      {"() -> (Y: f32[2]) { Y[i < 1] = 1 }", "defined in full"},
      {"() -> (Y: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]) {}", "rank 9"},
      {"() -> (Y: f32[]) { let T[i < 2, j < i] = 1 }", "only dimensions and numbers"},
      {"() -> (Y: f32[]) { let T = 1 }", "write `let T[] = ...`"},
      {"() -> (Y: f32[]) { let T = f32[[1, 2], [3]] }", "this row has length 1"},
      {"() -> (Y: f32[]) { let T = f32[] }", "cannot be empty"},
      {"(X: f32[]) -> (Y: f32[]) { let T = f32[X[]] }", "must be constants"},
      {"() -> (Y: f32[2 - 3]) {}", "the extent `2 - 3` of Y is -1"},
      {"() -> (Y: f32[4 / 0 + 1]) {}", "divides by 0"},
      {"() -> (Y: f32[4294967296 * 4294967296 + 1]) {}", "overflows"},
      {"(X: u8[4294967296, 4294967296]) -> (Y: f32[]) {}", "X is too large"},
      {"() -> (Y: f32[]) { Y[] = sum[k < 1 << 60](1) }", "bound is too large"},
      {"() -> (Y: f32[]) {} kernel k() -> (Y: f32[]) {}", "already a kernel named k"},
      {"() -> (Y: f32[]) {} kernel m() -> (Y: f32[]) {}", "choose one with --kernel: k, m"},
  };
  for (const auto& [rest, cause] : cases) EXPECT_THAT(Refusal("kernel k" + rest), HasSubstr(cause));
}

TEST(Errors, NameTheDimensionOrTheInputAtFault) {
  const std::string source =
      "kernel k(A: f32[M, K / 2], B: f32[2 * M]) -> (C: f32[M]) { C[i] = 1 }";
  const auto f32 = [](std::vector<int64_t> shape) {
    return language::TensorType{ir::Type::kF32, std::move(shape)};
  };
  const std::vector<std::pair<language::Options, std::string>> cases = {
      {{}, "unbound dimensions M, K"},
      {{.kernel = "other"}, "no kernel named other"},
      {{.dimensions = {{"M", 0}, {"K", 2}}}, "`M` of A is zero"},
      {{.dimensions = {{"M", -1}}}, "M is -1"},
      {{.dimensions = {{"Q", 1}}}, "no dimension named Q; its dimensions are: M, K"},
      {{.inputs = {{"A", f32({3, 4})}}}, "unbound dimension K"},
      {{.inputs = {{"C", f32({3})}}}, "no input named C"},
      {{.inputs = {{"B", f32({3, 1})}}}, "the input B is f32[3, 1]"},
      {{.inputs = {{"B", {ir::Type::kF64, {4}}}}}, "the input B is f64[4]"},
      {{.inputs = {{"B", f32({7})}}}, "no value of M fits"},
      {{.dimensions = {{"K", 8}}, .inputs = {{"A", f32({3, 4})}, {"B", f32({8})}}},
       "B has the wrong shape: it is f32[8], but the kernel takes f32[6]"},
  };
  for (const auto& [options, cause] : cases)
    EXPECT_THAT(Refusal(source, options), HasSubstr(cause));
}

TEST(Limits, RefuseEveryKindOfDeepNesting) {
  constexpr int kDeep = 100'000;
  for (const char* opening :
       {"(", "-", "!", "1 + ", "abs(", "X[", "true ? 1 : ", "true ? ", "sum[k < "})
    EXPECT_THAT(Refusal(WithValue(Repeated(opening, kDeep) + "1")), HasSubstr("1000 deep"))
        << opening;
  ExpectValuesRefused({
      {Repeated("sum[k < 2](", kDeep), "at most 32 indices"},
      {"f32(" + Repeated("pad(I[", 40) + "i" + Repeated("], I[i])", 40) + ")", "too large"},
      {Repeated("x", kDeep), "at most 128 characters"},
      {Repeated(std::string(1024, ' '), 16 << 10), "the most is 16777216"},
  });
  EXPECT_THAT(Refusal("kernel k() -> (Y: f32[]) { let T = f32" + Repeated("[", kDeep)),
              HasSubstr("rank 9"));
}

TEST(Limits, AllowLongSumsAndLargeTables) {
  EXPECT_EQ(Call(WithValue("X[i]" + Repeated(" + X[i]", 899)), {{1}, {0}, {0}}).value(),
            Numbers(8, 900));
  EXPECT_EQ(Call("kernel k() -> (Y: i64[]) { let T = u8[" + Repeated("1, 2, ", 50'000) +
                 "] Y[] = sum[k < 100000](i64(T[k])) }")
                .value(),
            Numbers{150'000});
}

TEST(MutatedSources, AreRefusedOrRunWithoutAnUncheckedRead) {
  const std::string original = R"(
    kernel k ( X : f32 [ 6 , 4 ] , Len : i32 [ 3 ] , B : const u8 [ 4 ] ) -> ( Y : f32 [ 3 ] ) {
      let T = f16 [ 1 , 2.5 , - 3 ]
      let S [ i < 3 , j < 4 ] = i > 0 && j != 3 ? max [ r < 2 ] ( X [ 2 * i - 1 - r , j + 1 ] ) : f32 ( T [ i ] )
      Y [ i ] = sum [ j < Len [ i ] ] ( S [ i , j ] * min [ r < j + 1 ] ( pad ( X [ j - r , B [ r ] >> 6 ] , 0 ) ) ) +
                f32 ( argmax [ j < 6 ] ( X [ j , ( i + j / 2 ) % 4 ] ) )
    } )";
  std::vector<std::string> words;
  std::istringstream stream(original);
  for (std::string word; stream >> word;) words.push_back(word);

  std::mt19937_64 random(1);
  int accepted = 0;
  for (int round = 0; round < 10'000; ++round) {
    std::vector<std::string> mutant = words;
    for (uint64_t edits = 1 + random() % 2; edits > 0; --edits) {
      std::string& word = mutant[random() % words.size()];
      const uint64_t kind = random() % 8;
      if (kind == 0) word = std::string(1, static_cast<char>(random()));
      if (kind == 1) word.clear();
      if (kind == 2) word += " + " + std::to_string(random() % 3);
      if (kind > 2) word = words[random() % words.size()];
    }
    std::string source;
    for (const std::string& word : mutant) source += word + " ";
    const auto kernel = language::Compile(source);
    if (!kernel.ok()) {
      ASSERT_THAT(std::string(kernel.status().message()), testing::EndsWith("^")) << source;
      continue;
    }
    ++accepted;
    const absl::Status status =
        reference::Interpret(kernel->program, Views(reference::MakeInputs(kernel->program, round)))
            .status();
    ASSERT_TRUE(status.ok() || absl::IsOutOfRange(status)) << status << source;
  }
  EXPECT_GT(accepted, 200);
}

}  // namespace
}  // namespace hone
