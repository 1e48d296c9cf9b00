// Faults that tensor compilers are known for.
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "core/emit/llvm.h"
#include "core/lower/lower.h"
#include "core/rules/space.h"
#include "gmock/gmock.h"
#include "tests/compiler/execute.h"
#include "worker/builder/build.h"

namespace hone {
namespace {

using reference::Tensor;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::Not;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Compiler : public testing::TestWithParam<target::Target> {
 protected:
  schedule::Schedule Default(const ir::Program& program) const {
    return DefaultOf(program, GetParam());
  }

  // The first output.
  template <typename T>
  std::vector<T> Result(const schedule::Schedule& schedule,
                        const std::vector<Tensor>& inputs) const {
    const absl::StatusOr<std::vector<Tensor>> outputs = Execute(schedule, GetParam(), inputs);
    EXPECT_TRUE(outputs.ok()) << outputs.status();
    return outputs.ok() ? ElementsOf<T>((*outputs)[0]) : std::vector<T>();
  }
};

class CpuCompiler : public Compiler {};

TEST_P(CpuCompiler, AProducerInsideASplitLoopCoversEveryElement) {
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[1023]) -> (Y: f32[1021]) {
    let P[i < 1023] = X[i] * 3
    Y[i] = P[i] - P[i + 2] })");
  for (int size : {8, 32, 2048}) {
    for (const char* more :
         {"", "vectorize P i\nvectorize Y i.1", "store_at P\nfold_storage P i"}) {
      const std::string steps =
          absl::Substitute("split Y i $0\ncompute_at P Y i.0\n$1", size, more);
      EXPECT_EQ(Discrepancy(ScheduleOf(program, steps), GetParam()), "") << steps;
    }
  }
}

TEST_P(Compiler, AReductionFactoredTwiceKeepsItsSum) {
  const ir::Program program =
      ProgramOf("kernel k(X: i32[129]) -> (Y: i32[]) { Y[] = sum[k < 129](X[k]) }");
  std::vector<int32_t> terms(129);
  std::iota(terms.begin(), terms.end(), 1);
  for (const char* steps : {"factor Y k 16\nfactor Y.part k 5",
                            "factor Y k 8\nfactor Y k.part 4\nvectorize Y.part k"}) {
    EXPECT_THAT(Result<int32_t>(ScheduleOf(program, steps), {TensorOf(terms)}), ElementsAre(8385))
        << steps;
  }
}

TEST_P(Compiler, AnInnerSplitMayBeLargerThanItsLoop) {
  const ir::Program program =
      ProgramOf("kernel k(X: f32[37, 5]) -> (Y: f32[37]) { Y[i] = sum[k < 5](X[i, k]) }");
  const char* steps =
      "split Y i 4\nsplit Y i.1 16\nsplit Y k 8\nreorder Y i.1.1 i.0 k.1 k.0 i.1.0\nunroll Y k.1";
  EXPECT_EQ(Discrepancy(ScheduleOf(program, steps), GetParam()), "");
}

TEST_P(Compiler, HalfFloatsAreSummedInSinglePrecision) {
  constexpr uint16_t kOne = 0x3c00;
  constexpr uint16_t k2048 = 0x6800;
  for (int columns : {1, 2, 7, 8, 9}) {
    const ir::Program program =
        ProgramOf(absl::Substitute("kernel k(A: f16[3, 2048], B: f16[2048, $0]) -> (C: f16[3, $0]) "
                                   "{ C[i, j] = sum[k < 2048](A[i, k] * B[k, j]) }",
                                   columns));
    const std::vector<Tensor> ones = {TensorOf(std::vector(3 * 2048, kOne)),
                                      TensorOf(std::vector(2048 * columns, kOne))};
    EXPECT_EQ(Result<uint16_t>(Default(program), ones), std::vector(3 * columns, k2048)) << columns;
  }
}

TEST_P(Compiler, AnIndexOutOfRangeFailsTheCallAndNamesTheRead) {
  const ir::Program program = ProgramOf(
      "kernel k(Rows: f32[4, 9], Pick: i64[3]) -> (Y: f32[3, 9]) { Y[i, j] = Rows[Pick[i], j] }");
  for (int64_t bad :
       {int64_t{4}, int64_t{-1}, int64_t{1} << 32, std::numeric_limits<int64_t>::min()}) {
    const absl::Status status =
        Execute(Default(program), GetParam(),
                {TensorOf(std::vector<float>(36)), TensorOf<int64_t>({0, 3, bad})})
            .status();
    EXPECT_EQ(status.code(), absl::StatusCode::kOutOfRange) << bad;
    EXPECT_THAT(std::string(status.message()), HasSubstr("Rows[Pick[i], j]"));
  }
}

TEST_P(Compiler, MaxKeepsANaNWhereverItIs) {
  const ir::Program program =
      ProgramOf("kernel k(X: f32[37, 37]) -> (Y: f32[37]) { Y[i] = max[j < 37](X[i, j]) }");
  std::vector<float> rows(37 * 37, 1);
  for (int row = 0; row < 37; ++row) rows[row * 38] = std::nanf("");
  for (const schedule::Schedule& schedule : {Default(program), ScheduleOf(program, ""),
                                             ScheduleOf(program, "reorder Y j i\nvectorize Y i")}) {
    EXPECT_THAT(Result<float>(schedule, {TensorOf(rows)}),
                testing::AllOf(testing::SizeIs(37), Each(IsNan())));
  }
}

TEST_P(Compiler, SoftmaxSurvivesInfinityAndLargeScores) {
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[4]) -> (Y: f32[4]) {
    let E[j < 4] = exp(X[j] - max[n < 4](X[n]))
    Y[j] = E[j] / sum[n < 4](E[n]) })");
  EXPECT_THAT(Result<float>(Default(program), {TensorOf<float>({-kInfinity, 1e4, 3, 1e4})}),
              ElementsAre(0, 0.5, 0, 0.5));
}

TEST_P(Compiler, ALongSumIsBlockedUnderEverySchedule) {
  const ir::Program program =
      ProgramOf("kernel k(X: f32[4000000]) -> (Y: f32[]) { Y[] = sum[i < 4000000](X[i] * X[i]) }");
  // Equal terms round the same way each time, which is the worst case.
  const double exact = 4e6 * double{0.3F} * double{0.3F};
  for (const schedule::Schedule& schedule : {Default(program), ScheduleOf(program, ""),
                                             ScheduleOf(program, "split Y i 3\nunroll Y i.1")}) {
    EXPECT_THAT(Result<float>(schedule, {TensorOf(std::vector(4000000, 0.3F))}),
                ElementsAre(testing::FloatNear(exact, 1e-4 * exact)));
  }
}

TEST_P(Compiler, ArithmeticBeforeARoundingIsNotFused) {
  const ir::Program program = ProgramOf(
      "kernel k(Acc: i32[240001]) -> (Y: i8[240001]) { Y[i] = i8(round(f32(Acc[i]) * 0.001 + 3)) "
      "}");
  std::vector<int32_t> values(240001);
  std::iota(values.begin(), values.end(), -120000);
  std::vector<int8_t> expected;
  expected.reserve(values.size());
  for (int32_t value : values)
    expected.push_back(static_cast<int8_t>(std::nearbyint(static_cast<float>(value) * 0.001F + 3)));
  EXPECT_TRUE(Result<int8_t>(Default(program), {TensorOf(values)}) == expected);
}

TEST_P(Compiler, CosineIsAccurateAtLatePositions) {
  const ir::Program program = ProgramOf(
      "kernel k(Position: i32[2], Rate: f32[3]) -> (Y: f32[2, 3]) { Y[t, d] = cos(f32(Position[t]) "
      "* Rate[d]) }");
  const std::vector<int32_t> positions = {32767, 32769};
  const std::vector<float> rates = {1, 0.8659643F, 1e-3F};
  std::vector<float> expected;
  for (int32_t position : positions) {
    for (float rate : rates)
      expected.push_back(std::cos(double{static_cast<float>(position) * rate}));
  }
  EXPECT_THAT(Result<float>(Default(program), {TensorOf(positions), TensorOf(rates)}),
              testing::Pointwise(testing::FloatEq(), expected));
}

TEST_P(Compiler, LanesPastTheEndOfADivisionLeaveNoNaN) {
  const ir::Program program = ProgramOf(R"(kernel k(A: f32[10, 9], B: f32[10, 9]) -> (Y: f32[9]) {
    Y[j] = sum[r < 10](A[r, j] / B[r, j]) })");
  EXPECT_EQ(Discrepancy(ScheduleOf(program, "vectorize Y r"), GetParam()), "");
}

TEST_P(Compiler, AMaximumOrdersTheTwoZeros) {
  const ir::Program program = ProgramOf(R"(kernel k(A: f32[4], B: f32[4]) -> (Y: f32[4, 4]) {
    Y[n, i] = 1 / (n == 0 ? max(A[i], 0) : n == 1 ? min(0, A[i]) : n == 2 ? max(A[i], B[i]) : min(A[i], B[i])) })");
  constexpr float kUp = kInfinity;
  EXPECT_THAT(Result<float>(Default(program), {TensorOf<float>({0, 0, -0.0F, -0.0F}),
                                               TensorOf<float>({0, -0.0F, 0, -0.0F})}),
              ElementsAre(kUp, kUp, kUp, kUp, kUp, kUp, -kUp, -kUp, kUp, kUp, kUp, -kUp, kUp, -kUp,
                          -kUp, -kUp));
}

TEST_P(Compiler, WholeVectorsOrderTheZerosAndKeepNaN) {
  constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
  constexpr float kValues[] = {-kInfinity, -2, -1e-40F, -0.0F, 0, 3, kInfinity, kNaN};
  std::vector<float> a;
  std::vector<float> b;
  for (const auto [first, second] : std::views::cartesian_product(kValues, kValues)) {
    a.push_back(first);
    b.push_back(second);
  }
  for (const auto& [type, pick] :
       std::views::cartesian_product(std::array{"f32", "f64"}, std::array{"min", "max"})) {
    const ir::Program program =
        ProgramOf(absl::StrCat("kernel k(A: f32[64], B: f32[64]) -> (Y: f32[64]) { Y[i] = f32(",
                               pick, "(", type, "(A[i]), ", type, "(B[i]))) }"));
    const std::vector<float> y =
        Result<float>(ScheduleOf(program, "vectorize Y i"), {TensorOf(a), TensorOf(b)});
    for (size_t n = 0; n < y.size(); ++n) {
      const bool first = (n / 8 < n % 8) == (pick == std::string("min"));
      if (std::isnan(a[n]) || std::isnan(b[n])) {
        EXPECT_TRUE(std::isnan(y[n])) << pick << n;
      } else {
        EXPECT_EQ(std::bit_cast<int>(y[n]), std::bit_cast<int>(first ? a[n] : b[n])) << pick << n;
      }
    }
  }
}

TEST_P(Compiler, ABoundIsNotReadInsideAnEmptyReduction) {
  const ir::Program program = ProgramOf(R"(kernel k(L: i32[4], X: f32[8, 16]) -> (Y: f32[4, 16]) {
    Y[i, j] = i > 1 && j > 2 ? sum[a < 2, b < L[i - 1]](X[b, j]) : 0 })");
  const std::vector<Tensor> inputs = {TensorOf<int32_t>({99, 1, 3, 99}),
                                      TensorOf(std::vector(128, 1.0F))};
  for (const schedule::Schedule& schedule :
       {Default(program), ScheduleOf(program, "reorder Y.sum b a")}) {
    EXPECT_EQ(Result<float>(schedule, inputs).back(), 6);
  }
}

TEST_P(Compiler, ABadIndexFailsTheCallEvenIfNobodyNeedsItsElement) {
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[4], I: i32[4]) -> (Y: f32[4]) {
    let G[i < 4] = X[I[i]]
    Y[i] = I[i] >= 0 ? G[i] : 0 })");
  EXPECT_TRUE(absl::IsOutOfRange(
      Execute(Default(program), GetParam(),
              {TensorOf(std::vector<float>(4)), TensorOf<int32_t>({-1, 0, 1, 2})})
          .status()));
}

TEST_P(Compiler, TheDefaultServesAwkwardBoundsAndPads) {
  for (const char* source : {
           R"(kernel k(L: i32[64], X: f32[64, 64]) -> (Y: f32[64]) {
        Y[i] = sum[a < i + 1, b < L[a]](X[a, i] * f32(b)) })",
           R"(kernel k(X: const f32[64, 64]) -> (Y: f32[64, 64]) {
        Y[i, j] = pad(X[i * 4096 - 1, j * 4096 - 1], 0) })",
           R"(kernel k(X: const f32[9, 9], I: i32[9, 9]) -> (Y: f32[9, 9]) {
        Y[i, j] = pad(X[i - 1, j], 0) + pad(X[I[i, j], I[j, i]], 0) })"}) {
    EXPECT_EQ(Discrepancy(Default(ProgramOf(source)), GetParam()), "") << source;
  }
}

TEST_P(Compiler, AGuardedLoadInAWideTailStaysInsideItsTensor) {
  const ir::Program program =
      ProgramOf(R"(kernel k(Keep: bool[3, 24], X: f32[24]) -> (Y: f32[2, 24]) {
    Y[i, j] = !(Keep[i, j] == Keep[2, 0]) ? exp(X[j]) : 1 })");
  EXPECT_EQ(Discrepancy(ScheduleOf(program, "split Y j 16\nvectorize Y j.1"), GetParam()), "");
}

TEST_P(CpuCompiler, SquaresOfAnySizeAreTransposedWithShuffles) {
  for (const char* type : {"u8", "f16", "f32", "f64"}) {
    const ir::Program program = ProgramOf(
        absl::Substitute("kernel k(X: $0[37, 29]) -> (Y: $0[29, 37]) { Y[j, i] = X[i, j] }", type));
    for (const char* order :
         {"j.1 i.1\nunroll Y j.1\nvectorize Y i.1", "i.1 j.1\nunroll Y i.1\nvectorize Y j.1"}) {
      const schedule::Schedule schedule = ScheduleOf(
          program, absl::StrCat("split Y j 16\nsplit Y i 16\nreorder Y j.0 i.0 ", order));
      EXPECT_THAT(lower::Print(*lower::Lower(schedule, GetParam())), HasSubstr("shuffle("));
      EXPECT_EQ(Discrepancy(schedule, GetParam()), "") << type << " " << order;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Target, Compiler, testing::ValuesIn(RunnableTargets()), NameOfTarget);
INSTANTIATE_TEST_SUITE_P(Target, CpuCompiler, testing::ValuesIn(RunnableTargets()), NameOfTarget);
INSTANTIATE_TEST_SUITE_P(Gpu, Compiler, testing::Values(TargetOf("sm_80")), NameOfTarget);

TEST(Assembly, AProductKeepsItsTileInTheTargetsWidestRegisters) {
  const ir::Program program = ProgramOf(
      "kernel k(A: f32[251, 256], B: f32[256, 203]) -> (C: f32[251, 203]) { C[i, j] = sum[k < "
      "256](A[i, k] * B[k, j]) }");
  for (const auto& [name, multiply] : {std::pair("x86-64-v3", "vfmadd231ps[^\n]*ymm"),
                                       {"x86-64-v4", "vfmadd231ps[^\n]*zmm"},
                                       {"neoverse-n1", "fmla[^\n]*\\.4s"}}) {
    const target::Target target = *target::Named(name);
    const rules::Space space(program, target, {.threads = 2});
    const std::string text = *worker::BuildAssembly(
        emit::EmitBitcode(*lower::Lower(*space.Build(space.Default()), target), target, 2).bitcode);
    EXPECT_THAT(text, testing::ContainsRegex(multiply)) << name;
    EXPECT_THAT(text, Not(testing::ContainsRegex("(32|64)-byte (Folded )?(Spill|Reload)"))) << name;
  }
}

TEST(CodeHash, IsBlindToNamesButNotToSteps) {
  const target::Target target = RunnableTargets()[0];
  const auto hash = [&](const char* source, const char* steps) {
    return emit::EmitBitcode(*lower::Lower(ScheduleOf(ProgramOf(source), steps), target), target, 2)
        .code_hash;
  };
  const char* source = "kernel a(X: f32[9], I: i32[9]) -> (Y: f32[9]) { Y[i] = X[I[i]] }";
  EXPECT_EQ(hash(source, ""),
            hash("kernel b(U: f32[9], J: i32[9]) -> (V: f32[9]) { V[n] = U[J[n]] }", ""));
  EXPECT_NE(hash(source, ""), hash(source, "vectorize Y i"));
}

}  // namespace
}  // namespace hone
