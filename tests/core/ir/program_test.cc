#include <gtest/gtest.h>

#include <cmath>

#include "core/ir/arithmetic.h"
#include "core/ir/canonical.h"
#include "core/ir/printer.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "tests/core/language/kernels.h"

namespace hone::ir {
namespace {

constexpr char kLookup[] = R"(
kernel lookup(Rows: const f16[5, 3], Ids: i32[2]) -> (Best: i64[2]) {
  let Gain = f32[1, 0.5, -2]
  Best[b] = argmax[d < 3](f32(pad(Rows[Ids[b], d], 0)) - (Gain[d] - f32(Rows[Ids[b], 0])))
})";

constexpr char kMatmul[] =
    "kernel matmul(A: f32[M, K], B: const f32[K, N]) -> (C: f32[M, N]) {"
    "  C[i, j] = max(sum[k < K](A[i, k] * B[k, j]), 0) }";

TEST(Printer, ShowsEachStageOnALine) {
  EXPECT_EQ(Print(Compiled(kMatmul, {{"M", 2}, {"N", 3}, {"K", 4}})),
            "kernel matmul(A: f32[2, 4], B: const f32[4, 3]) -> (C: f32[2, 3]) {\n"
            "  let C.sum[i < 2, j < 3]: f32 = sum[k < 4](A[i, k] * B[k, j])\n"
            "  C[i < 2, j < 3]: f32 = max(C.sum[i, j], 0.0)\n"
            "}\n");
}

TEST(Printer, KeepsOnlyTheParenthesesThatMatter) {
  const auto name = [](int id) { return std::string(1, static_cast<char>('a' + id)); };
  const Expr a = Variable(0);
  const Expr b = Variable(1);
  EXPECT_EQ(Print((a - b) - (a - b), name, name, {}), "a - b - (a - b)");
  EXPECT_EQ(Print((a + -1) * b + b * -2 + a * -1, name, name, {}), "(a - 1) * b - b * 2 - a");
  EXPECT_EQ(Print(Select(Not(Less(a, b)), a, b) % 2, name, name, {}), "(!(a < b) ? a : b) % 2");
}

TEST(CanonicalHash, IsBlindToNamesSpacingAndComments) {
  const std::string renamed =
      "\xef\xbb\xbf# Another.\r\nkernel pick(T:const f16[V,3],\tP:i32[2])->(Y:i64[2]){let "
      "W=f32[1.0,5e-1,-2]\r\n"
      "Y[n]=argmax[c<3]((f32(pad(T[P[n],c],0)))-(W[c]-f32(T[ P[n] , 0])))}";
  EXPECT_EQ(CanonicalHash(Compiled(kLookup)), CanonicalHash(Compiled(renamed, {{"V", 5}})));
  EXPECT_NE(CanonicalHash(Compiled(kLookup)), CanonicalHash(Compiled(renamed, {{"V", 6}})));
}

TEST(CanonicalHash, SeesConstantsOperatorsAndRoles) {
  for (const auto& [from, to] : {std::pair{"0.5", "0.25"}, {"argmax", "argmin"}, {"const ", ""}}) {
    std::string changed = kLookup;
    changed.replace(changed.find(from), std::string(from).size(), to);
    EXPECT_NE(CanonicalHash(Compiled(kLookup)), CanonicalHash(Compiled(changed))) << from;
  }
}

TEST(Anonymize, NamesStagesAndAxesByPosition) {
  const Program program = Anonymize(Compiled(kLookup));
  EXPECT_EQ(program.stages[3].name, "t3");
  EXPECT_EQ(program.stages[3].reduction->axes[0].name, "a1");
  EXPECT_EQ(program.checks, std::vector<std::string>{""});
}

TEST(Sha256Hex, GivesTheStandardsDigest) {
  EXPECT_EQ(Sha256Hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Serialize, MakesARoundTrip) {
  const Program program = Compiled(kLookup);
  const Program copy = Deserialize(Serialize(program)).value();
  EXPECT_EQ(Print(copy), Print(program));
  EXPECT_EQ(copy.checks, program.checks);
  EXPECT_EQ(Serialize(copy), Serialize(program));
}

TEST(Serialize, RefusesEveryTruncationAndEveryChangedByte) {
  const std::string bytes = Serialize(Compiled(kLookup));
  for (size_t n = 0; n < bytes.size(); ++n) {
    std::string changed = bytes;
    changed[n] ^= 1 << n % 8;
    EXPECT_TRUE(absl::IsDataLoss(Deserialize(changed).status())) << n;
    EXPECT_TRUE(absl::IsDataLoss(Deserialize(bytes.substr(0, n)).status())) << n;
  }
}

TEST(Work, CountsAMultiplyAddAsTwo) {
  const Work work = CountWork(Compiled(kMatmul, {{"M", 2}, {"N", 3}, {"K", 4}}));
  EXPECT_EQ(work.flops, 2 * 2 * 3 * 4 + 2 * 3);
  EXPECT_EQ(work.bytes, 4 * (8 + 12 + 6));
}

TEST(Halves, EveryValueMakesARoundTripAndTiesGoToEven) {
  for (const Type type : {Type::kF16, Type::kBF16}) {
    for (uint16_t bits = 0; std::isfinite(DecodeHalf(type, bits + 1)); ++bits) {
      const float value = DecodeHalf(type, bits);
      const float middle = value + (DecodeHalf(type, bits + 1) - value) / 2;
      ASSERT_EQ(EncodeHalf(type, -value), bits | 0x8000);
      ASSERT_EQ(EncodeHalf(type, middle), bits + bits % 2);
      ASSERT_EQ(EncodeHalf(type, std::nextafter(middle, 0.0F)), bits);
    }
    EXPECT_TRUE(std::isnan(RoundTo(type, NAN)));
  }
  EXPECT_EQ(DecodeHalf(Type::kF16, 1), 0x1p-24F);
  EXPECT_EQ(RoundTo(Type::kF16, 65519), 65504);
  EXPECT_EQ(RoundTo(Type::kF16, 65520), INFINITY);
}

}  // namespace
}  // namespace hone::ir
