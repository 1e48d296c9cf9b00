#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/reference/checker.h"
#include "core/reference/evaluator.h"
#include "core/reference/inputs.h"
#include "core/reference/latitude.h"
#include "core/reference/milestones.h"
#include "tests/compiler/random_kernel.h"
#include "tests/core/language/kernels.h"

namespace hone::reference {
namespace {

using testing::HasSubstr;

constexpr char kMatmul[] =
    "kernel k(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) { C[i, j] = sum[k < K](A[i, k] * B[k, "
    "j]) }";

// What the checker says of `output`, or "" if it is right.
std::string Verdict(const std::string& source, const std::vector<Numbers>& inputs,
                    const Numbers& output) {
  const ir::Program program = Compiled(source);
  const std::vector<Tensor> tensors = Filled(program, InputIds(program), inputs);
  Checker checker = Checker::FromInterpreter(program, Views(tensors)).value();
  return checker.FindMismatch(Views(Filled(program, OutputIds(program), {output}))).value_or("");
}

std::string Map(const std::string& type, int count, const std::string& value) {
  const std::string shape = "[" + std::to_string(count) + "]";
  return "kernel k(X: f32" + shape + ") -> (Y: " + type + shape + ") { Y[i] = " + value + " }";
}

// The drawn inputs, once the interpreter has taken them and given no NaN.
std::vector<Numbers> ValidInputs(const std::string& source) {
  const ir::Program program = Compiled(source);
  const std::vector<Tensor> inputs = MakeInputs(program, 7);
  const Numbers output = NumbersOf(Interpret(program, Views(inputs)).value()[0]);
  EXPECT_TRUE(std::ranges::none_of(output, [](Number value) { return std::isnan(value); }));
  std::vector<Numbers> numbers(inputs.size());
  std::ranges::transform(inputs, numbers.begin(), NumbersOf);
  return numbers;
}

TEST(Interpret, RefusesAnInputOfAnotherShape) {
  const ir::Program program = Compiled(Map("f32", 3, "X[i]"));
  const std::vector<Tensor> inputs = MakeInputs(Compiled(Map("f32", 2, "X[i]")), 0);
  EXPECT_EQ(Interpret(program, Views(inputs)).status(),
            absl::InvalidArgumentError("X is f32[2], but must be f32[3]"));
}

TEST(Interpret, ReportsAnUncheckedReadThatIsOutOfRange) {
  ir::Program program = Compiled(Map("f32", 3, "X[i]"));
  program.stages[1].values[0] = ir::Read(ir::Type::kF32, 0, {ir::Variable(0) + 1});
  EXPECT_TRUE(absl::IsInternal(Interpret(program, Views(MakeInputs(program, 0))).status()));
}

TEST(SingleElements, AgreeWithTheWholeOutputOfRandomKernels) {
  for (int seed = 0; seed < 400; ++seed) {
    std::mt19937_64 random(seed);
    const std::string source = RandomKernel(random);
    const ir::Program program = Compiled(source);
    const std::vector<Tensor> inputs = MakeInputs(program, seed);
    const auto outputs = Interpret(program, Views(inputs));
    ASSERT_TRUE(outputs.ok()) << outputs.status() << source;

    const TensorView output = outputs->back().view();
    const int64_t offset = static_cast<int64_t>(random() % output.size());
    const Number value = ToNumber(output.type, Load(output.type, output.data, offset));
    const int id = OutputIds(program).back();
    const Number alone =
        ToNumber(output.type, Evaluator(program, Views(inputs)).Element(id, offset).value());
    const Range range = Latitude(program, Views(inputs)).Element(id, offset);
    ASSERT_TRUE(std::isnan(value) ? std::isnan(alone) && range.nan
                                  : alone == value && range.contains(value))
        << source;
  }
}

TEST(SingleElements, ComeThroughAChainOfAnyLength) {
  const ir::Program program = Compiled(Chain(20'000));
  const std::vector<Tensor> inputs = Filled(program, {0}, {{0}});
  EXPECT_EQ(ir::ToReal(Evaluator(program, Views(inputs)).Element(20'000, 1).value()), 20'000);
  EXPECT_EQ(Latitude(program, Views(inputs)).Element(20'000, 1).high, 20'000);
}

TEST(Inputs, FollowTheSeedAndTellPositionsApart) {
  const ir::Program program = Compiled(kMatmul, {{"M", 16}, {"N", 16}, {"K", 16}});
  const std::vector<Tensor> inputs = MakeInputs(program, 1);
  EXPECT_EQ(inputs[0].bytes, MakeInputs(program, 1)[0].bytes);
  EXPECT_NE(inputs[0].bytes, MakeInputs(program, 2)[0].bytes);
  EXPECT_NE(inputs[0].bytes, inputs[1].bytes);
  const Numbers values = NumbersOf(inputs[0]);
  EXPECT_EQ(std::set(values.begin(), values.end()).size(), values.size());
  EXPECT_EQ(MakeInputs(program, 3, {{"B", inputs[0]}})[1].bytes, inputs[0].bytes);
}

TEST(Inputs, CoverTheValidIndices) {
  const auto inputs = ValidInputs(
      "kernel k(T: f32[10], Ids: i32[500]) -> (Y: f32[500]) {"
      "  let Row[i < 500] = Ids[i] - 1  Y[i] = T[2 * Row[i]] }");
  EXPECT_EQ(std::set(inputs[1].begin(), inputs[1].end()), (std::set<Number>{1, 2, 3, 4, 5}));
}

TEST(Inputs, AreValidLengthsAndPageTables) {
  const auto inputs = ValidInputs(
      "kernel k(Len: i64[200], Pages: i32[200, 4], X: f32[9, 8]) -> (Y: f32[200]) {"
      "  Y[b] = sum[j < Len[b]](X[Pages[b, j / 8], j % 8]) }");
  EXPECT_EQ(std::ranges::max(inputs[0]), 32);
  EXPECT_EQ(std::ranges::max(inputs[1]), 8);
}

TEST(Inputs, AscendWhereDifferencesAreLengths) {
  const auto inputs = ValidInputs(
      "kernel k(Start: i64[51], Column: i32[400], X: f32[30]) -> (Y: f32[50]) {"
      "  Y[i] = sum[k < Start[i + 1] - Start[i]](X[Column[Start[i] + k]]) }");
  EXPECT_TRUE(std::ranges::is_sorted(inputs[0]));
  EXPECT_GT(inputs[0].back(), 300);
  EXPECT_EQ(std::ranges::max(inputs[1]), 29);
}

TEST(Inputs, AvoidNaNWhereThatIsSimple) {
  EXPECT_GT(std::ranges::min(ValidInputs(Map("f32", 99, "sqrt(log(X[i]))"))[0]), 0);
  EXPECT_LT(std::ranges::min(ValidInputs(Map("f32", 99, "sqrt(X[i] * X[i])"))[0]), 0);
}

TEST(Checker, SaysWhenOnlyNaNIsExpected) {
  for (const auto& [value, only] :
       {std::pair{"sqrt(X[i] - 9)", true}, {"sqrt(f32(i) - 2)", false}}) {
    const ir::Program program = Compiled(Map("f32", 3, value));
    const std::vector<Tensor> inputs = MakeInputs(program, 0);
    EXPECT_EQ(Checker::FromInterpreter(program, Views(inputs)).value().ExpectsOnlyNaN(), only);
  }
}

TEST(Checker, AllowsTheStatedErrorAndNoMore) {
  EXPECT_EQ(Verdict(Map("f32", 2, "X[i]"), {{1, -1}}, {1.00019, -1}), "");
  EXPECT_EQ(Verdict(Map("f32", 2, "X[i]"), {{1, -1}}, {1, -1.00025}),
            "Y[1] is -1.00024998, but should be -1");
  EXPECT_EQ(Verdict(Map("f16", 1, "f16(X[i])"), {{1}}, {1.007}), "");
  EXPECT_NE(Verdict(Map("f64", 1, "f64(X[i]) * 1e200"), {{1}}, {1.00000000001e200}), "");
  EXPECT_EQ(Verdict(Map("i64", 1, "i64(X[i]) + 1"), {{0x1p60}}, {0x1p60}),
            "Y[0] is 1152921504606846976, but should be 1152921504606846977");
  EXPECT_NE(Verdict(Map("bool", 1, "X[i] > 0"), {{1}}, {255}), "");
}

TEST(Checker, WantsNaNAndInfinityExactlyWhereTheReferenceHasThem) {
  const Numbers values = {NAN, kInfinity, 1};
  EXPECT_EQ(Verdict(Map("f32", 3, "X[i]"), {values}, {-NAN, kInfinity, 1}), "");
  for (const Numbers& wrong : {Numbers{0, kInfinity, 1},
                               {NAN, 3e38, 1},
                               {NAN, -kInfinity, 1},
                               {NAN, kInfinity, NAN},
                               {NAN, kInfinity, kInfinity},
                               {NAN, kInfinity, 2}})
    EXPECT_NE(Verdict(Map("f32", 3, "sum[k < 1](X[i])"), {values}, wrong), "");
}

TEST(Checker, AllowsTheRoundingOfASumThatCancels) {
  const std::string sum = "kernel k(X: f32[3]) -> (Y: f32[]) { Y[] = sum[k < 3](X[k]) }";
  EXPECT_EQ(Verdict(sum, {{1000, 1e-5, -1000}}, {0}), "");
  EXPECT_NE(Verdict(sum, {{1000, 1e-5, -1000}}, {0.01}), "");
}

TEST(Checker, TakesEitherSideOfANearTieAndOnlyOfANearTie) {
  const std::string floor = Map("i32", 1, "i32(floor(exp(X[i])))");
  EXPECT_EQ(Verdict(floor, {{std::log(20.0)}}, {19}), "");
  EXPECT_EQ(Verdict(floor, {{std::log(20.0)}}, {20}), "");
  EXPECT_NE(Verdict(floor, {{std::log(20.01)}}, {19}), "");

  const std::string best =
      "kernel k(X: f32[3, 2], T: f32[3]) -> (Y: f32[]) { Y[] = T[argmax[i < 3](sum[k < 2](X[i, "
      "k]))] }";
  const std::vector<Numbers> tie = {{0.1, 0.1, 0.1, 0.6, 0.3, 0.4}, {10, 20, 30}};
  EXPECT_EQ(Verdict(best, tie, {20}), "");
  EXPECT_EQ(Verdict(best, tie, {30}), "");
  EXPECT_NE(Verdict(best, tie, {10}), "");
}

TEST(Checker, AllowsNoLatitudeToExactArithmetic) {
  EXPECT_NE(Verdict(Map("i8", 1, "i8(round(X[i] * 0.5 + 3))"), {{3}}, {5}), "");
}

TEST(Checker, AllowsAProductToUnderflowInAnotherOrder) {
  const std::string product = "kernel k(X: f32[3]) -> (Y: f32[]) { Y[] = prod[k < 3](X[k]) }";
  EXPECT_EQ(Verdict(product, {{1e-30, 1e30, 1e-30}}, {0}), "");
  EXPECT_NE(Verdict(product, {{0.5, 3, 0.25}}, {0}), "");
}

class LargeKernel : public testing::Test {
 protected:
  // In f32, backwards, with fused multiplications, leaving out the first `skipped` terms.
  std::vector<Tensor> Multiply(int skipped = 0) const {
    const auto* a = reinterpret_cast<const float*>(inputs_[0].bytes.data());
    const auto* b = reinterpret_cast<const float*>(inputs_[1].bytes.data());
    Tensor product = Zeros(program_.stages[2]);
    for (int n = 0; n < 70 * 90; ++n) {
      float sum = 0;
      for (int k = 499; k >= skipped; --k)
        sum = std::fma(a[n / 90 * 500 + k], b[k * 90 + n % 90], sum);
      Store(product, n, ir::FromReal(sum));
    }
    return {product};
  }

  absl::StatusOr<Checker> Confirm(std::vector<Tensor> outputs) const {
    return Checker::FromOutputs(program_, Views(inputs_), std::move(outputs), 1);
  }

  ir::Program program_ = Compiled(kMatmul, {{"M", 70}, {"N", 90}, {"K", 500}});
  std::vector<Tensor> inputs_ = MakeInputs(program_, 1);
};

TEST(Milestones, AreConfirmedInPlaceOfAllThatAnOutputDependsOn) {
  const ir::Program program =
      Compiled(R"(kernel loss(A: f32[60, 200], B: f32[200, 60]) -> (L: f32[]) {
    let C[i < 60, j < 60] = sum[k < 200](A[i, k] * B[k, j])
    L[] = sum[i < 60, j < 60](C[i, j] * C[i, j]) })");
  const std::vector<Tensor> inputs = MakeInputs(program, 1);
  const std::vector<Tensor> right = Interpret(ExposeMilestones(program), Views(inputs)).value();
  ASSERT_EQ(right.size(), 2);
  Checker checker = Checker::FromOutputs(program, Views(inputs), right, 1).value();
  EXPECT_EQ(checker.FindMismatch({right[0].view()}), std::nullopt);
  for (size_t spoilt = 0; spoilt < right.size(); ++spoilt) {
    std::vector<Tensor> wrong = right;
    Store(wrong[spoilt], 0, ir::FromReal(1e3));
    EXPECT_TRUE(absl::IsDataLoss(Checker::FromOutputs(program, Views(inputs), wrong, 1).status()));
  }
}

TEST_F(LargeKernel, IsCheckedInFullAgainstConfirmedOutputs) {
  EXPECT_FALSE(Checker::IsSmall(program_));
  std::vector<Tensor> outputs = Multiply();
  Checker checker = Confirm(outputs).value();
  EXPECT_EQ(checker.FindMismatch(Views(outputs)), std::nullopt);
  Store(outputs[0], 33 * 90 + 47, ir::FromReal(1e3));
  EXPECT_THAT(checker.FindMismatch(Views(outputs)).value_or(""), HasSubstr("C[33, 47] is 1000"));
}

TEST_F(LargeKernel, IsNotConfirmedWithATermMissingOrACornerWrong) {
  std::vector<Tensor> outputs = Multiply(/*skipped=*/1);
  Store(outputs[0], 33 * 90 + 47, ir::FromReal(1e30));  // This must not hide the rest.
  EXPECT_THAT(std::string(Confirm(outputs).status().message()), HasSubstr("C[69, 89]"));
  outputs = Multiply();
  Store(outputs[0], 89, ir::FromReal(1e3));
  EXPECT_TRUE(absl::IsDataLoss(Confirm(outputs).status()));
}

}  // namespace
}  // namespace hone::reference
