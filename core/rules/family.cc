#include "core/rules/family.h"

#include <algorithm>
#include <numeric>

namespace hone::rules {
namespace {

constexpr size_t kMaxAxesTried = 5;
constexpr int64_t kMaxBlocks = 1024;
constexpr int64_t kMaxUnroll = 32;

// A window is unrolled a whole loop at a time, and a long loop by a power of two.
std::vector<int64_t> UnrollFactors(const Pattern& pattern) {
  std::vector<int64_t> factors = {1};
  for (int variable = static_cast<int>(pattern.extents.size()) - 1; variable >= pattern.rank;
       --variable) {
    const int64_t extent = pattern.extents[variable];
    if ((pattern.varying & Bit(variable)) != 0) break;
    if (extent == 1) continue;
    if (extent > 8 && factors.size() == 1) {
      // An index such as k / 32 becomes a constant once its whole period is unrolled.
      int64_t most = 4;
      for (const Access& read : pattern.reads) most = std::max(most, read.motions[variable].period);
      for (int64_t factor = 2; factor <= std::min(most, kMaxUnroll) && factor < extent; factor *= 2)
        factors.push_back(factor);
      if (extent <= 16) factors.push_back(extent);
      // Weights that share a byte are taken apart fastest a whole lane at a time.
      for (const Access& read : pattern.reads) {
        const int64_t least = std::min(read.motions[variable].period * kLaneBytes, factors.back());
        if (read.bytes == 1 && read.motions[variable].period > 1)
          std::erase_if(factors, [&](int64_t factor) { return factor < least; });
      }
      break;
    }
    if (extent > kMaxUnroll / factors.back()) break;
    factors.push_back(factors.back() * extent);
  }
  return factors;
}

}  // namespace

std::vector<int64_t> Ladder(int64_t limit) {
  std::vector<int64_t> values = {1};
  while (values.back() < limit)
    values.push_back(values.size() < 3 ? values.back() + 1 : 2 * values[values.size() - 2]);
  return values;
}

std::vector<int64_t> UpTo(int64_t most) {
  std::vector<int64_t> values(most);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

std::vector<int> LongAxes(const Pattern& pattern) {
  std::vector<int> axes;
  for (int axis = pattern.rank - 1; axis >= 0 && axes.size() < kMaxAxesTried; --axis) {
    if (pattern.extents[axis] > 1) axes.push_back(axis);
  }
  return axes;
}

int Mergeable(const Group& group, int column) {
  const auto carries_on = [](const Pattern& pattern, int outer, int inner, int64_t run) {
    const auto runs_on = [&](const Access& access) {
      const std::optional<int64_t> step = access.motions[inner].stride;
      return !access.guarded && (step == 0 || step == 1) &&
             access.motions[outer].stride == *step * run;
    };
    return pattern.extents[outer] == 1 ||
           (runs_on(pattern.write) && std::ranges::all_of(pattern.reads, runs_on));
  };
  const std::vector<int>& last = group.last_axes;
  int64_t run = group.main.extents[column];
  int axis = column - 1;
  while (axis >= 0 && (group.main.open & Bit(axis + 1)) == 0 && last[axis] >= 0 &&
         last[axis] + 1 == last[axis + 1] && carries_on(group.main, axis, column, run) &&
         carries_on(group.last(), last[axis], last[column], run))
    run *= group.main.extents[axis--];
  return column - 1 - axis;
}

void AddLoopKnobs(const Pattern& pattern, Family& family) {
  int64_t rows = 1;
  int64_t columns = 1;
  for (const Form& form : family.forms) {
    const auto extent = [&](int axis) { return axis < 0 ? 1 : pattern.extents[axis]; };
    rows = std::max({rows, extent(form.row), extent(form.outer_row)});
    int64_t merged = extent(form.column);
    for (int n = 1; n <= form.merged; ++n) merged *= extent(form.column - n);
    columns = std::max({columns, form.along >= 0 ? merged : merged / 8, extent(form.outer_column)});
  }
  family.knobs.push_back({"row_blocks", &Tiling::row_blocks, Ladder(std::min(rows, kMaxBlocks))});
  family.knobs.push_back(
      {"column_blocks", &Tiling::column_blocks, Ladder(std::min(columns, kMaxBlocks))});
  if (rows > 1 && columns > 1) family.knobs.push_back({"rows_outer", &Tiling::rows_outer, {0, 1}});
  family.knobs.push_back({"unroll", &Tiling::unroll, UnrollFactors(pattern)});
  if (std::ranges::any_of(pattern.reads, &Access::padded))
    family.knobs.push_back({"pad", &Tiling::pad, {kInPlace, kForEachBlock, kWhole}});
  family.knobs.push_back({"parallel", &Tiling::parallel, {0, 1}});
}

}  // namespace hone::rules
