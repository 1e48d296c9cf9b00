#include "core/language/scope.h"

#include <algorithm>

#include "core/language/literal.h"

namespace hone::language {

using ir::Expr;
using ir::Op;

bool DependsOnData(const Expr& expr) {
  return Contains(expr, [](const Expr& node) { return node->op == Op::kRead; });
}

void Scope::Bind(const Syntax* binding, const Expr& extent) {
  entries_.push_back({binding, extent, std::max<int64_t>(Bounds(extent).max, 1)});
  facts_.Bind(binding->variable, extent->size <= kMaxProofSize ? extent : entries_.back().box);
}

void Scope::Assume(const Expr& guard) {
  entries_.push_back({nullptr, guard});
  if (guard->size <= kMaxProofSize) facts_.Assume(guard);
}

Expr Scope::Simplify(const Expr& expr) const {
  if (expr->size <= kMaxProofSize) return facts_.Simplify(expr);
  return ir::MapArgs(expr, [&](const Expr& arg) { return Simplify(arg); });
}

ir::Interval Scope::Bounds(const Expr& index) const {
  return index->size <= kMaxProofSize ? facts_.Bounds(index) : ir::Interval();
}

Expr Scope::MapArgs(const Expr& expr,
                    absl::FunctionRef<Expr(const Expr&, const Scope&)> change) const {
  if (expr->op != Op::kSelect && expr->op != Op::kAnd && expr->op != Op::kOr)
    return ir::MapArgs(expr, [&](const Expr& arg) { return change(arg, *this); });

  std::vector<Expr> args = expr->args;
  args[0] = change(args[0], *this);
  if (args[0]->size <= kMaxProofSize) args[0] = facts_.Simplify(args[0]);
  if (AsInteger(args[0])) return change(Fold(Make(expr->op, args)), *this);
  for (size_t n = 1; n < args.size(); ++n) {
    Scope guarded = *this;
    guarded.Assume(n == 2 || expr->op == Op::kOr ? Not(args[0]) : args[0]);
    args[n] = change(args[n], guarded);
  }
  return Make(expr->op, std::move(args));
}

}  // namespace hone::language
