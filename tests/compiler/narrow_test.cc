// Narrow types: `tensorize` and `widen`, four-bit weights and 16-bit floats.
#include <cmath>
#include <random>

#include "absl/strings/substitute.h"
#include "core/reference/checker.h"
#include "core/reference/inputs.h"
#include "core/rules/space.h"
#include "core/runtime/processor.h"
#include "core/target/dot_product.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

using ir::Type;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr Type kOperands[] = {Type::kU8, Type::kI8, Type::kI16};

// RunnableTargets, and the targets with a dot product that this machine or qemu can run.
std::vector<target::Target> Targets() {
  std::vector<target::Target> targets = RunnableTargets();
  for (const char* name : {"alderlake", "cascadelake", "neoverse-n1", "neoverse-v1"}) {
    const target::Target target = target::Named(name).value();
    const int isa = static_cast<int>(target.isa);
    if (runtime::Supports(isa) ? (target.features & ~runtime::Features(isa)) == 0
                               : target.isa == target::Isa::kNeon)
      targets.push_back(target);
  }
  return targets;
}

ir::Program Product(Type left, Type right, int rows, int columns, int terms) {
  return ProgramOf(absl::Substitute(
      "kernel k(A: $0[$2, $4], B: const $1[$4, $3]) -> (C: i32[$2, $3]) {"
      "  C[i, j] = sum[k < $4](i32(A[i, k]) * i32(B[k, j])) }",
      std::string(ir::Name(left)), std::string(ir::Name(right)), rows, columns, terms));
}

// A tile of registers, with the operands stored as `target` likes them.
std::string PackedSteps(const target::Target& target, Type left, Type right) {
  const target::DotProduct dot = target::FindDotProduct(target, left, right).value();
  return absl::Substitute(
      "cache_read C A\npack C B d1/16 d0/$0 d1%16 d0%$0\n$1$2"
      "split C i 3\nsplit C j 16\nsplit C k $0\nreorder C j.0 i.0 k.0 k.1 i.1 j.1\n"
      "tensorize C k.1\nunroll C i.1\nvectorize C j.1\n",
      dot.terms, dot.left == left ? "" : "widen A.cache\n",
      dot.right == right ? "" : "widen B.pack\n");
}

// As Discrepancy, on inputs whose bytes are all 0, 1, 127, 128 or 255.
std::string DiscrepancyAtExtremes(const schedule::Schedule& schedule, const target::Target& target,
                                  std::mt19937_64& random) {
  constexpr uint8_t kExtremes[] = {0, 0, 1, 0x7f, 0x80, 0x80, 0xff, 0xff};
  std::vector<reference::Tensor> inputs = reference::MakeInputs(schedule.original(), 1);
  for (reference::Tensor& input : inputs) {
    for (std::byte& byte : input.bytes) byte = std::byte{kExtremes[random() % 8]};
  }
  const std::vector<reference::TensorView> views = reference::Views(inputs);
  const auto outputs = Execute(schedule, target, inputs);
  if (!outputs.ok()) return outputs.status().ToString();
  return reference::Checker::FromInterpreter(schedule.original(), views)
      ->FindMismatch(reference::Views(*outputs))
      .value_or("");
}

class Narrow : public testing::TestWithParam<target::Target> {};

TEST(Tensorize, TheDefaultTakesZeroPointsAndBooleans) {
  for (const char* term :
       {"(i32(A[i, k]) - 128) * i32(B[j, k])", "(i32(A[i, k]) - 3) * (i32(B[j, k]) - 1)",
        "(i32(A[i, k]) - i32(Z[])) * (i32(B[j, k]) - i32(Z[]))", "i32(M[i, k]) * i32(B[j, k])",
        "(i32(A[i, k]) - i32(B[j, k])) * (i32(A[i, k]) - i32(B[j, k]))"}) {
    const ir::Program program = ProgramOf(
        absl::StrCat("kernel k(A: u8[31, 67], M: bool[31, 67], B: const i8[41, 67], Z: u8[])"
                     "  -> (C: i32[31, 41]) { C[i, j] = sum[k < 67](",
                     term, ") }"));
    for (const target::Target& target : Targets()) {
      const rules::Space space(program, target, {.threads = 2});
      EXPECT_EQ(Discrepancy(space.Build(space.Default()).value(), target), "")
          << term << " on " << target.name;
    }
  }
}

TEST_P(Narrow, PackedProductsAreExactForEveryPairOfTypes) {
  std::mt19937_64 random(1);
  for (const Type left : kOperands) {
    for (const Type right : kOperands) {
      const int rows = 1 + random() % 7;
      const int columns = 1 + random() % 40;
      const int terms = 1 + random() % 40;
      const std::string steps = PackedSteps(GetParam(), left, right);
      EXPECT_EQ(DiscrepancyAtExtremes(ScheduleOf(Product(left, right, rows, columns, terms), steps),
                                      GetParam(), random),
                "")
          << ir::Name(left) << " " << ir::Name(right) << " " << rows << " " << columns << " "
          << terms;
    }
  }
}

TEST_P(Narrow, AScheduleForAnotherTargetIsStillExact) {
  std::mt19937_64 random(2);
  const ir::Program program = Product(Type::kU8, Type::kI8, 5, 19, 23);
  for (const char* other : {"x86-64-v3", "cascadelake", "armv8-a"}) {
    const std::string steps = PackedSteps(target::Named(other).value(), Type::kU8, Type::kI8);
    EXPECT_EQ(DiscrepancyAtExtremes(ScheduleOf(program, steps), GetParam(), random), "") << other;
  }
}

TEST_P(Narrow, AnyGroupOfUnpackedTermsIsExact) {
  std::mt19937_64 random(3);
  for (int draw = 0; draw < 10; ++draw) {
    const Type left = kOperands[random() % 3];
    const Type right = kOperands[random() % 3];
    const int columns = 1 + random() % 12;
    const int terms = 1 + random() % 150;
    const int group = 1 + random() % 5;
    const std::string steps = absl::Substitute(
        draw % 2 == 0 ? "split C k $0\nreorder C k.0 k.1 j\ntensorize C k.1\nvectorize C j"
                      : "pack C B d1 d0\nsplit C k 16 $0\nreorder C k.2 k.1\ntensorize C "
                        "k.2\nvectorize C k.1",
        group);
    EXPECT_EQ(DiscrepancyAtExtremes(ScheduleOf(Product(left, right, 2, columns, terms), steps),
                                    GetParam(), random),
              "")
        << draw;
  }
}

TEST_P(Narrow, FactorsMayBeExpressionsAndBoundsMayVary) {
  std::mt19937_64 random(4);
  const std::string steps = "split Y k 4\nreorder Y k.0 k.1 j\ntensorize Y k.1\nvectorize Y j";
  for (const char* sum : {
           "sum[k < 21]((i32(X[k]) - 128) * ((i32(W[k / 2, j]) >> i32(4 * (k % 2))) & 15))",
           "sum[k < j + 2](i32(X[k]) * i32(W[k, j]))",
           "sum[k < 21](i32(pad(X[j + k - 3], 7)) * i32(W[k, 0]))",
           "sum[k < 21]((X[k] > 9 ? i32(W[k, j]) : -300) * i32(X[k]))",
       }) {
    const ir::Program program = ProgramOf(
        absl::StrCat("kernel k(X: u8[21], W: i8[21, 13]) -> (Y: i32[13]) { Y[j] = ", sum, " }"));
    EXPECT_EQ(DiscrepancyAtExtremes(ScheduleOf(program, steps), GetParam(), random), "") << sum;
  }
}

TEST_P(Narrow, ReadersOfAWidenedStageSeeTheSameValues) {
  std::mt19937_64 random(5);
  const ir::Program program = ProgramOf(R"(kernel k(X: u8[30]) -> (Y: f32[30], Z: u8[30]) {
    let T[i < 30] = X[i] + 200
    Y[i] = f32(pad(T[i - 2], 250)) + f32(i8(T[i]))
    Z[i] = T[T[i] % 30] * 3 + pad(T[i + 1], X[i]) })");
  EXPECT_EQ(DiscrepancyAtExtremes(ScheduleOf(program, "widen T\nvectorize T i\nvectorize Y i"),
                                  GetParam(), random),
            "");
}

TEST_P(Narrow, FourBitWeightsAreExactInEveryPosition) {
  const ir::Program program =
      ProgramOf(R"(kernel k(W: const u8[19, 10], V: i32[19]) -> (Y: f32[20, 19], Z: f32[31, 19]) {
    Y[k, j] = f32(((i32(W[j, k / 2]) >> i32(4 * (k % 2))) & 15) - 8)
    Z[k, j] = f32(((V[j] >> i32(k)) & 15) - 3) })");
  for (const char* layout : {"d1 d0", "d1/4 d0 d1%4"}) {
    const std::string steps =
        absl::StrCat("pack Y W ", layout, "\nunroll Y k\nvectorize Y j\nunroll Z k\nvectorize Z j");
    std::mt19937_64 random(6);
    EXPECT_EQ(Discrepancy(ScheduleOf(program, steps), GetParam()), "") << layout;
    EXPECT_EQ(DiscrepancyAtExtremes(ScheduleOf(program, steps), GetParam(), random), "") << layout;
  }
}

TEST_P(Narrow, SixteenBitFloatsAreWidenedInRegistersOrInACopy) {
  for (const char* type : {"f16", "bf16"}) {
    const ir::Program program = ProgramOf(
        absl::Substitute("kernel k(A: $0[5, 22], B: const $0[22, 19]) -> (C: $0[5, 19]) {"
                         "  C[i, j] = $0(sum[k < 22](f32(pad(A[i, k - 1], 0.5)) * f32(B[k, j]))) }",
                         type));
    for (const char* copies : {"", "pad C.sum A\nwiden A.pad\npack C.sum B d0/2 d1 d0%2\n"}) {
      const std::string steps =
          absl::StrCat(copies,
                       "split C.sum k 2\nreorder C.sum k.0 k.1 i j\nunroll C.sum k.1\n"
                       "unroll C.sum i\nvectorize C.sum j\nvectorize C j");
      EXPECT_EQ(Discrepancy(ScheduleOf(program, steps), GetParam()), "") << type << copies;
    }
  }
}

TEST_P(Narrow, CastsFromFloatsTruncateAndSaturate) {
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[7]) -> (Y: i32[3, 7]) {
    Y[n, i] = n == 0 ? i32(u8(X[i])) : n == 1 ? i32(i8(X[i])) : i32(u16(X[i])) })");
  const auto outputs =
      Execute(ScheduleOf(program, "vectorize Y i"), GetParam(),
              {TensorOf<float>({NAN, -INFINITY, -1.9F, 127.9F, 255.9F, 256, 1e30F})});
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  EXPECT_THAT(ElementsOf<int32_t>((*outputs)[0]),
              testing::ElementsAre(0, 0, 0, 127, 255, 255, 255,      //
                                   0, -128, -1, 127, 127, 127, 127,  //
                                   0, 0, 0, 127, 255, 256, 65535));
}

INSTANTIATE_TEST_SUITE_P(Target, Narrow, testing::ValuesIn(Targets()), NameOfTarget);

TEST(Tensorize, UsesEachTargetsInstruction) {
  struct Case {
    const char* target;
    Type left;
    Type right;
    const char* instruction;
  };
  for (const auto& [name, left, right, instruction] : {
           Case{"x86-64-v3", Type::kU8, Type::kI8, "vpmaddwd\t%ymm"},
           {"x86-64-v4", Type::kU8, Type::kU8, "vpmaddwd\t"},
           {"alderlake", Type::kI8, Type::kU8, "{vex}\tvpdpbusd"},
           {"alderlake", Type::kI8, Type::kI8, "{vex}\tvpdpwssd"},
           {"cascadelake", Type::kU8, Type::kI8, "vpdpbusd\t%zmm"},
           {"znver4", Type::kI16, Type::kI8, "vpdpwssd"},
           {"armv8-a", Type::kU8, Type::kI8, "smlal"},
           {"neoverse-n1", Type::kI8, Type::kI8, "\tsdot"},
           {"neoverse-n1", Type::kU8, Type::kI8, "\tudot"},
           {"neoverse-v1", Type::kU8, Type::kI8, "usdot"},
       }) {
    const target::Target target = target::Named(name).value();
    const std::string assembly = AssemblyOf(
        ScheduleOf(Product(left, right, 6, 32, 64), PackedSteps(target, left, right)), target);
    EXPECT_THAT(assembly, HasSubstr(instruction)) << name;
    EXPECT_THAT(assembly, Not(HasSubstr("vpmulld"))) << name;
  }
}

#ifndef __aarch64__
TEST(Tensorize, ALibraryNeedsOnlyTheInstructionsThatItUses) {
  target::Target claimed = target::Named("armv8-a").value();
  claimed.features = target::kDot;
  const ir::Program program = Product(Type::kI8, Type::kI8, 3, 16, 8);
  EXPECT_EQ(Discrepancy(ScheduleOf(program, ""), claimed), "");
  EXPECT_THAT(Discrepancy(ScheduleOf(program, PackedSteps(claimed, Type::kI8, Type::kI8)), claimed),
              HasSubstr("lacks instructions that the library needs: Arm's 8-bit dot products"));

  if (runtime::Features(runtime::kIsaAvx2) != 0) return;
  claimed = target::Named("alderlake").value();
  EXPECT_THAT(Discrepancy(ScheduleOf(program, PackedSteps(claimed, Type::kI8, Type::kI8)), claimed),
              HasSubstr("lacks instructions that the library needs: AVX-VNNI"));
}
#endif

TEST(Tensorize, IsRefusedWithTheLoopAndTheReason) {
  const ir::Program bytes = Product(Type::kU8, Type::kI8, 4, 16, 2048);
  const auto expect = [](const ir::Program& program, const std::string& steps, const char* error) {
    EXPECT_THAT(RefusalOf(program, steps), HasSubstr(error)) << steps;
  };
  expect(bytes, "tensorize C j", "loop `j` of `C` cannot be tensorised: it is not a reduction's");
  expect(bytes, "split C k 2 2\ntensorize C k.1\ntensorize C k.2", "another of the stage's loops");
  expect(bytes, "unroll C k\ntensorize C k", "loop `k` of `C` is already");
  expect(bytes, "split C k 4\ntensorize C k.1",
         "`k.1` of `C` cannot be tensorised: no loop inside it is vectorised");
  expect(bytes, "reorder C k j\ntensorize C k\nvectorize C j", "loop `k` of `C` is too long");
  const std::string tile = "split C k 4\nreorder C k.0 k.1 i j\ntensorize C k.1\nvectorize C j\n";
  expect(bytes, tile, "`i`, inside it, is neither unrolled nor vectorised");
  expect(bytes, tile + "unroll C i\nprefetch C B i 1", "`i` holds a stage or a prefetch");
  for (const char* term : {"i32(U[k]) * i32(X[k])", "i32(X[k]) + i32(X[k])", "i32(X[k]) * 40000"}) {
    expect(ProgramOf(absl::StrCat("kernel k(X: u8[4], U: u16[4]) -> (Y: i32[]) { Y[] = sum[k < 4](",
                                  term, ") }")),
           "tensorize Y k", "not a 32-bit sum of products");
  }
}

TEST(Widen, TakesOnlyANarrowTemporary) {
  const ir::Program program = Product(Type::kI16, Type::kI8, 4, 4, 4);
  EXPECT_THAT(RefusalOf(program, "widen B"), HasSubstr("`B` is not computed"));
  EXPECT_THAT(RefusalOf(program, "widen C"), HasSubstr("`C` cannot be widened"));
  EXPECT_THAT(RefusalOf(program, "cache_read C A\nwiden A.cache"),
              HasSubstr("`A.cache` cannot be widened"));
}

}  // namespace
}  // namespace hone
