#include "core/reference/milestones.h"

#include <algorithm>
#include <utility>

#include "core/ir/work.h"

namespace hone::reference {
namespace {

// A producer is a milestone if one element of its reader needs this many of its expression nodes,
// and many times more than the reader has of its own.
constexpr double kCostly = 1e6;
constexpr double kDwarfs = 8;

ir::Program Expose(ir::Program program, absl::Span<const int> stages) {
  for (int id : stages) {
    if (std::exchange(program.stages[id].role, ir::Role::kOutput) != ir::Role::kOutput)
      program.parameters.push_back(id);
  }
  return program;
}

}  // namespace

std::vector<int> Milestones(const ir::Program& program) {
  // The nodes to evaluate for one element of each stage and for all of it, its producers' included.
  std::vector<double> one(program.stages.size());
  std::vector<double> all(program.stages.size());
  std::vector<int> milestones;
  for (int id : ir::TopologicalOrder(program)) {
    const ir::Stage& stage = program.stages[id];
    if (!stage.computed()) continue;
    const double terms = ir::Evaluations(stage) / static_cast<double>(ir::ElementCount(stage));
    const double own = terms * stage.values[0]->size;
    const std::vector<ir::Expr> reads = ir::Reads(stage);
    one[id] = own;
    all[id] = own * static_cast<double>(ir::ElementCount(stage));
    for (int producer : ir::Producers(stage)) {
      const auto count =
          std::ranges::count(reads, producer, [](const ir::Expr& read) { return read->id; });
      const double needed =
          std::min(static_cast<double>(count) * terms * one[producer], all[producer]);
      if (needed > std::max(kCostly, kDwarfs * own) && program.stages[producer].types.size() == 1) {
        milestones.push_back(producer);
        one[producer] = all[producer] = 0;
      } else {
        one[id] += needed;
        all[id] += all[producer];
      }
    }
  }
  std::ranges::sort(milestones);
  return milestones;
}

ir::Program ExposeMilestones(const ir::Program& program) {
  return Expose(program, Milestones(program));
}

ir::Program CutAtMilestones(const ir::Program& program, absl::Span<const int> milestones) {
  ir::Program cut = Expose(program, milestones);
  std::vector<int> stand_ins(program.stages.size(), -1);
  for (int id : milestones) {
    const ir::Stage& milestone = program.stages[id];
    stand_ins[id] = static_cast<int>(cut.stages.size());
    cut.parameters.push_back(stand_ins[id]);
    cut.stages.push_back(
        {milestone.name + ".given", ir::Role::kInput, milestone.types, milestone.axes});
  }
  for (ir::Stage& stage : cut.stages) {
    ir::ChangeEachExpr(stage, [&](const ir::Expr& expr) {
      return ir::Rewrite(expr, [&](const ir::Expr& node) {
        return node->op == ir::Op::kRead && stand_ins[node->id] >= 0
                   ? ir::Read(node->type, stand_ins[node->id], node->args)
                   : node;
      });
    });
  }
  return cut;
}

}  // namespace hone::reference
