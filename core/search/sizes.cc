#include "core/search/sizes.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "core/ir/work.h"

namespace hone::search {
namespace {

constexpr int64_t kMostBoxes = 16;
constexpr size_t kMostTiles = 4;  // For each dimension.

// The sizes after which a range is cut, from the finest way to the coarsest. The best code changes
// fastest with a small size, and most where that is the length of a row, which vectors run along.
enum Ladder : uint8_t { kForCallersRows, kForRows, kUsual, kCoarse, kThirds, kHalves, kUncut };
const std::vector<int64_t>& CutsOf(int ladder) {
  static const std::vector<int64_t> kCuts[] = {
      {1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 256, 1 << 10, 1 << 12, 1 << 16},
      {1, 2, 3, 4, 8, 16, 32, 64, 256, 1 << 10, 1 << 12, 1 << 16},
      {1, 4, 8, 16, 64, 256, 1 << 12, 1 << 16},
      {1, 16, 256},
      {16, 256},
      {16},
      {}};
  return kCuts[ladder];
}

bool HasDimensionNumber(const ir::Expr& size, int id) {
  return ir::Contains(
      size, [&](const ir::Expr& node) { return node->op == ir::Op::kDimension && node->id == id; });
}

Ladder FinestLadder(const ir::Program& program, int id) {
  // Along another axis, only a product has tiles to choose.
  const Ladder usual = std::ranges::any_of(program.stages, ir::IsProduct) ? kUsual : kCoarse;
  Ladder ladder = kUncut;
  for (const ir::Stage& stage : program.stages) {
    for (int variable = 0; stage.computed() && variable < stage.variable_count(); ++variable) {
      if (!HasDimensionNumber(stage.axis(variable).extent, id)) continue;
      const bool is_row = variable > 0 && variable + 1 == stage.rank();
      const bool is_output = stage.role == ir::Role::kOutput;
      ladder = std::min(ladder, !is_row ? usual : is_output ? kForCallersRows : kForRows);
    }
  }
  return ladder;
}

std::vector<ir::Interval> CutRange(ir::Interval range, int ladder) {
  std::vector<ir::Interval> parts = {range};
  for (const int64_t cut : CutsOf(ladder)) {
    // A sliver at the top is not worth a schedule.
    if (cut < range.min || cut + cut / 4 >= range.max) continue;
    parts.push_back({cut + 1, std::exchange(parts.back().max, cut)});
  }
  return parts;
}

// The numbers of steps along an axis with dimension `id` that some loop of the schedule takes at
// once.
std::set<int64_t> TilesAlong(const schedule::Schedule& schedule, int id) {
  std::set<int64_t> tiles;
  for (const auto [number, stage] : std::views::enumerate(schedule.program().stages)) {
    const schedule::Nest& nest = schedule.nest(static_cast<int>(number));
    std::vector<int64_t> steps(nest.loops.size());  // 0 for a loop along another axis.
    for (int variable = 0; stage.computed() && variable < stage.variable_count(); ++variable)
      steps[variable] = HasDimensionNumber(stage.axis(variable).extent, id) ? 1 : 0;
    for (const auto& [whole, outer, inner, factor] : nest.relations) {
      if (factor == 0 || steps[whole] == 0) continue;
      steps[inner] = steps[whole];
      tiles.insert(steps[outer] = ir::SaturatingProduct(steps[whole], factor));
    }
  }
  return tiles;
}

// Sizes of dimension `id`: its ends, and enough others that, with the `timed` ones, each tile has
// one that leaves it a single step and one that leaves it a step short.
std::vector<int64_t> EdgesOf(const schedule::Schedule& schedule, int id,
                             const std::vector<ir::Sizes>& timed) {
  const ir::Interval range = schedule.original().dimensions[id].range;
  std::set<int64_t> sizes = {range.min, range.max};
  // What suits a large tile suits those that divide it.
  for (const int64_t tile :
       TilesAlong(schedule, id) | std::views::take(kMostTiles) | std::views::reverse) {
    for (const int64_t step : {-1, 1}) {
      const auto suits = [&](int64_t size) { return ir::FloorMod(size - step, tile) == 0; };
      const int64_t first = range.min + ir::FloorMod(step - range.min, tile);
      if (first <= range.max && std::ranges::none_of(sizes, suits) &&
          std::ranges::none_of(timed, suits, [&](const ir::Sizes& each) { return each[id]; }))
        sizes.insert(first);
    }
  }
  return {std::from_range, sizes};
}

}  // namespace

std::vector<ir::Box> Partition(const ir::Program& program) {
  const ir::Box whole = ir::BoxOf(program);
  const auto ids = std::views::iota(0, static_cast<int>(whole.size()));
  const std::vector<int> finest(std::from_range, ids | std::views::transform([&](int id) {
                                                   return FinestLadder(program, id);
                                                 }));
  std::vector<int> ladders = finest;
  std::vector<std::vector<ir::Interval>> parts(whole.size());
  while (true) {
    int64_t count = 1;
    for (const int id : ids) count *= std::ssize(parts[id] = CutRange(whole[id], ladders[id]));
    if (count <= kMostBoxes) break;
    // The dimension with the most parts for each doubling gives way; that of a row, less readily.
    const auto density = [&](int id) {
      const double doublings = std::log2((whole[id].max + 1.0) / (whole[id].min + 1.0));
      return parts[id].size() == 1 ? 0
                                   : parts[id].size() / doublings / (finest[id] < kUsual ? 2 : 1);
    };
    ++ladders[std::ranges::max(ids, {}, density)];
  }
  std::vector<ir::Box> boxes = {{}};
  for (const std::vector<ir::Interval>& ranges : parts) {
    std::vector<ir::Box> longer;
    for (const auto& [box, range] : std::views::cartesian_product(boxes, ranges))
      longer.emplace_back(box).push_back(range);
    boxes = std::move(longer);
  }
  return boxes;
}

std::vector<ir::Sizes> TimedSizes(const ir::Box& box) {
  std::vector<ir::Sizes> all;
  for (const double place : {0.15, 0.5, 0.85}) {
    ir::Sizes sizes;
    for (const auto [min, max] : box) {
      const double low = std::max(min - 0.5, 0.5);
      const int64_t size = std::llround(low * std::pow((max + 0.5) / low, place));
      sizes.push_back(std::clamp(max - min > 3 ? size | 1 : size, min, max));
    }
    if (!std::ranges::contains(all, sizes)) all.push_back(std::move(sizes));
  }
  return all;
}

std::vector<ir::Sizes> CheckedSizes(const schedule::Schedule& schedule,
                                    const std::vector<ir::Sizes>& timed) {
  const ir::Box box = ir::BoxOf(schedule.original());
  std::vector<std::vector<int64_t>> edges;
  size_t count = 0;
  for (int id = 0; id < box.size(); ++id)
    count = std::max(count, edges.emplace_back(EdgesOf(schedule, id, timed)).size());
  // The dimensions go through their edges together, so that the sizes add up and do not multiply.
  std::vector<ir::Sizes> all;
  for (size_t step = 0; step < count; ++step) {
    ir::Sizes sizes;
    for (const std::vector<int64_t>& own : edges) sizes.push_back(own[step * own.size() / count]);
    if (!std::ranges::contains(timed, sizes)) all.push_back(std::move(sizes));
  }
  return all;
}

}  // namespace hone::search
