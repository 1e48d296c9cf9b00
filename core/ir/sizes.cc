#include "core/ir/sizes.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/ir/arithmetic.h"

namespace hone::ir {
namespace {

Expr Restricted(const Expr& expr, const Box& box) {
  if (!HasDimension(expr)) return expr;
  if (expr->op == Op::kDimension) return Open(expr->id, box[expr->id].min, box[expr->id].max);
  Expr changed = MapArgs(expr, [&](const Expr& arg) { return Restricted(arg, box); });
  if (changed->type != Type::kI64 || HasRead(changed)) return changed;
  return IsSize(changed) && !HasDimension(changed) ? Evaluate(changed, {})
                                                   : Facts().Simplify(changed);
}

// The one dimension in `extent` that is not `found`, if it has a term to itself and is in no other.
std::optional<Source> SourceIn(const Expr& extent, const std::set<int>& found) {
  const auto is_new = [&](const Expr& node) {
    return node->op == Op::kDimension && !found.contains(node->id);
  };
  Linear rest(extent);
  const auto* term = std::ranges::find_if(rest.terms, is_new, &Linear::Term::atom);
  if (term == rest.terms.end()) return std::nullopt;
  Source source{.dimension = term->atom->id, .scale = term->coefficient};
  rest.terms.erase(term);
  source.rest = rest.ToExpr();
  return Contains(source.rest, is_new) ? std::nullopt : std::optional(source);
}

}  // namespace

Box BoxOf(const Program& program) {
  return {std::from_range, program.dimensions | std::views::transform(&Dimension::range)};
}

bool Holds(const Box& box, absl::Span<const int64_t> sizes) {
  return std::ranges::equal(box, sizes, [](Interval range, int64_t size) {
    return size >= range.min && size <= range.max;
  });
}

std::string RangeText(Interval range) {
  return range.min == range.max ? absl::StrCat(range.min)
                                : absl::StrCat(range.min, "..", range.max);
}

int64_t Evaluate(const Expr& size, absl::Span<const int64_t> sizes) {
  if (size->op == Op::kConstant) return size->bits;
  if (size->op == Op::kDimension) return sizes[size->id];
  return Apply(size->op, Type::kI64, Evaluate(size[0], sizes), Evaluate(size->args.back(), sizes));
}

bool IsPositiveSize(const Expr& expr) { return IsSize(expr) && Facts().Bounds(expr).min > 0; }

int64_t Largest(const Expr& size) { return Facts().Bounds(size).max; }

Expr PiecesOf(const Expr& size, int64_t piece) {
  return Facts().Simplify((size + (piece - 1)) / piece);
}

Program Restrict(Program program, const Box& box) {
  if (program.dimensions.empty()) return program;
  for (Stage& stage : program.stages) {
    for (Axis& axis : stage.axes) axis.extent = Restricted(axis.extent, box);
    ChangeEachExpr(stage, [&](const Expr& expr) { return Restricted(expr, box); });
  }
  for (auto [dimension, range] : std::views::zip(program.dimensions, box)) dimension.range = range;
  if (std::ranges::all_of(box, [](Interval range) { return range.min == range.max; }))
    program.dimensions.clear();
  return program;
}

Program Bind(Program program, absl::Span<const int64_t> sizes) {
  const auto alone = [](int64_t size) { return Interval{size, size}; };
  return Restrict(std::move(program), {std::from_range, sizes | std::views::transform(alone)});
}

std::vector<Expr> Extents(const Stage& stage) {
  return {std::from_range, stage.axes | std::views::transform(&Axis::extent)};
}

bool IsOpen(const Stage& stage) {
  bool open = std::ranges::any_of(stage.axes, HasDimension, &Axis::extent);
  ForEachExpr(stage, [&](const Expr& expr) { open |= HasDimension(expr); });
  return open;
}

std::vector<Source> FindSources(absl::Span<const std::vector<Expr>> shapes) {
  std::vector<Source> sources;
  std::set<int> found;
  const auto sweep = [&](bool only_bare) {
    const size_t before = sources.size();
    for (const auto [tensor, shape] : std::views::enumerate(shapes)) {
      for (const auto [axis, extent] : std::views::enumerate(shape)) {
        std::optional<Source> source = SourceIn(extent, found);
        if (!source || (only_bare && extent->op != Op::kDimension)) continue;
        source->tensor = static_cast<int>(tensor);
        source->axis = static_cast<int>(axis);
        found.insert(source->dimension);
        sources.push_back(*std::move(source));
      }
    }
    return sources.size() > before;
  };
  sweep(/*only_bare=*/true);
  while (sweep(/*only_bare=*/false)) {
  }
  return sources;
}

std::vector<int> Unreadable(const Program& program) {
  std::vector<std::vector<Expr>> shapes;
  shapes.reserve(program.parameters.size());
  for (const int id : program.parameters) shapes.push_back(Extents(program.stages[id]));
  const std::vector<Source> sources = FindSources(shapes);
  std::vector<int> unreadable;
  for (int id = 0; id < program.dimensions.size(); ++id) {
    const Interval range = program.dimensions[id].range;
    if (range.min < range.max && !std::ranges::contains(sources, id, &Source::dimension))
      unreadable.push_back(id);
  }
  return unreadable;
}

}  // namespace hone::ir
