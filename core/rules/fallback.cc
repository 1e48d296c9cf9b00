#include <algorithm>

#include "core/rules/family.h"

namespace hone::rules {

Family Fallback(const Group& group, const target::Target& target) {
  const Pattern& pattern = group.main;
  std::vector<int> axes = LongAxes(pattern);
  // An axis that chooses how long the reduction is must stay outside it.
  std::erase_if(axes, [&](int axis) { return (pattern.bounding & Bit(axis)) != 0; });
  const auto is_contiguous = [&](int variable) {
    return std::ranges::any_of(pattern.reads, [&](const Access& read) {
      return std::abs(read.motions[variable].stride.value_or(0)) == 1;
    });
  };

  Family family;
  for (int column : axes) {
    if (column != axes[0] && !is_contiguous(column) && pattern.extents[axes[0]] >= 8) continue;
    const int merged = column == axes[0] && !pattern.reduces() ? Mergeable(group, column) : 0;
    if (merged > 0) family.forms.push_back({.column = column, .merged = merged});
    const size_t before = family.forms.size();
    for (int row : axes) {
      if (row != column && (family.forms.size() == before || is_contiguous(row)))
        family.forms.push_back({.row = row, .column = column});
    }
    if (family.forms.size() == before) family.forms.push_back({.column = column});
  }
  for (int variable = pattern.rank; variable < pattern.extents.size(); ++variable) {
    const bool wanted = is_contiguous(variable) || variable + 1 == pattern.extents.size();
    if (wanted && pattern.extents[variable] > 1 && (pattern.bounding & Bit(variable)) == 0) {
      family.forms.push_back({.row = axes.empty() ? -1 : axes[0], .along = variable});
    }
  }
  if (family.forms.empty()) family.forms.emplace_back();

  const auto offered = [&](int Form::* part, std::vector<int64_t> values) {
    return std::ranges::any_of(family.forms, [&](const Form& form) { return form.*part >= 0; })
               ? std::move(values)
               : std::vector<int64_t>{1};
  };
  family.knobs = {
      {"rows", &Tiling::rows, offered(&Form::row, {1, 2, 4, 8, 16})},
      {"columns", &Tiling::columns, offered(&Form::column, {1, 2, 4, 8})},
      {"width", &Tiling::width, offered(&Form::along, {1, 2, 4, 8})},
  };
  // Stores that go past the caches are slower unless the output is far too large for them.
  if (!pattern.reduces() &&
      pattern.write.elements / 2 >
          std::max(target.l3_bytes, target.l2_bytes * target.cores) / pattern.write.bytes)
    family.knobs.push_back({"stream", &Tiling::stream, {0, 1}});
  AddLoopKnobs(pattern, family);
  return family;
}

}  // namespace hone::rules
