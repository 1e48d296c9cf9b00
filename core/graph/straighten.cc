#include <algorithm>
#include <optional>
#include <ranges>

#include "core/graph/passes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;
using ir::Variable;

constexpr int kMostAxes = 8;
constexpr int64_t kShortestRow = 16;

struct Use {
  Expr read;
  ir::Facts facts;  // Its reader's.
};

// None if some reader pads the tensor, since its dimensions then say where the padding starts.
std::vector<Use> UsesOf(const ir::Program& program, int id) {
  std::vector<Use> uses;
  for (const ir::Stage& reader : program.stages) {
    if (Pads(reader, id)) return {};
    for (const Expr& read : ir::Reads(reader)) {
      if (read->id == id) uses.push_back({read, ir::FactsOf(reader)});
    }
  }
  return uses;
}

// Joins each variable in `joined` to the one before it.
Shaping Merging(const ir::Stage& stage, absl::FunctionRef<bool(int variable)> joined) {
  Shaping shaping(stage);
  for (int variable = stage.variable_count() - 1; variable > 0; --variable) {
    if (variable == stage.rank() || !joined(variable)) continue;
    auto& part = shaping.Holding(stage, variable);
    const auto own = part.begin() + (variable < stage.rank() ? variable : variable - stage.rank());
    std::prev(own)->append_range(*own);
    part.erase(own);
  }
  return shaping;
}

Shaping Splitting(const ir::Stage& stage, int variable, int64_t size) {
  Shaping shaping(stage);
  auto& part = shaping.Holding(stage, variable);
  const auto own = part.begin() + (variable < stage.rank() ? variable : variable - stage.rank());
  const int64_t extent = std::exchange(own->front().extent, size);
  part.insert(own, {{variable, size, extent / size}});
  return shaping;
}

// An input's dimensions that are read as x / n and x % n become one.
std::optional<Shaping> UndoDivisions(const ir::Program& program, int id, const ir::Stage& stage) {
  if (stage.computed()) return std::nullopt;
  const std::vector<Use> uses = UsesOf(program, id);
  for (int n = 1; n < stage.rank() && !uses.empty(); ++n) {
    const auto gains = [&](const Use& use) {
      const Expr index = use.read[n - 1] * stage.axes[n].extent + use.read[n];
      return CountDivisions(use.facts.Simplify(index)) < CountDivisions(index);
    };
    if (std::ranges::all_of(uses, gains)) return Merging(stage, [&](int at) { return at == n; });
  }
  return std::nullopt;
}

bool FeedsReduction(const ir::Program& program, int id) {
  const std::vector<std::vector<int>> readers = ir::Readers(program);
  std::vector<bool> feeds(readers.size());
  for (const int stage : ir::TopologicalOrder(program) | std::views::reverse) {
    feeds[stage] = std::ranges::any_of(readers[stage], [&](int reader) {
      return feeds[reader] || program.stages[reader].reduction;
    });
  }
  return feeds[id];
}

// A variable that is used as v / n and v % n becomes two. A stage's readers follow suit, so it does
// not leave a later reduction with short rows.
std::optional<Shaping> SplitVariable(const ir::Program& program, int id, const ir::Stage& stage) {
  if (!stage.computed()) return std::nullopt;
  std::optional<Shaping> found;
  ir::Visit(stage.values[0], [&](const Expr& node) {
    if (found || node->op != Op::kMod || node[0]->op != Op::kVariable) return;
    const int variable = node[0]->id;
    const int64_t size = ir::AsInteger(node[1]).value_or(0);
    const int64_t extent = ir::AsInteger(stage.axis(variable).extent).value_or(0);
    const Expr quotient = node[0] / node[1];
    if (size > 1 && extent > size && extent % size == 0 &&
        (variable >= stage.rank() ||
         (stage.rank() < kMostAxes && (size >= kShortestRow || !FeedsReduction(program, id)))) &&
        ir::Contains(stage.values[0], [&](const Expr& other) { return other == quotient; }))
      found = Splitting(stage, variable, size);
  });
  return found;
}

// An input's dimension that is read as a * n + b becomes two.
std::optional<Shaping> SplitDimension(const ir::Program& program, int id, const ir::Stage& stage) {
  if (stage.computed() || stage.rank() >= kMostAxes) return std::nullopt;
  const std::vector<Use> uses = UsesOf(program, id);
  for (int n = 0; n < stage.rank() && !uses.empty(); ++n) {
    const ir::Linear index(uses[0].read[n]);
    if (index.terms.size() < 2) continue;
    const int64_t size =
        std::ranges::max(index.terms, {}, &ir::Linear::Term::coefficient).coefficient;
    const int64_t extent = stage.axes[n].extent->bits;
    const auto divides = [&](const Use& use) {
      return CountDivisions(use.facts.Simplify(use.read[n] % size)) == 0 &&
             CountDivisions(use.facts.Simplify(use.read[n] / size)) == 0;
    };
    if (size > 1 && extent > size && extent % size == 0 && std::ranges::all_of(uses, divides))
      return Splitting(stage, n, size);
  }
  return std::nullopt;
}

using Rule = std::optional<Shaping> (*)(const ir::Program& old, int id, const ir::Stage& stage);

Flow Exhaust(Flow flow, Rule rule) {
  for (bool changed = true; std::exchange(changed, false);) {
    flow = Rewriter::Run(std::move(flow), [&](Rewriter& rewriter, int id, const ir::Stage& stage) {
      const std::optional<Shaping> shaping = rule(rewriter.old(), id, stage);
      changed |= shaping.has_value();
      shaping ? rewriter.Keep(stage, *shaping) : rewriter.Keep(stage);
    });
  }
  return flow;
}

// For each stage and each variable, whether it and the one before it go together everywhere.
class Companions {
 public:
  explicit Companions(const ir::Program& program) : program_(program) {
    for (const ir::Stage& stage : program.stages) {
      std::vector<bool>& own = joined_.emplace_back(stage.variable_count() + 1);
      for (int n = 1; n < stage.variable_count(); ++n) {
        own[n] = n != stage.rank() && ir::AsInteger(stage.axis(n - 1).extent) > 0 &&
                 ir::AsInteger(stage.axis(n).extent) > 0;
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

}  // namespace

Flow Straighten(Flow kernel) {
  for (const Rule rule : {UndoDivisions, SplitVariable, SplitDimension})
    kernel = Exhaust(std::move(kernel), rule);
  const ir::Program program = kernel.program;
  const Companions companions(program);
  return Rewriter::Run(std::move(kernel), [&](Rewriter& rewriter, int id, const ir::Stage& stage) {
    rewriter.Keep(stage, Merging(stage, [&](int at) { return companions.joined(id, at); }));
  });
}

}  // namespace hone::graph
