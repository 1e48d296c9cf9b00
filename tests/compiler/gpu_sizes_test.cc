// What a GPU makes of open dimensions.
#include <gmock/gmock.h>

#include "core/emit/gpu/source.h"
#include "core/lower/lower.h"
#include "core/rules/space.h"
#include "core/schedule/text.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

using ::testing::HasSubstr;

constexpr char kHalfProduct[] = R"(kernel k(A: f16[M, K], B: f16[N, K]) -> (Y: f32[M, N]) {
  Y[i, j] = sum[k < K](f32(A[i, k]) * f32(B[j, k]))
})";

emit::DeviceCode DefaultCode(const ir::Program& program, std::string_view name) {
  const target::Target target = TargetOf(name);
  return emit::EmitDeviceCode(lower::Lower(DefaultOf(program, target), target).value(), target);
}

TEST(GpuSizes, AProductKeepsItsMatrixInstructionsWhicheverDimensionIsOpen) {
  for (const char* open : {"M", "N", "K"}) {
    language::Ranges ranges = {{"M", {2048, 2048}}, {"N", {2048, 2048}}, {"K", {1024, 1024}}};
    ranges[open].min = 513;
    const ir::Program program = ProgramOf(kHalfProduct, ranges);
    EXPECT_THAT(DefaultCode(program, "sm_80").source, HasSubstr("mma.sync")) << open;
    EXPECT_THAT(DefaultCode(program, "sm_90").source, HasSubstr("mma")) << open;
  }
}

TEST(GpuSizes, OpenRowsLeaveTheOperandsCopiesWide) {
  const ir::Program program =
      ProgramOf(kHalfProduct, {{"M", {513, 2048}}, {"N", {2048, 2048}}, {"K", {1024, 1024}}});
  const std::string source = DefaultCode(program, "sm_80").source;
  EXPECT_THAT(source, HasSubstr("cp.async.cg"));
  EXPECT_THAT(source, testing::Not(HasSubstr("cp.async.ca")));
}

TEST(GpuSizes, ASmallCallLaunchesOnlyTheBlocksThatHaveWork) {
  const ir::Program program =
      ProgramOf(kHalfProduct, {{"M", {1, 2048}}, {"N", {2048, 2048}}, {"K", {1024, 1024}}});
  const emit::DeviceCode code = DefaultCode(program, "sm_80");
  ASSERT_EQ(code.run.size(), 1);
  const emit::Launch& launch = code.run[0];
  ASSERT_TRUE(launch.needed_blocks.defined());
  EXPECT_EQ(ir::Evaluate(launch.needed_blocks, {2048}), launch.blocks);
  EXPECT_EQ(ir::Evaluate(launch.needed_blocks, {512}), launch.blocks / 4);
  EXPECT_EQ(ir::Evaluate(launch.needed_blocks, {511}), launch.blocks / 4);
}

TEST(GpuSizes, AProductsRowsAndTermsMayHaveGaps) {
  const ir::Program program =
      ProgramOf(R"(kernel k(X: f16[B, T, 2, K], W: f16[24, 2, K]) -> (Y: f32[B, T, 24]) {
  Y[b, t, j] = sum[h < 2, k < K](f32(X[b, t, h, k]) * f32(W[j, h, k]))
})",
                {{"B", {1, 3}}, {"T", {1, 21}}, {"K", {1, 40}}});
  const target::Target target = TargetOf("sm_80");
  const rules::Space space(program, target, {});
  const auto is_product = [&](const rules::Point& point) {
    return schedule::Print(space.Build(point).value()).contains("tensorize");
  };
  const std::vector<rules::Point> starts = space.Starts();
  const auto product = std::ranges::find_if(starts, is_product);
  ASSERT_NE(product, starts.end());
  EXPECT_EQ(Discrepancy(space.Build(*product).value(), target), "");
}

TEST(GpuSizes, OnlyASumOfProductsMayHaveGapsInItsTerms) {
  const ir::Program program =
      ProgramOf(R"(kernel k(A: f32[8, 2, K], B: f32[8, 2, K]) -> (Y: f32[8, 8]) {
  Y[i, j] = min[h < 2, k < K](A[i, h, k] + B[j, h, k])
})",
                {{"K", {1, 9}}});
  schedule::Schedule schedule(program);
  const absl::Status status =
      schedule.Apply({schedule::StepKind::kMatrix, program.parameters.back(), {4, 4, 4}});
  EXPECT_THAT(std::string(status.message()),
              HasSubstr("only its reduction's first axis may be open"));
}

}  // namespace
}  // namespace hone
