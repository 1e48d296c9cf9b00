#include "core/reference/input_uses.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/ir/arithmetic.h"

namespace hone::reference {
namespace {

using ir::Expr;
using ir::Op;

// The longest that a length gets if no tensor limits it.
constexpr int64_t kFreeLength = 64;
constexpr int64_t kFar = int64_t{1} << 48;
constexpr int kMaxTracedSize = 256;

bool IsIntegerInput(const ir::Stage& stage) {
  return !stage.computed() && stage.role != ir::Role::kTable && IsInteger(stage.types[0]);
}

// An extent without the guard and the check that a front end put around it.
Expr WrittenBound(const Expr& extent) {
  if (extent->op == Op::kSelect && AsInteger(extent[2]) == 0) return WrittenBound(extent[1]);
  const bool clamps = extent->op == Op::kMax && AsInteger(extent[1]) == 0;
  return clamps || extent->op == Op::kChecked ? WrittenBound(extent[0]) : extent;
}

// Rewrites one stage's expressions with a variable for each element that they read from an integer
// input, so that the prover can be asked what follows from those elements' range.
class Tracer {
 public:
  Tracer(const ir::Program& program, const ir::Stage& stage) : program_(program), stage_(stage) {
    for (int variable = 0; variable < stage.variable_count(); ++variable)
      extents_.push_back(Trace(WrittenBound(stage.axis(variable).extent)));
  }

  Expr Trace(const Expr& expr, int hops = 4) {
    if (expr->size > kMaxTracedSize || expr->op == Op::kPad) return expr;
    if (expr->op != Op::kRead) {
      Expr traced = MapArgs(expr, [&](const Expr& arg) { return Trace(arg, hops); });
      // Valid indices are too small to wrap, so all integers may as well be i64.
      if (!IsInteger(expr->type) || expr->op == Op::kVariable) return traced;
      if (expr->op == Op::kCast && IsInteger(traced[0]->type)) return traced[0];
      ir::Node wide = *traced;
      wide.type = ir::Type::kI64;
      return Expr(std::move(wide));
    }
    const ir::Stage& source = program_.stages[expr->id];
    if (IsIntegerInput(source)) {
      const auto [entry, added] =
          variables_.try_emplace(expr, stage_.variable_count() + static_cast<int>(inputs_.size()));
      if (added) inputs_.push_back(expr->id);
      return ir::Variable(entry->second);
    }
    if (hops == 0 || !source.computed() || source.reduction || !IsInteger(expr->type))
      return IsInteger(expr->type) ? Cast(ir::Type::kI64, expr) : expr;
    return Trace(Substitute(source.values[expr->component], expr->args), hops - 1);
  }

  // The input behind each element that `traced` uses, itself or through the extents of its indices.
  std::vector<int> InputsOf(const Expr& traced) const {
    std::vector<bool> used(stage_.variable_count() + inputs_.size());
    const auto mark = [&](const Expr& node) {
      if (node->op == Op::kVariable) used[node->id] = true;
    };
    Visit(traced, mark);
    for (int variable = stage_.variable_count() - 1; variable >= 0; --variable) {
      if (used[variable]) Visit(extents_[variable], mark);
    }
    std::vector<int> inputs;
    for (size_t n = 0; n < inputs_.size(); ++n) {
      if (used[stage_.variable_count() + n]) inputs.push_back(inputs_[n]);
    }
    return inputs;
  }

  // The bounds of `traced` if the elements of `inputs` are in `range`.
  ir::Interval Bounds(const Expr& traced, const std::vector<int>& inputs,
                      ir::Interval range) const {
    ir::Facts facts;
    for (size_t n = 0; n < inputs_.size(); ++n) {
      if (std::ranges::count(inputs, inputs_[n]) == 0) continue;
      const int variable = stage_.variable_count() + static_cast<int>(n);
      facts.Bind(variable, range.max + 1);
      facts.Assume(LessEqual(range.min, ir::Variable(variable)));
    }
    for (int variable = 0; variable < extents_.size(); ++variable)
      facts.Bind(variable, extents_[variable]);
    return facts.Bounds(traced);
  }

 private:
  const ir::Program& program_;
  const ir::Stage& stage_;
  std::vector<Expr> extents_;
  absl::flat_hash_map<Expr, int> variables_;
  std::vector<int> inputs_;
};

// The last of `good` to `bad`, which is not it, at which `holds`.
int64_t Bisect(int64_t good, int64_t bad, absl::FunctionRef<bool(int64_t)> holds) {
  while (bad - good > 1) {
    const int64_t middle = good + (bad - good) / 2;
    (holds(middle) ? good : bad) = middle;
  }
  return good;
}

// Narrows the inputs behind `traced` so that it stays in `valid`.
void Require(const Tracer& tracer, const Expr& traced, ir::Interval valid,
             std::vector<InputUse>& uses) {
  const std::vector<int> inputs = tracer.InputsOf(traced);
  if (inputs.empty()) return;
  const auto bounds = [&](int64_t low, int64_t high) {
    return tracer.Bounds(traced, inputs, {low, high});
  };
  const auto fits = [&](int64_t low, int64_t high) {
    return bounds(low, high).within(valid.min, valid.max);
  };
  int64_t low = 0;
  if (!fits(0, 0))
    low = 1 + Bisect(0, kFar, [&](int64_t at) { return bounds(at, at).min < valid.min; });
  // Where no range can be proved, a guard is likely to be looking after the index.
  const ir::Interval range =
      fits(low, low)
          ? ir::Interval{low, Bisect(low, kFar, [&](int64_t high) { return fits(low, high); })}
          : ir::Interval{0, valid.max};
  for (int input : inputs) {
    const ir::Interval before = uses[input].range.value_or(range);
    const int64_t min = std::max(before.min, range.min);
    uses[input].range = {min, std::max(min, std::min(before.max, range.max))};
  }
}

void TraceLengths(const ir::Stage& stage, Tracer& tracer, std::vector<InputUse>& uses) {
  for (int variable = stage.rank(); variable < stage.variable_count(); ++variable) {
    const Expr length = tracer.Trace(stage.axis(variable).extent);
    const std::vector<int> inputs = tracer.InputsOf(length);
    const int64_t longest = FactsOf(stage).Bounds(stage.axis(variable).extent).max;
    for (int input : inputs) {
      uses[input].ascending |= std::ranges::count(inputs, input) > 1;
      if (!uses[input].range) uses[input].range = {0, longest < (1 << 24) ? longest : kFreeLength};
    }
  }
}

}  // namespace

std::vector<InputUse> FindInputUses(const ir::Program& program) {
  std::vector<InputUse> uses(program.stages.size());
  const std::vector<int> order = TopologicalOrder(program);
  for (int id : order) {
    const ir::Stage& stage = program.stages[id];
    Tracer tracer(program, stage);
    ForEachExpr(stage, [&](const Expr& expr) {
      Visit(expr, [&](const Expr& node) {
        if (node->op == Op::kChecked)
          Require(tracer, tracer.Trace(node[0]), {0, ir::Facts().Bounds(node[1]).max - 1}, uses);
        if (node->op < Op::kBitAnd || node->op > Op::kShiftRight) return;
        for (int input : tracer.InputsOf(tracer.Trace(node[0]))) uses[input].bits = true;
      });
    });
  }
  for (int id : order) {
    Tracer tracer(program, program.stages[id]);
    TraceLengths(program.stages[id], tracer, uses);
  }
  for (int id : order) {
    if (!uses[id].range || Bytes(program.stages[id].types[0]) == 8) continue;
    ir::Interval& range = *uses[id].range;
    range.max = std::min(range.max, Highest(program.stages[id].types[0]));
    range.min = std::min(range.min, range.max);
  }
  return uses;
}

}  // namespace hone::reference
