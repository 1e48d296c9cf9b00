#include "core/search/sizes.h"

#include <ranges>

#include "absl/strings/str_join.h"
#include "core/language/language.h"
#include "core/schedule/text.h"
#include "gmock/gmock.h"

namespace hone::search {
namespace {

using testing::ElementsAre;

constexpr char kOpenProduct[] = R"(
  kernel product(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) {
    C[i, j] = sum[k < K](A[i, k] * B[k, j])
  })";

ir::Program ProductOver(ir::Interval m, ir::Interval n = {8, 8}, ir::Interval k = {8, 8}) {
  return language::Compile(kOpenProduct, {.ranges = {{"M", m}, {"N", n}, {"K", k}}})->program;
}

std::string CutsOf(const ir::Program& program) {
  return absl::StrJoin(Partition(program), " ", [](std::string* text, const ir::Box& box) {
    *text += ir::RangeText(box[0]);
  });
}

TEST(Partition, CutsSmallSizesFinestAndARowsLengthFinerStill) {
  EXPECT_EQ(CutsOf(ProductOver({1, 512})), "1 2..4 5..8 9..16 17..64 65..256 257..512");
  EXPECT_EQ(CutsOf(ProductOver({8, 8}, {6, 70})), "6 7 8 9..16 17..32 33..70");
  EXPECT_EQ(CutsOf(ProductOver({100, 200})), "100..200");
}

TEST(Partition, HoldsEachSizeOnceInAFewBoxes) {
  const std::vector<ir::Box> boxes = Partition(ProductOver({1, 70}, {3, 40}, {1, 20}));
  EXPECT_LE(boxes.size(), 16);
  for (const auto [m, k, n] : std::views::cartesian_product(
           std::views::iota(1, 71), std::views::iota(1, 21), std::views::iota(3, 41))) {
    const ir::Sizes sizes = {m, k, n};
    ASSERT_EQ(
        std::ranges::count_if(boxes, [&](const ir::Box& box) { return ir::Holds(box, sizes); }), 1);
  }
}

TEST(TimedSizes, AreOddAndSpreadOut) {
  EXPECT_THAT(TimedSizes({{65, 256}}), ElementsAre(ir::Sizes{79}, ir::Sizes{129}, ir::Sizes{209}));
  EXPECT_THAT(TimedSizes({{2, 3}}), ElementsAre(ir::Sizes{2}, ir::Sizes{3}));
}

TEST(CheckedSizes, HaveBothEndsAndBothSidesOfEachTile) {
  const schedule::Schedule tiled =
      schedule::Parse(ProductOver({65, 256}), "split C i 5 6", "").value();
  // With the timed 209, which is one short of a multiple of 30.
  EXPECT_THAT(CheckedSizes(tiled, {{209}}),
              ElementsAre(ir::Sizes{65}, ir::Sizes{91}, ir::Sizes{256}));
  EXPECT_THAT(CheckedSizes(tiled, {}),
              ElementsAre(ir::Sizes{65}, ir::Sizes{89}, ir::Sizes{91}, ir::Sizes{256}));
}

}  // namespace
}  // namespace hone::search
