#include "server/boxes.h"

#include <algorithm>
#include <ranges>

namespace hone::server {

std::optional<ir::Sizes> SharedSizes(const ir::Box& a, const ir::Box& b) {
  ir::Sizes sizes;
  for (const auto [one, other] : std::views::zip(a, b))
    sizes.push_back(std::max(one.min, other.min));
  return ir::Holds(a, sizes) && ir::Holds(b, sizes) ? std::optional(sizes) : std::nullopt;
}

bool AreNeighbours(ir::Box a, const ir::Box& b) {
  for (ir::Interval& range : a) range = {range.min - 1, range.max + 1};
  return SharedSizes(a, b).has_value();
}

std::optional<ir::Sizes> MissedSizes(ir::Box whole, absl::Span<const ir::Box> boxes) {
  while (!boxes.empty() && !SharedSizes(whole, boxes[0])) boxes.remove_prefix(1);
  if (boxes.empty()) return SharedSizes(whole, whole);
  // The other boxes must hold what lies beyond each face of this one.
  for (const auto [range, held] : std::views::zip(whole, boxes[0])) {
    const ir::Interval all = range;
    for (const ir::Interval beyond :
         {ir::Interval{all.min, held.min - 1}, {held.max + 1, all.max}}) {
      if (beyond.min > beyond.max) continue;
      range = beyond;
      if (std::optional<ir::Sizes> missed = MissedSizes(whole, boxes.subspan(1))) return missed;
    }
    range = {std::max(all.min, held.min), std::min(all.max, held.max)};
  }
  return std::nullopt;
}

}  // namespace hone::server
