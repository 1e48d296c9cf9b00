#include "core/language/reach.h"

#include <cstdlib>

#include "core/ir/sizes.h"

namespace hone::language {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kFar = int64_t{1} << 48;

// Visits the reads that every step of one index is sure to make.
struct LimitSearch {
  void Offer(const Expr& extent, int site) {
    if (!best || Largest(extent) < Largest(best->extent)) best = {extent, site};
  }

  void Index(const Expr& checked, const Scope& scope) {
    const Expr& index = checked[0];
    const int64_t extent = Largest(checked[1]);
    if (index->size > kMaxProofSize || !Uses(index, variable)) return;

    // Wherever a strided walk starts, only so many of its steps fit.
    const int64_t stride = Stride(index, variable).value_or(0);
    if (stride != 0 && stride > -kFar && stride < kFar) {
      const int64_t start = scope.Bounds(Substitute(index, variable, 0)).min;
      const Expr room = checked[1] - (stride > 0 && start > 0 && start < extent ? start : 0);
      Offer(ir::Facts().Simplify(Max((room - 1) / std::abs(stride) + 1, 0)), checked->id);
    }

    const auto outside = [&](int64_t step) {
      const ir::Interval range = scope.Bounds(scope.Simplify(Substitute(index, variable, step)));
      return range.max < 0 || range.min >= extent;
    };
    int64_t inside = 0;
    int64_t first = best ? Largest(best->extent) - 1 : kFar;
    if (first == 0 || !outside(first)) return;
    while (first - inside > 1) {
      const int64_t middle = (inside + first) / 2;
      (outside(middle) ? first : inside) = middle;
    }
    Offer(first, checked->id);
  }

  // The term of `reduction`, if the axes from `axis` on are never empty.
  void Term(const Expr& reduction, size_t axis, Scope scope) {
    const auto& bindings = notes.reduction(reduction).bindings;
    for (; axis < bindings.size(); ++axis) {
      const Expr& extent = reduction->args[axis];
      Walk(extent, scope);
      if (scope.Bounds(extent).min <= 0) return;
      scope.Bind(bindings[axis], extent);
    }
    Walk(reduction->args.back(), scope);
  }

  void Walk(const Expr& draft, const Scope& scope) {
    if (IsReduction(draft)) return Term(draft, 0, scope);
    if (draft->op == Op::kChecked) Index(draft, scope);
    for (const Expr& arg : draft->args) {
      Walk(arg, scope);
      if (draft->op == Op::kSelect || draft->op == Op::kAnd || draft->op == Op::kOr) return;
    }
  }

  int variable;
  const DraftNotes& notes;
  std::optional<Limit> best;
};

}  // namespace

bool IsSafe(const Expr& draft, const Scope& scope, const DraftNotes& notes) {
  if (IsReduction(draft)) {
    Scope inner = scope;
    const auto& bindings = notes.reduction(draft).bindings;
    for (int axis = 0; axis < bindings.size(); ++axis) {
      if (DependsOnData(draft[axis])) return false;
      inner.Bind(bindings[axis], inner.Simplify(draft[axis]));
    }
    return IsSafe(draft->args.back(), inner, notes);
  }
  bool safe = draft->op != Op::kChecked || scope.IsInside(scope.Simplify(draft[0]), draft[1]);
  scope.MapArgs(draft, [&](const Expr& arg, const Scope& inner) {
    safe = safe && IsSafe(arg, inner, notes);
    return arg;
  });
  return safe;
}

std::optional<Limit> FindLimit(const Expr& reduction, int axis, const Scope& scope,
                               const DraftNotes& notes) {
  const Syntax* binding = notes.reduction(reduction).bindings[axis];
  Scope inner = scope;
  inner.Bind(binding, kFar + 1);
  LimitSearch search{binding->variable, notes};
  search.Term(reduction, axis + 1, inner);
  return search.best;
}

}  // namespace hone::language
