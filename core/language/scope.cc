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
  const Expr ceiling = Ceiling(extent);
  const Expr box = ir::Facts().Simplify(Max(ceiling, 1));
  entries_.push_back({binding, extent, box});
  facts_.Bind(binding->variable, extent->size <= kMaxProofSize ? extent : box);
  if (HasDimension(ceiling)) facts_.Assume(Less(ir::Variable(binding->variable), ceiling));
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

bool Scope::IsInside(const Expr& index, const Expr& extent) const {
  if (const auto fixed = AsInteger(extent)) return Bounds(index).within(0, *fixed - 1);
  return Bounds(index).min >= 0 &&
         (facts_.Proves(Less(index, extent)) || facts_.Proves(Less(Ceiling(index), extent)));
}

Expr Scope::Ceiling(const Expr& index) const {
  const ir::Interval range = Bounds(index);
  if (index->size > kMaxProofSize) return range.max;
  if (IsSize(index) && range.modest()) return HasDimension(index) ? index : range.max;
  const ir::Linear sum(index);
  Expr ceiling = sum.constant;
  for (const auto& [atom, coefficient] : sum.terms) {
    if (atom != index && !Bounds(atom * coefficient).modest()) return range.max;
    const Expr end = IsSize(atom) ? atom : coefficient > 0 ? AtomCeiling(atom) : Bounds(atom).min;
    ceiling = ceiling + end * coefficient;
  }
  ceiling = ir::Facts().Simplify(ceiling);
  const bool serves = HasDimension(ceiling) && ceiling->size <= kMaxProofSize &&
                      ir::Facts().Bounds(ceiling).modest() &&
                      ir::Facts().Bounds(ceiling).max <= range.max;
  return serves ? ceiling : range.max;
}

Expr Scope::AtomCeiling(const Expr& atom) const {
  if (atom->op == Op::kChecked) return atom[1] - 1;
  if (atom->op == Op::kMin || atom->op == Op::kMax)
    return Make(atom->op, {Ceiling(atom[0]), Ceiling(atom[1])});
  if (atom->op == Op::kDiv && AsInteger(atom[1]) > 0) return Ceiling(atom[0]) / atom[1];
  if (atom->op == Op::kMul && IsSize(atom[1]) && ir::Facts().Bounds(atom[1]).min >= 0)
    return Ceiling(atom[0]) * atom[1];
  const auto binds = [&](const Entry& entry) {
    return entry.binding != nullptr && ir::Variable(entry.binding->variable) == atom;
  };
  const auto found = std::ranges::find_last_if(entries_, binds);
  return found.empty() ? Bounds(atom).max : found.front().box - 1;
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
