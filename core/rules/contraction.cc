#include <algorithm>
#include <functional>

#include "core/rules/family.h"

namespace hone::rules {
namespace {

constexpr int64_t kMinTerms = 2;
constexpr int64_t kMinDepthBlock = 48;
constexpr int64_t kMaxDepthBlocks = 256;

bool Moves(const Access& access, int variable) { return access.motions[variable].stride != 0; }

bool MovesWithReduction(const Pattern& pattern, const Access& access) {
  return std::any_of(access.motions.begin() + pattern.rank, access.motions.end(),
                     [](const Motion& motion) { return motion.stride != 0; });
}

// Whether some operand of the reduction serves several steps of `axis`.
bool IsReusedAlong(const Pattern& pattern, int axis) {
  return std::ranges::any_of(pattern.reads, [&](const Access& read) {
    return MovesWithReduction(pattern, read) && read.motions[axis].StillWithin(2);
  });
}

// The nearest axis outside `inner` that moves no operand but those that `inner` moves.
int Companion(const Pattern& pattern, int inner, int other) {
  for (int axis : LongAxes(pattern)) {
    const auto follows = [&](const Access& read) {
      return !Moves(read, axis) || Moves(read, inner);
    };
    if (axis < inner && axis != other && IsReusedAlong(pattern, axis) &&
        std::ranges::all_of(pattern.reads, follows))
      return axis;
  }
  return -1;
}

// The reduction's innermost long variable, if every operand is contiguous along it.
int ContiguousReduction(const Pattern& pattern, int lanes) {
  int variable = static_cast<int>(pattern.extents.size()) - 1;
  while (pattern.extents[variable] == 1) --variable;
  const auto contiguous = [&](const Access& read) {
    return read.motions[variable].stride == 1 || read.motions[variable].StillWithin(lanes);
  };
  return pattern.extents[variable] >= lanes && std::ranges::all_of(pattern.reads, contiguous)
             ? variable
             : -1;
}

}  // namespace

std::optional<Family> Contraction(const Group& group, const target::Target& target) {
  const Pattern& pattern = group.main;
  const std::vector<int> axes = LongAxes(pattern);
  if (pattern.terms < kMinTerms || pattern.varying != 0 ||
      std::ranges::none_of(axes, [&](int axis) { return IsReusedAlong(pattern, axis); }))
    return std::nullopt;

  Family family{.fixed = {.packs = 1}};
  const int along = ContiguousReduction(pattern, target.vector_bytes / pattern.widest);
  for (int column : axes) {
    for (int row : axes) {
      if (row == column && axes.size() > 1) continue;
      Form form{.row = row == column ? -1 : row, .column = column};
      form.outer_column = Companion(pattern, column, form.row);
      if (form.row >= 0) form.outer_row = Companion(pattern, row, column);
      if (form.outer_row == form.outer_column) form.outer_column = -1;
      family.forms.push_back(form);
      // Where a row of an image leaves vectors part empty, let them run on into the next.
      if (const int merged = std::min(Mergeable(group, column), column - 1 - form.row);
          merged > 0 && form.outer_column >= column - merged) {
        family.forms.push_back({.row = form.row, .column = column, .merged = merged});
      }
      form.along = along;
      if (along >= 0 && row <= column) family.forms.push_back(form);
    }
  }

  const int64_t longest_axis =
      *std::max_element(pattern.extents.begin(), pattern.extents.begin() + pattern.rank);
  const int64_t depth =
      *std::max_element(pattern.extents.begin() + pattern.rank, pattern.extents.end());
  const int64_t depth_blocks = std::min({pattern.terms / kMinDepthBlock, depth, kMaxDepthBlocks});
  family.knobs = {
      {"rows", &Tiling::rows, UpTo(axes.size() > 1 ? std::min<int64_t>(longest_axis, 14) : 1)},
      {"columns", &Tiling::columns, UpTo(std::min<int64_t>(longest_axis, 8))},
      {"width", &Tiling::width,
       along >= 0 ? std::vector<int64_t>{1, 2, 4} : std::vector<int64_t>{1}},
      {"depth_blocks", &Tiling::depth_blocks, Ladder(depth_blocks)},
      {"prefetch", &Tiling::prefetch,
       depth >= 64 ? std::vector<int64_t>{0, 8, 32} : std::vector<int64_t>{0}},
  };
  if (!std::ranges::all_of(pattern.reads,
                           [](const Access& read) { return read.constant || read.guarded; })) {
    family.knobs.push_back(
        {"pack_columns", &Tiling::pack_columns, {kInPlace, kForEachPanel, kForEachBlock, kWhole}});
    family.knobs.push_back(
        {"pack_rows", &Tiling::pack_rows, {kInPlace, kForEachPanel, kForEachBlock, kWhole}});
  } else if (std::ranges::any_of(pattern.reads, &Access::padded)) {
    family.knobs.push_back({"pack_columns", &Tiling::pack_columns, {kInPlace, kForEachBlock}});
  }
  family.fixed.tensorize = pattern.factors.has_value();
  AddLoopKnobs(pattern, family);
  return family;
}

void KeepToOneLayout(const Pattern& pattern, const target::Target& target, Family& family) {
  const auto runs_along_weights = [&](const Form& form) {
    return form.along < 0 && std::ranges::any_of(
                                 pattern.reads,
                                 [&](const Access& read) {
                                   return read.constant && MovesWithReduction(pattern, read) &&
                                          Moves(read, form.column);
                                 });
  };
  if (std::ranges::none_of(family.forms, runs_along_weights)) return;
  std::erase_if(family.forms, std::not_fn(runs_along_weights));
  std::erase_if(family.knobs, [](const Knob& knob) { return knob.field == &Tiling::columns; });
  family.fixed.columns = SharedColumns(target);
}

}  // namespace hone::rules
