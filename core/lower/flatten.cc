#include "core/lower/flatten.h"

#include "core/lower/gpu/threads.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;

class Flattener {
 public:
  Flattener(const Context& context, Block* before, int lanes)
      : context_(context), before_(before), lanes_(lanes) {}

  // `guard` says when the IR would evaluate `expr`.
  Expr Run(const Expr& expr, const Expr& guard) {
    const auto operand = [&](const Expr& arg) { return Run(arg, guard); };
    switch (expr->op) {
      case Op::kRead:
        return LoadOf(ir::MapArgs(expr, operand), guard);
      case Op::kPad: {
        const Expr read = ir::MapArgs(expr[0], operand);
        const Expr inside = Keep(ir::InRange(context_.schedule.program(), read));
        return ir::Select(inside, LoadOf(read, ir::And(guard, inside)),
                          Run(expr[1], ir::And(guard, ir::Not(inside))));
      }
      case Op::kChecked:
        return Expr(ir::Node{.op = Op::kChecked,
                             .id = expr->id,
                             .args = {operand(expr[0]), operand(expr[1]), guard}});
      case Op::kSelect: {
        // Without a register, a condition that all the lanes share stays a scalar.
        if (expr[1]->args.empty() && expr[2]->args.empty()) return ir::MapArgs(expr, operand);
        const Expr condition = Keep(operand(expr[0]));
        const Expr chosen = Run(expr[1], ir::And(guard, condition));
        return ir::Select(condition, chosen, Run(expr[2], ir::And(guard, ir::Not(condition))));
      }
      case Op::kAnd:
      case Op::kOr: {
        const Expr first = Keep(operand(expr[0]));
        return ir::Make(
            expr->op,
            {first, Run(expr[1], ir::And(guard, expr->op == Op::kAnd ? first : ir::Not(first)))});
      }
      default:
        return ir::MapArgs(expr, operand);
    }
  }

 private:
  Expr LoadOf(const Expr& read, const Expr& guard) const {
    const int buffer = context_.BufferOf(read->id) + read->component;
    const Expr index = context_.plan.facts.Simplify(FlatIndex(context_, read->id, read->args));
    const bool safe =
        ir::IsTrue(guard) || context_.plan.facts.Bounds(index).within(
                                 0, context_.loops.buffers[buffer].sure_elements() - 1);
    return Load(read->type, buffer, index, safe ? ir::Boolean(true) : guard);
  }

  // A condition is repeated in the mask of every load under it, and theirs in turn; a register
  // stops that from growing.
  Expr Keep(const Expr& condition) {
    Expr simple = context_.plan.facts.Simplify(condition);
    const auto is_load = [](const Expr& node) { return node->op == Op::kLoad; };
    if (before_ == nullptr || !ir::Contains(simple, is_load)) return simple;
    const int held = context_.loops.AddRegisters("condition", ir::Type::kBool, 1, lanes_);
    before_->push_back(Store(held, 0, simple));
    return Load(ir::Type::kBool, held, 0);
  }

  const Context& context_;
  Block* before_;
  int lanes_;
};

}  // namespace

Expr FlatIndex(const Context& context, int stage, absl::Span<const Expr> indices) {
  const StagePlan& planned = context.plan.stages[stage];
  if (planned.held) return SlotOf(planned, indices);
  const ir::Stage& tensor = context.schedule.program().stages[stage];
  // A caller's tensor is compact at every size, and any other has room for the largest.
  const bool compact = tensor.role != ir::Role::kTemporary;
  Expr flat = 0;
  for (int axis = 0; axis < indices.size(); ++axis) {
    const bool folded = planned.fold > 0 && context.schedule.nest(stage).folded_axis == axis;
    const auto& [begin, size] = planned.storage[axis];
    flat = folded ? flat * planned.fold + indices[axis] % planned.fold
                  : flat * (compact ? tensor.axes[axis].extent : size) + (indices[axis] - begin);
  }
  return flat;
}

Expr Flatten(const Context& context, const Expr& expr, Block* before, int lanes) {
  return Flattener(context, before, lanes).Run(expr, ir::Boolean(true));
}

}  // namespace hone::lower
