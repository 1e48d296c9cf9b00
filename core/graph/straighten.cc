#include <algorithm>
#include <optional>
#include <ranges>

#include "core/graph/passes.h"
#include "core/ir/sizes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;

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

// Joins own axis `axis` to the one before it.
Shaping Merging(const ir::Stage& stage, int axis) {
  Shaping shaping(stage);
  shaping.axes[axis - 1].append_range(shaping.axes[axis]);
  shaping.axes.erase(shaping.axes.begin() + axis);
  return shaping;
}

// How many times `size` goes into `extent`, if that is a whole number and neither is always 1.
std::optional<Expr> Pieces(const Expr& extent, const Expr& size) {
  if (!ir::IsPositiveSize(extent) || !ir::IsPositiveSize(size) || size == 1 || size == extent)
    return std::nullopt;
  Expr pieces = ir::Facts().Simplify(extent / size);
  if (!ir::IsPositiveSize(pieces) || Times(pieces, size) != extent) return std::nullopt;
  return pieces;
}

// The size that multiplies the indices in `term`; 0 if it has none.
Expr StepOf(const ir::Linear::Term& term) {
  if (ir::IsSize(term.atom)) return 0;
  return std::ranges::fold_left(ir::Factors(term.atom) | std::views::drop(1),
                                Expr(term.coefficient), Times);
}

Shaping Splitting(const ir::Stage& stage, int variable, const Expr& size) {
  Shaping shaping(stage);
  auto& part = shaping.Holding(stage, variable);
  const auto own = part.begin() + (variable < stage.rank() ? variable : variable - stage.rank());
  const Expr extent = std::exchange(own->front().extent, size);
  part.insert(own, {{variable, size, *Pieces(extent, size)}});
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
    if (IsFactor(stage.axes[n - 1].extent) && IsFactor(stage.axes[n].extent) &&
        std::ranges::all_of(uses, gains))
      return Merging(stage, n);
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
    const Expr& size = node[1];
    const Expr quotient = node[0] / node[1];
    if (Pieces(stage.axis(variable).extent, size) &&
        (variable >= stage.rank() ||
         (stage.rank() < kMostAxes &&
          (ir::Largest(size) >= kShortestRow || !FeedsReduction(program, id)))) &&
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
    const Expr size =
        std::ranges::max(index.terms | std::views::transform(StepOf), {}, ir::Largest);
    const auto divides = [&](const Use& use) {
      return CountDivisions(use.facts.Simplify(use.read[n] % size)) == 0 &&
             CountDivisions(use.facts.Simplify(use.read[n] / size)) == 0;
    };
    if (Pieces(stage.axes[n].extent, size) && std::ranges::all_of(uses, divides))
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

}  // namespace

Flow Straighten(Flow kernel) {
  for (const Rule rule : {UndoDivisions, SplitVariable, SplitDimension})
    kernel = Exhaust(std::move(kernel), rule);
  return kernel;
}

}  // namespace hone::graph
