#include <vector>

#include "core/graph/passes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;
using ir::Variable;

// For each stage and each variable, whether it and the one before it go together everywhere.
class Companions {
 public:
  explicit Companions(const ir::Program& program) : program_(program) {
    for (const ir::Stage& stage : program.stages) {
      std::vector<bool>& own = joined_.emplace_back(stage.variable_count() + 1);
      for (int n = 1; n < stage.variable_count(); ++n) {
        own[n] = n != stage.rank() && IsFactor(stage.axis(n - 1).extent) &&
                 IsFactor(stage.axis(n).extent);
      }
    }
    while (std::exchange(changed_, false)) {
      for (int id = 0; id < program.stages.size(); ++id)
        ir::ForEachExpr(program.stages[id], [&](const Expr& expr) { Examine(id, expr); });
    }
  }

  bool joined(int id, int variable) const { return joined_[id][variable]; }

 private:
  void Separate(int id, int variable) {
    changed_ |= joined_[id][variable];
    joined_[id][variable] = false;
  }

  void Examine(int id, const Expr& expr) {
    if (expr->op == Op::kVariable) {
      Separate(id, expr->id);
      Separate(id, expr->id + 1);
    }
    for (int n = 0; n < expr->args.size(); ++n) {
      if (expr->op == Op::kRead && n > 0 && !Follows(id, expr, n)) Separate(expr->id, n);
      if (expr->op != Op::kRead || expr[n]->op != Op::kVariable) {
        Examine(id, expr[n]);
        continue;
      }
      if (n == 0 || !Follows(id, expr, n)) Separate(id, expr[n]->id);
      if (n + 1 == expr->args.size() || !Follows(id, expr, n + 1)) Separate(id, expr[n]->id + 1);
    }
  }

  // Whether dimensions n - 1 and n of `read` are still joined, and read by variables that are.
  bool Follows(int id, const Expr& read, int n) const {
    if (read[n]->op != Op::kVariable || read[n - 1] != Variable(read[n]->id - 1)) return false;
    const auto covers = [&](int at) {
      return program_.stages[id].axis(read[at]->id).extent ==
             program_.stages[read->id].axes[at].extent;
    };
    return joined(read->id, n) && joined(id, read[n]->id) && covers(n - 1) && covers(n);
  }

  const ir::Program& program_;
  std::vector<std::vector<bool>> joined_;
  bool changed_ = true;
};

// With one variable for each run of companions.
ir::Stage Joined(const ir::Stage& stage, int id, const Companions& companions) {
  ir::Stage joined = stage;
  joined.axes.clear();
  if (joined.reduction) joined.reduction->axes.clear();
  std::vector<Expr> renumbered;
  for (int variable = 0; variable < stage.variable_count(); ++variable) {
    auto& axes = variable < stage.rank() ? joined.axes : joined.reduction->axes;
    if (companions.joined(id, variable)) {
      axes.back().extent = Times(axes.back().extent, stage.axis(variable).extent);
    } else {
      axes.push_back(stage.axis(variable));
    }
    renumbered.push_back(Variable(joined.variable_count() - 1));
  }
  const auto join = [&](const Expr& node) {
    if (node->op == Op::kVariable) return renumbered[node->id];
    if (node->op != Op::kRead) return node;
    std::vector<Expr> indices;
    for (int n = 0; n < node->args.size(); ++n) {
      if (!companions.joined(node->id, n)) indices.push_back(node[n]);
    }
    return ir::Read(node->type, node->id, std::move(indices), node->component);
  };
  ir::ChangeEachExpr(joined, [&](const Expr& expr) { return ir::Rewrite(expr, join); });
  return joined;
}

}  // namespace

Flow JoinAxes(Flow kernel) {
  const ir::Program program = kernel.program;
  const Companions companions(program);
  for (int id = 0; id < program.stages.size(); ++id)
    kernel.program.stages[id] = Joined(program.stages[id], id, companions);
  return Rewriter::Run(std::move(kernel), [](Rewriter& rewriter, int, ir::Stage stage) {
    rewriter.Keep(std::move(stage));
  });
}

}  // namespace hone::graph
