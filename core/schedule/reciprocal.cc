// The rewrite that turns a division by a value that many elements share into multiplications.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/schedule/schedule.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;

// Whether the last bit of an operand can change the result of `node` by a leap, or make it NaN.
bool Leaps(const Expr& node) {
  if (node->op == Op::kCast) return !ir::IsFloat(node->type) || ir::IsHalf(node->type);
  return (node->op >= Op::kEqual && node->op <= Op::kLessEqual) || node->op == Op::kFloor ||
         node->op == Op::kCeil || node->op == Op::kRound || node->op == Op::kSqrt ||
         node->op == Op::kLog || node->op == Op::kPow;
}

// Whether a quotient of the stage `origin` reaches an operation that leaps, there or downstream.
bool ReachesLeap(const ir::Program& program, int origin,
                 absl::FunctionRef<bool(const Expr&)> is_quotient) {
  std::vector<bool> affected(program.stages.size());
  const std::vector<std::vector<int>> readers = ir::Readers(program);
  for (int id : ir::TopologicalOrder(program)) {
    const ir::Stage& stage = program.stages[id];
    bool leaps = false;
    const auto carries = [&](const auto& self, const Expr& node, bool is_result) -> bool {
      bool operands = false;
      for (const Expr& arg : node->args) operands |= self(self, arg, false);
      // An output's tolerance allows for the rounding to its own type.
      leaps |= operands && Leaps(node) && !(is_result && ir::IsHalf(node->type));
      return operands || (node->op == Op::kRead && affected[node->id]) ||
             (id == origin && is_quotient(node));
    };
    ir::ForEachExpr(stage, [&](const Expr& expr) {
      if (carries(carries, expr, readers[id].empty())) affected[id] = true;
    });
    if (affected[id] && stage.reduction) {
      for (const Expr& combiner : stage.reduction->combiner) leaps |= ir::Contains(combiner, Leaps);
    }
    if (leaps) return true;
  }
  return false;
}

// The reciprocal of a subnormal number overflows, so then both sides are scaled up first.
Expr TimesReciprocal(const Expr& x, const Expr& divisor) {
  const auto real = [&](double value) { return ir::Real(x->type, value); };
  const double smallest = x->type == ir::Type::kF32 ? std::numeric_limits<float>::min()
                                                    : std::numeric_limits<double>::min();
  if (divisor->op == Op::kConstant && std::abs(divisor->real()) >= smallest)
    return x * real(1 / divisor->real());
  const Expr scale =
      ir::Select(ir::Less(ir::Make(Op::kAbs, {divisor}), real(smallest)), real(0x1p64), real(1));
  return x * scale * (real(1) / (divisor * scale));
}

}  // namespace

absl::Status Schedule::Reciprocal(int id) {
  ir::Stage& stage = program_.stages[id];
  const auto refuse = [&](const char* reason) {
    return Refusal("`", stage.name, "` cannot multiply by a reciprocal: ", reason);
  };
  // Other readers of an inlined stage would keep the true quotient.
  if (std::ranges::count(steps_, StepKind::kInline, &Step::kind) > 0)
    return refuse("put this step before any `inline`");
  const auto divides = [](const Expr& node) {
    return node->op == Op::kDiv && ir::IsFloat(node->type);
  };
  const auto is_shared = [&](const Expr& node) {
    if (!divides(node) || ir::Contains(node[1], divides)) return false;
    for (int variable = 0; variable < stage.variable_count(); ++variable) {
      if (ir::Uses(node[0], variable) && !ir::Uses(node[1], variable)) return true;
    }
    return false;
  };
  if (!ir::Contains(stage.values[0], is_shared))
    return refuse("it has no division of floats by a value that its elements share");
  if (ReachesLeap(program_, id, is_shared))
    return refuse("the quotient feeds a comparison, a rounding, a cast, a root or a logarithm");

  const auto replace = [&](const auto& self, const Expr& node) -> Expr {
    const Expr changed = ir::MapArgs(node, [&](const Expr& arg) { return self(self, arg); });
    return is_shared(node) ? TimesReciprocal(changed[0], changed[1]) : changed;
  };
  const Expr value = replace(replace, stage.values[0]);
  if (value->depth > ir::kMaxDepth || value->size > ir::kMaxSize)
    return refuse("its expression would be too large");
  stage.values[0] = value;
  return absl::OkStatus();
}

}  // namespace hone::schedule
