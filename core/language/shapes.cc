#include "core/language/shapes.h"

#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ir/printer.h"
#include "core/ir/sizes.h"
#include "core/language/scope.h"
#include "core/language/source.h"

namespace hone::language {
namespace {

using ir::Expr;

std::vector<int> DimensionsIn(const Expr& extent) {
  std::vector<int> ids;
  Visit(extent, [&](const Expr& node) {
    if (node->op == ir::Op::kDimension && !std::ranges::contains(ids, node->id))
      ids.push_back(node->id);
  });
  std::ranges::sort(ids);
  return ids;
}

// Why `extent` is not positive, in words that follow "the extent", from the ends of the ranges.
std::string WhyNotPositive(const Expr& extent, absl::Span<const ir::Dimension> dimensions) {
  const std::vector<int> ids = DimensionsIn(extent);
  ir::Sizes sizes(dimensions.size());
  for (int corner = 0; corner < 1 << ids.size(); ++corner) {
    std::string place;
    for (const auto [n, id] : std::views::enumerate(ids)) {
      const auto& [name, range] = dimensions[id];
      sizes[id] = (corner >> n & 1) != 0 ? range.max : range.min;
      absl::StrAppend(&place, n == 0 ? " when " : ", ", name, " = ", sizes[id]);
    }
    if (const int64_t value = Evaluate(extent, sizes); value <= 0)
      return absl::StrCat("is ", value == 0 ? "zero" : absl::StrCat(value), place,
                          ", but it must be positive");
  }
  return "cannot be proved positive at every size; if it is, write max(..., 1)";
}

}  // namespace

Expr OwnExtent(const Syntax& syntax, std::string_view tensor, const Expr& extent,
               absl::Span<const ir::Dimension> dimensions) {
  if (!IsSize(extent))
    Fail(syntax.text,
         "the extent `%s` of %s has an open dimension, so it may use only + - * / %% min and max",
         Excerpt(syntax.text), tensor);
  Expr simple = Scope().Simplify(extent);
  if (IsPositiveSize(simple)) return simple;
  Fail(syntax.text, "the extent `%s` of %s %s", Excerpt(syntax.text), tensor,
       WhyNotPositive(simple, dimensions));
}

void CheckGivenShape(const Parameter& input, absl::Span<const Expr> extents,
                     const std::vector<int64_t>& given, const Kernel& kernel) {
  const std::vector<ir::Dimension>& dimensions = kernel.program.dimensions;
  for (const auto [extent, size] : std::views::zip(extents, given)) {
    ir::Facts facts;
    std::vector<std::string> known;
    for (const int id : DimensionsIn(extent)) {
      const auto& [name, range] = dimensions[id];
      const auto found = kernel.sizes.find(name);
      if (found == kernel.sizes.end()) {
        known.push_back(absl::StrCat(name, " is in ", RangeText(range)));
        continue;
      }
      facts.Assume(Equal(ir::Open(id, range.min, range.max), found->second));
      known.push_back(absl::StrCat("the inputs give ", name, " = ", found->second,
                                   " (its range is ", RangeText(range), ")"));
    }
    const ir::Interval possible = facts.Bounds(facts.Simplify(extent));
    if (size >= possible.min && size <= possible.max) continue;
    Fail(input.name, "the input %s has the wrong shape: it is %s, but the kernel takes %s[%s]%s%s",
         input.name, Print(input.type, given), Name(input.type), PrintShape(extents, dimensions),
         known.empty() ? "" : ", and ", absl::StrJoin(known, ", and "));
  }
}

}  // namespace hone::language
