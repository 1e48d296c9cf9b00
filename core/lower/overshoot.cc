#include "core/lower/overshoot.h"

#include <algorithm>

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;

bool DividesByConstant(const Expr& atom) {
  return (atom->op == Op::kDiv || atom->op == Op::kMod) && ir::AsInteger(atom[1]) > 0;
}

// At most `sum`, and free of the atoms that `moves`.
std::optional<Expr> LeastOf(const Expr& sum, absl::FunctionRef<bool(const Expr&)> moves) {
  ir::Linear least(sum);
  for (const auto& [atom, coefficient] : ir::Linear(sum).terms) {
    if (!ir::Contains(atom, moves)) continue;
    if (coefficient < 0 || (atom->op != Op::kVariable && !DividesByConstant(atom)))
      return std::nullopt;
    least.Add(atom, -coefficient);
    if (atom->op != Op::kDiv) continue;
    const std::optional<Expr> dividend = LeastOf(atom[0], moves);
    if (!dividend) return std::nullopt;
    least.Add(*dividend / atom[1], coefficient);
  }
  return least.ToExpr();
}

std::optional<Expr> MostOf(const Expr& slack, absl::FunctionRef<bool(const Expr&)> moves) {
  return LeastOf(Expr(0) - slack, moves).transform([](const Expr& least) {
    return ir::Linear(Expr(0) - least).ToExpr();
  });
}

}  // namespace

std::optional<Expr> SlackOnEntry(const Expr& slack, absl::Span<const PlannedLoop> inner) {
  return MostOf(slack, [&](const Expr& node) {
    return node->op == Op::kVariable &&
           std::ranges::contains(inner, node->id, &PlannedLoop::variable);
  });
}

std::optional<Expr> BusyIterations(const Expr& slack, int variable) {
  const auto uses = [&](const Expr& expr) { return ir::Uses(expr, variable); };
  const std::optional<Expr> most =
      MostOf(slack, [&](const Expr& node) { return node->op == Op::kMod && uses(node); });
  if (!most) return std::nullopt;
  const ir::Linear sum(*most);
  if (std::ranges::count_if(sum.terms, uses, &ir::Linear::Term::atom) != 1) return std::nullopt;
  const auto& [atom, coefficient] = *std::ranges::find_if(sum.terms, uses, &ir::Linear::Term::atom);
  if (coefficient > 0) return std::nullopt;
  const Expr last = ir::Linear(*most - atom * coefficient).ToExpr() / -coefficient;
  if (atom->op == Op::kVariable) return last + 1;
  if (atom->op != Op::kDiv || !DividesByConstant(atom)) return std::nullopt;
  return BusyIterations(last * atom[1] + (atom[1]->bits - 1) - atom[0], variable);
}

}  // namespace hone::lower
