#include "core/search/sizes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

namespace hone::search {
namespace {

constexpr int64_t kMostBoxes = 12;
constexpr size_t kMostTiles = 3;  // For each dimension.

// Cuts `range` after 1, and after each power of `ratio`.
std::vector<ir::Interval> CutRange(ir::Interval range, int64_t ratio) {
  std::vector<ir::Interval> parts;
  for (int64_t end = 1; range.min <= range.max; end = ir::SaturatingProduct(end, ratio)) {
    if (end < range.min) continue;
    parts.push_back({range.min, std::min(end, range.max)});
    range.min = parts.back().max + 1;
  }
  // A sliver at the top is not worth a schedule.
  if (parts.size() > 1 && parts.back().max < parts.back().min * 5 / 4 && parts.back().min > 2) {
    parts.pop_back();
    parts.back().max = range.max;
  }
  return parts;
}

// The numbers of steps along an axis with dimension `id` that some loop of the schedule takes at
// once.
void AddTiles(const schedule::Schedule& schedule, int id, std::set<int64_t>& tiles) {
  const auto is_it = [&](const ir::Expr& node) {
    return node->op == ir::Op::kDimension && node->id == id;
  };
  for (const auto [number, stage] : std::views::enumerate(schedule.program().stages)) {
    const schedule::Nest& nest = schedule.nest(static_cast<int>(number));
    std::vector<int64_t> steps(nest.loops.size());  // 0 for a loop along another axis.
    for (int variable = 0; stage.computed() && variable < stage.variable_count(); ++variable)
      steps[variable] = ir::Contains(stage.axis(variable).extent, is_it) ? 1 : 0;
    for (const auto& [whole, outer, inner, factor] : nest.relations) {
      if (factor == 0 || steps[whole] == 0) continue;
      steps[inner] = steps[whole];
      tiles.insert(steps[outer] = ir::SaturatingProduct(steps[whole], factor));
    }
  }
}

// Sizes of dimension `id`: its ends, and those around the first multiple of each tile.
std::vector<int64_t> EdgesOf(absl::Span<const schedule::Schedule* const> schedules, int id) {
  const ir::Interval range = schedules[0]->original().dimensions[id].range;
  std::set<int64_t> tiles;
  for (const schedule::Schedule* schedule : schedules) AddTiles(*schedule, id, tiles);
  std::set<int64_t> sizes = {range.min, range.max};
  for (const int64_t tile : tiles | std::views::take(kMostTiles * schedules.size())) {
    if (tile == 1 || tile > range.max) continue;
    const int64_t whole = ir::RoundUp(std::max<int64_t>(range.min, 1), tile);
    for (const int64_t size : {whole - 1, whole + 1})
      sizes.insert(std::clamp(size, range.min, range.max));
  }
  return {std::from_range, sizes};
}

}  // namespace

std::vector<ir::Box> Partition(const ir::Program& program) {
  const ir::Box whole = ir::BoxOf(program);
  std::vector<int64_t> ratios(whole.size(), 4);
  std::vector<std::vector<ir::Interval>> parts(whole.size());
  while (true) {
    int64_t count = 1;
    for (size_t n = 0; n < whole.size(); ++n) {
      parts[n] = ratios[n] == 0 ? std::vector{whole[n]} : CutRange(whole[n], ratios[n]);
      count *= std::ssize(parts[n]);
    }
    if (count <= kMostBoxes) break;
    // The dimension with the fewest sizes gives way first.
    const auto width = [&](size_t n) {
      return parts[n].size() == 1 ? HUGE_VAL : (whole[n].max + 1.0) / (whole[n].min + 1.0);
    };
    const size_t n = std::ranges::min(std::views::iota(0UZ, whole.size()), {}, width);
    ratios[n] = parts[n].size() == 2 ? 0 : ir::SaturatingProduct(ratios[n], 4);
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

std::vector<ir::Sizes> CheckedSizes(absl::Span<const schedule::Schedule* const> schedules) {
  const ir::Box box = ir::BoxOf(schedules[0]->original());
  std::vector<std::vector<int64_t>> edges;
  size_t count = 0;
  for (int id = 0; id < box.size(); ++id)
    count = std::max(count, edges.emplace_back(EdgesOf(schedules, id)).size());
  // The dimensions go through their edges together, so that the sizes add up and do not multiply.
  const std::vector<ir::Sizes> timed = TimedSizes(box);
  std::vector<ir::Sizes> all;
  for (size_t step = 0; step < count; ++step) {
    ir::Sizes sizes;
    for (const std::vector<int64_t>& own : edges) sizes.push_back(own[step * own.size() / count]);
    if (!std::ranges::contains(timed, sizes)) all.push_back(std::move(sizes));
  }
  return all;
}

}  // namespace hone::search
