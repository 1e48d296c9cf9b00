#include "core/ir/arena.h"

#include <algorithm>

namespace hone::ir {

int64_t Arena::Take(int64_t bytes, int now, int last_use) {
  for (; !live_.empty() && live_.begin()->first < now; live_.erase(live_.begin()))
    Free(live_.begin()->second);
  const auto gap =
      std::ranges::find_if(gaps_, [&](const auto& one) { return one.second - one.first >= bytes; });
  const auto [begin, end] = *gap;
  gaps_.erase(gap);
  if (begin + bytes < end) gaps_[begin + bytes] = end;
  live_.emplace(last_use, Range{begin, begin + bytes});
  size_ = std::max(size_, begin + bytes);
  return begin;
}

void Arena::Free(Range range) {
  if (const auto after = gaps_.extract(range.end)) range.end = after.mapped();
  const auto next = gaps_.lower_bound(range.begin);
  if (next != gaps_.begin() && std::prev(next)->second == range.begin)
    range.begin = std::prev(next)->first;
  gaps_[range.begin] = range.end;
}

}  // namespace hone::ir
