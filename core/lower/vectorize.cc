#include <limits>
#include <utility>

#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Facts;
using ir::Op;
using ir::Type;

// Rewrites expressions and stores for the lanes of one vector loop, or with one lane for none. What
// is the same in every lane stays a scalar. A mask that is the scalar `true` leaves no lane out.
class Widener {
 public:
  Widener(const LoopProgram& program, target::Isa isa) : program_(&program), isa_(isa) {}

  Block Run(const Block& block) const {
    Block result;
    for (const Statement& statement : block) {
      switch (statement.kind) {
        case Statement::Kind::kFor:
          Append(result, Loop(statement));
          break;
        case Statement::Kind::kIf:
          Append(result, Test(statement));
          break;
        case Statement::Kind::kStore:
          result.push_back(StoreOf(statement));
          break;
        default:
          result.push_back(statement);
          break;
      }
    }
    return result;
  }

 private:
  Block Loop(const Statement& loop) const {
    Widener inner = *this;
    const Expr extent = Widen(loop.value);
    if (loop.loop != schedule::LoopKind::kVector) {
      inner.facts_.Bind(loop.id, loop.value);
      return {For(loop.id, extent, inner.Run(loop.body), loop.loop)};
    }
    const Expr runs = facts_.Simplify(ir::Less(0, extent));
    inner.facts_.Assume(runs);
    inner.facts_.Bind(loop.id, loop.lanes);
    inner.lane_ = loop.id;
    inner.lanes_ = loop.lanes;
    inner.reduces_ = loop.reduces;
    inner.tail_ = FirstLanes(extent, loop.lanes);
    Block body = inner.Run(loop.body);
    return ir::IsTrue(runs) ? body : Block{If(runs, std::move(body))};
  }

  Block Test(const Statement& test) const {
    const Expr condition = Widen(test.value);
    Widener yes = *this;
    Widener no = *this;
    if (condition->lanes == 1) {
      yes.facts_.Assume(test.value);
      no.facts_.Assume(ir::Not(test.value));
      return {If(condition, yes.Run(test.body), no.Run(test.otherwise))};
    }
    yes.chosen_ = Both(chosen_, condition);
    no.chosen_ = Both(chosen_, ir::Not(condition));
    Block result = yes.Run(test.body);
    Append(result, no.Run(test.otherwise));
    return result;
  }

  Statement StoreOf(const Statement& store) const {
    const Expr value = Broadcast(Widen(store.value));
    if (program_->buffers[store.id].scope != Scope::kRegister) {
      return Store(store.id, Broadcast(Widen(store.index)), value, Both(chosen_, tail_));
    }
    // Lanes past the end of an axis are never stored to memory, but those past the end of a
    // reduction are folded in with the rest.
    return Store(store.id, store.index, value, reduces_ ? Both(chosen_, tail_) : chosen_);
  }

  Expr Broadcast(const Expr& value) const { return lower::Broadcast(value, lanes_); }

  Expr Both(const Expr& a, const Expr& b) const {
    if (ir::IsTrue(a) || ir::IsTrue(b) || a->lanes == b->lanes) return ir::And(a, b);
    return ir::And(Broadcast(a), Broadcast(b));
  }

  Expr ToI32(const Expr& value) const { return facts_.Simplify(ir::Cast(Type::kI32, value)); }

  bool IsVectorRegister(const Expr& node) const {
    return node->op == Op::kLoad && program_->buffers[node->id].lanes > 1;
  }

  bool Varies(const Expr& expr) const {
    return lanes_ > 1 && ir::Contains(expr, [&](const Expr& node) {
             return (node->op == Op::kVariable && node->id == lane_) || IsVectorRegister(node) ||
                    (node->op == Op::kChecked && !ir::IsTrue(chosen_));
           });
  }

  bool FitsI32(const Expr& index) const {
    return facts_.Bounds(index).within(std::numeric_limits<int32_t>::min(),
                                       std::numeric_limits<int32_t>::max());
  }

  // `expr` with the operands `args`, as a vector if any of them is one.
  Expr With(const Expr& expr, std::vector<Expr> args, Type type) const {
    const bool varies = std::ranges::any_of(args, [](const Expr& arg) { return arg->lanes > 1; });
    if (varies) {
      for (Expr& arg : args) arg = Broadcast(arg);
    }
    return Expr(ir::Node{.op = expr->op,
                         .type = type,
                         .lanes = varies ? lanes_ : 1,
                         .id = expr->id,
                         .args = std::move(args)});
  }

  // The base and the stride of an index that moves evenly across the lanes.
  std::optional<std::pair<Expr, Expr>> Evenly(const Expr& index) const {
    const Expr stride = ir::OpenStride(index, lane_).value_or(0);
    if (ir::IsFalse(stride)) return std::nullopt;
    const Expr base = Widen(ir::Linear(ir::Substitute(index, lane_, 0)).ToExpr());
    if (base->lanes > 1) return std::nullopt;
    return std::pair(base, stride);
  }

  // The low 32 bits of an i64, which is twice as many lanes to a register, and far cheaper to
  // compare, divide and convert.
  Expr Narrow(const Expr& index) const {
    if (!Varies(index)) return ToI32(Widen(index));
    if (const auto even = Evenly(index)) return Ramp(ToI32(even->first), even->second, lanes_);
    const bool wraps_alike =
        index->op == Op::kAdd || index->op == Op::kSub || index->op == Op::kMul;
    const bool orders = index->op >= Op::kDiv && index->op <= Op::kMax;
    if (wraps_alike || (orders && FitsI32(index[0]) && FitsI32(index[1]) && FitsI32(index))) {
      return With(index, {Narrow(index[0]), Narrow(index[1])}, Type::kI32);
    }
    return ir::Cast(Type::kI32, WidenOperands(index));
  }

  // `mask`, less the lanes that do not run. A scalar operation needs only one lane that does, and a
  // vector loop always has one.
  Expr Active(const Expr& mask, bool varies) const {
    const Expr chosen = Both(Widen(mask), chosen_);
    return varies || chosen->lanes > 1 ? Both(chosen, tail_) : chosen;
  }

  // Past the end of an open row a temporary holds whatever was there before. That is often
  // subnormal as a float, and then each operation on the vector takes a hundred cycles.
  bool MeetsLeftovers(const Buffer& buffer, const Expr& index) const {
    return ir::HasDimension(tail_) && buffer.scope >= Scope::kShared && ir::IsFloat(buffer.type) &&
           index->op == Op::kRamp && ir::IsTrue(index[1]) &&
           target::HasMaskedLoads(isa_, ir::Bytes(buffer.type));
  }

  Expr LoadOf(const Expr& load) const {
    const Buffer& buffer = program_->buffers[load->id];
    if (buffer.scope == Scope::kRegister) {
      ir::Node node = *load;
      node.lanes = std::min(lanes_, buffer.lanes);
      return Expr(std::move(node));
    }
    const Expr index = Widen(load[0]);
    if (facts_.Bounds(load[0]).within(0, buffer.sure_elements() - 1) &&
        !MeetsLeftovers(buffer, index))
      return Load(load->type, load->id, index);
    const Expr mask = Active(load[1], index->lanes > 1);
    // Lanes that are loaded one by one would each need a branch. The first element is always there.
    if (!ir::IsTrue(mask) && index->lanes > 1 && index->op != Op::kRamp && buffer.elements() > 0) {
      const Expr safe = FitsI32(buffer.elements())
                            ? ir::Cast(Type::kI64, ir::Select(Broadcast(mask), Narrow(load[0]),
                                                              Broadcast(ir::Zero(Type::kI32))))
                            : ir::Select(Broadcast(mask), index, Broadcast(0));
      return Load(load->type, load->id, safe);
    }
    if (ir::IsTrue(mask) || mask->lanes == index->lanes)
      return Load(load->type, load->id, index, mask);
    return Load(load->type, load->id, Broadcast(index), Broadcast(mask));
  }

  Expr WidenOperands(const Expr& expr) const {
    if (expr->op == Op::kLoad) return LoadOf(expr);
    if (expr->args.empty()) return expr;
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) {
      const bool is_guard = expr->op == Op::kChecked && args.size() == 2;
      args.push_back(is_guard ? Active(arg, args[0]->lanes > 1 || args[1]->lanes > 1) : Widen(arg));
    }
    return With(expr, std::move(args), expr->type);
  }

  Expr Widen(const Expr& expr) const {
    const bool of_indices =
        !expr->args.empty() && expr[0]->type == Type::kI64 && expr->op != Op::kLoad;
    if (!(of_indices || expr->op == Op::kVariable) || !Varies(expr)) return WidenOperands(expr);
    if (expr->type == Type::kI64) {
      if (const auto even = Evenly(expr)) return Ramp(even->first, even->second, lanes_);
      const bool is_arithmetic = expr->op >= Op::kAdd && expr->op <= Op::kMax;
      return is_arithmetic && FitsI32(expr) ? ir::Cast(Type::kI64, Narrow(expr))
                                            : WidenOperands(expr);
    }
    if (!std::ranges::all_of(expr->args, [&](const Expr& arg) { return FitsI32(arg); }))
      return WidenOperands(expr);
    if (expr->op == Op::kCast) return ir::Cast(expr->type, Narrow(expr[0]));
    return With(expr, {Narrow(expr[0]), Narrow(expr[1])}, expr->type);
  }

  const LoopProgram* program_;
  target::Isa isa_;
  Facts facts_;  // These hold for every lane, also those that do not run.
  int lane_ = -1;
  int lanes_ = 1;
  bool reduces_ = false;
  Expr tail_ = ir::Boolean(true);    // The lanes within the loop's extent.
  Expr chosen_ = ir::Boolean(true);  // The lanes that pass the tests inside the loop.
};

}  // namespace

Block Vectorize(const LoopProgram& program, const Block& block, target::Isa isa) {
  return Widener(program, isa).Run(block);
}

}  // namespace hone::lower
