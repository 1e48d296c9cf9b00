#include "core/target/target.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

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

TEST(Target, AnUnknownNameIsRefusedWithTheKnownOnes) {
  const absl::Status status = Named("pentium").status();
  EXPECT_TRUE(absl::IsInvalidArgument(status));
  EXPECT_THAT(status.ToString(), testing::ContainsRegex("'pentium'.*x86-64-v3.*cortex-a72"));
}

}  // namespace
}  // namespace hone::target
