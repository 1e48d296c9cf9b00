#include "core/schedule/leaps.h"

#include <algorithm>
#include <vector>

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;

// Whether the last bit of an operand can change the result of `node` by a leap, or make it NaN.
bool Leaps(const Expr& node) {
  // The last bit of an f32 is a leap for an f64.
  if (node->op == Op::kCast) return node->type != ir::Type::kF32;
  return (node->op >= Op::kEqual && node->op <= Op::kLessEqual) || node->op == Op::kFloor ||
         node->op == Op::kCeil || node->op == Op::kRound || node->op == Op::kSqrt ||
         node->op == Op::kLog || node->op == Op::kPow;
}

// How a value goes with the size of some stage's. The later one wins in a sum.
enum class Growth : uint8_t { kNone, kSquashed, kAlike };

Growth GrowthOf(const Expr& node, const std::vector<Growth>& stages) {
  Growth most = node->op == Op::kRead ? stages[node->id] : Growth::kNone;
  std::vector<Growth> operands;
  bool bounded = false;  // By an operand that does not grow, and is not zero.
  for (const Expr& arg : node->args) {
    most = std::max(most, operands.emplace_back(GrowthOf(arg, stages)));
    bounded |= operands.back() != Growth::kAlike && !(arg->op == Op::kConstant && arg->bits == 0);
  }
  const bool squashes = node->op == Op::kExp || node->op == Op::kErf || node->op == Op::kTanh ||
                        node->op == Op::kSin || node->op == Op::kCos ||
                        ((node->op == Op::kMin || node->op == Op::kMax) && bounded) ||
                        (node->op == Op::kDiv && operands[1] == Growth::kAlike) ||
                        (node->op == Op::kSub && operands[0] == operands[1]);
  return squashes ? std::min(most, Growth::kSquashed) : most;
}

}  // namespace

bool IsSquashed(const ir::Program& program, int origin) {
  std::vector<Growth> stages(program.stages.size());
  stages[origin] = Growth::kAlike;
  for (int id : ir::TopologicalOrder(program)) {
    const ir::Stage& stage = program.stages[id];
    for (const Expr& value : stage.values)
      stages[id] = std::max(stages[id], GrowthOf(value, stages));
    if (stage.role == ir::Role::kOutput && stages[id] == Growth::kSquashed) return true;
  }
  return false;
}

bool ReachesLeap(const ir::Program& program, int origin,
                 absl::FunctionRef<bool(const Expr&)> is_inexact) {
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
             (id == origin && is_inexact(node));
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

}  // namespace hone::schedule
