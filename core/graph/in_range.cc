#include "core/graph/in_range.h"

#include <algorithm>

#include "core/ir/sizes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;

bool IsWithin(const Expr& index, const Expr& extent, const ir::Facts& facts) {
  if (facts.Bounds(index).within(0, facts.Bounds(extent).min - 1)) return true;
  return facts.Proves(index->op == Op::kChecked
                          ? ir::LessEqual(index[1], extent)
                          : ir::And(ir::LessEqual(0, index), ir::Less(index, extent)));
}

bool ReadsStayInRange(const ir::Program& program, const Expr& expr, const ir::Facts& facts,
                      bool padded = false) {
  const bool guards = expr->op == Op::kSelect || expr->op == Op::kAnd || expr->op == Op::kOr;
  for (int n = 0; n < expr->args.size(); ++n) {
    if (expr->op == Op::kRead && !padded &&
        !IsWithin(expr[n], program.stages[expr->id].axes[n].extent, facts))
      return false;
    ir::Facts inner = facts;
    if (guards && n > 0) inner.Assume(n == 2 || expr->op == Op::kOr ? ir::Not(expr[0]) : expr[0]);
    if (!ReadsStayInRange(program, expr[n], inner, expr->op == Op::kPad && n == 0)) return false;
  }
  return true;
}

}  // namespace

bool StaysInRange(const ir::Program& program) {
  return std::ranges::all_of(program.stages, [&](const ir::Stage& stage) {
    ir::Facts facts;
    for (int variable = 0; variable < stage.variable_count(); ++variable) {
      const Expr& extent = stage.axis(variable).extent;
      if (variable < stage.rank() ? !ir::IsPositiveSize(extent)
                                  : !ReadsStayInRange(program, extent, facts))
        return false;
      facts.Bind(variable, extent);
    }
    return std::ranges::all_of(
        stage.values, [&](const Expr& value) { return ReadsStayInRange(program, value, facts); });
  });
}

}  // namespace hone::graph
