#include "core/target/target.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/target/dot_product.h"

namespace hone::target {
namespace {

TEST(Target, InstructionsFollowTheIsaAndTuningFollowsTheName) {
  const Target zen = Named("znver4").value();
  EXPECT_EQ(zen.isa, Isa::kAvx512);
  EXPECT_EQ(zen.cpu, "x86-64-v4");
  EXPECT_EQ(zen.tune, "znver4");
  EXPECT_EQ(zen.vector_bytes, 64);
  EXPECT_EQ(Named("x86-64-v3")->vector_registers, 16);
  EXPECT_EQ(Named("neoverse-n1")->triple, "aarch64-unknown-linux-gnu");
}

TEST(Target, TheDotProductHoldsBothOperandsInTheOrderGiven) {
  using enum ir::Type;
  const auto find = [](const char* name, ir::Type left, ir::Type right) {
    const DotProduct dot = FindDotProduct(Named(name).value(), left, right).value();
    return std::tuple(dot.left, dot.right, dot.terms);
  };
  EXPECT_EQ(find("znver3", kU8, kI8), std::tuple(kI16, kI16, 2));
  EXPECT_EQ(find("znver4", kI8, kU8), std::tuple(kI8, kU8, 4));
  EXPECT_EQ(find("alderlake", kU8, kU8), std::tuple(kI16, kI16, 2));
  EXPECT_EQ(find("neoverse-n1", kU8, kU8), std::tuple(kU8, kU8, 4));
  EXPECT_EQ(find("cortex-a72", kI8, kI8), std::tuple(kI16, kI16, 1));
  EXPECT_FALSE(FindDotProduct(Named("znver4").value(), kU16, kI8));
}

TEST(Target, AnUnknownNameIsRefusedWithTheKnownOnes) {
  const absl::Status status = Named("pentium").status();
  EXPECT_TRUE(absl::IsInvalidArgument(status));
  EXPECT_THAT(status.ToString(), testing::ContainsRegex("'pentium'.*x86-64-v3.*cortex-a72"));
}

}  // namespace
}  // namespace hone::target
