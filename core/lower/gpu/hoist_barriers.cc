#include <algorithm>

#include "core/lower/gpu/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using Kind = Statement::Kind;

bool IsData(const Expr& node) { return node->op == ir::Op::kLoad || node->op == ir::Op::kChecked; }

// `block`, of which all but the barriers and their loops run only if `condition` holds.
Block Hoist(Block block, const Expr& condition) {
  Block result;
  for (Statement& statement : block) {
    if (statement.kind == Kind::kBarrier) {
      result.push_back(std::move(statement));
    } else if (!HasBarrier(statement) || ir::Contains(statement.value, IsData)) {
      Append(result, ir::IsTrue(condition) ? Block{statement} : Block{If(condition, {statement})});
    } else if (statement.kind == Kind::kIf) {
      Append(result, Hoist(std::move(statement.body), ir::And(condition, statement.value)));
      Append(result,
             Hoist(std::move(statement.otherwise), ir::And(condition, ir::Not(statement.value))));
    } else {
      const bool is_fixed = ir::AsInteger(statement.value).has_value();
      const Expr runs = ir::Less(ir::Variable(statement.id), statement.value);
      statement.body =
          Hoist(std::move(statement.body), is_fixed ? condition : ir::And(condition, runs));
      if (!is_fixed) statement.value = ir::Max(statement.value, 1);
      result.push_back(std::move(statement));
    }
  }
  return result;
}

}  // namespace

Block HoistBarriers(Block block) { return Hoist(std::move(block), ir::Boolean(true)); }

}  // namespace hone::lower
