#include "core/ir/program.h"

#include <algorithm>
#include <ranges>

#include "core/ir/arithmetic.h"
#include "core/ir/sizes.h"

namespace hone::ir {
namespace {

// Marks each tensor that `expr` reads on no condition, with an index of its own for each dimension.
void MarkCovered(const Program& program, const Stage& reader, const Expr& expr,
                 std::vector<bool>& covered) {
  const bool chooses = expr->op == Op::kSelect || expr->op == Op::kAnd || expr->op == Op::kOr ||
                       expr->op == Op::kPad;
  for (const Expr& arg : absl::MakeConstSpan(expr->args).first(chooses ? 1 : expr->args.size()))
    MarkCovered(program, reader, arg, covered);
  if (expr->op != Op::kRead) return;
  for (int n = 0; n < expr->args.size(); ++n) {
    const Expr& extent = program.stages[expr->id].axes[n].extent;
    const bool sweeps = expr[n]->op == Op::kVariable && reader.axis(expr[n]->id).extent == extent &&
                        std::ranges::count(expr->args, expr[n]) == 1;
    if (!sweeps && !(IsFalse(expr[n]) && IsTrue(extent))) return;
  }
  covered[expr->id] = true;
}

}  // namespace

std::vector<int64_t> Shape(const Stage& stage) {
  std::vector<int64_t> shape;
  shape.reserve(stage.axes.size());
  for (const Axis& axis : stage.axes) shape.push_back(Largest(axis.extent));
  return shape;
}

int64_t ElementCount(const Stage& stage) {
  int64_t count = 1;
  for (int64_t extent : Shape(stage)) count = SaturatingProduct(count, extent);
  return count;
}

std::vector<Expr> Variables(int begin, int end) {
  return {std::from_range, std::views::iota(begin, end) | std::views::transform(Variable)};
}

std::vector<Expr> OwnIndices(const Stage& stage) { return Variables(0, stage.rank()); }

Facts FactsOf(const Stage& stage) {
  Facts facts;
  for (int id = 0; id < stage.variable_count(); ++id) facts.Bind(id, stage.axis(id).extent);
  return facts;
}

void ForEachExpr(const Stage& stage, absl::FunctionRef<void(const Expr&)> visit) {
  for (const Expr& value : stage.values) visit(value);
  if (!stage.reduction) return;
  for (const Axis& axis : stage.reduction->axes) visit(axis.extent);
}

void ChangeEachExpr(Stage& stage, absl::FunctionRef<Expr(const Expr&)> change) {
  for (Expr& value : stage.values) value = change(value);
  if (!stage.reduction) return;
  for (Axis& axis : stage.reduction->axes) axis.extent = change(axis.extent);
}

std::vector<Expr> Reads(const Stage& stage) {
  std::vector<Expr> reads;
  ForEachExpr(stage, [&](const Expr& expr) {
    Visit(expr, [&](const Expr& node) {
      if (node->op == Op::kRead) reads.push_back(node);
    });
  });
  return reads;
}

std::vector<int> Producers(const Stage& stage) {
  std::vector<int> ids;
  for (const Expr& read : Reads(stage)) ids.push_back(read->id);
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

bool BoundsReduction(const Stage& stage, int tensor) {
  const auto is_read = [&](const Expr& node) {
    return node->op == Op::kRead && node->id == tensor;
  };
  return stage.reduction && std::ranges::any_of(stage.reduction->axes, [&](const Axis& axis) {
           return Contains(axis.extent, is_read);
         });
}

std::vector<int> TopologicalOrder(const Program& program) {
  struct Visit {
    int stage;
    bool leaving;
  };
  std::vector<Visit> stack;
  for (int id = static_cast<int>(program.stages.size()) - 1; id >= 0; --id) {
    if (program.stages[id].role == Role::kOutput) stack.push_back({id, false});
  }
  std::vector<bool> entered(program.stages.size());
  std::vector<int> order;
  while (!stack.empty()) {
    const auto [id, leaving] = stack.back();
    stack.pop_back();
    if (leaving) order.push_back(id);
    if (entered[id]) continue;
    entered[id] = true;
    stack.push_back({id, true});
    const std::vector<int> producers = Producers(program.stages[id]);
    for (auto producer = producers.rbegin(); producer != producers.rend(); ++producer) {
      stack.push_back({*producer, false});
    }
  }
  return order;
}

std::vector<std::vector<int>> Readers(const Program& program) {
  std::vector<std::vector<int>> readers(program.stages.size());
  for (int id : TopologicalOrder(program)) {
    for (int producer : Producers(program.stages[id])) readers[producer].push_back(id);
  }
  return readers;
}

std::vector<bool> ConstantStages(const Program& program) {
  std::vector<bool> constant(program.stages.size());
  for (int id : TopologicalOrder(program)) {
    const Stage& stage = program.stages[id];
    constant[id] = stage.role != Role::kInput && stage.role != Role::kOutput && !IsOpen(stage) &&
                   std::ranges::all_of(Producers(stage), [&](int from) { return constant[from]; });
  }
  return constant;
}

std::vector<bool> WhollyNeeded(const Program& program) {
  std::vector<bool> needed(program.stages.size());
  const std::vector<int> order = TopologicalOrder(program);
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Stage& reader = program.stages[*id];
    if (reader.role == Role::kOutput) needed[*id] = true;
    bool always = needed[*id];
    for (int variable = 0; variable < reader.variable_count(); ++variable)
      always &= IsPositiveSize(reader.axis(variable).extent);
    if (!always) continue;
    for (const Expr& value : reader.values) MarkCovered(program, reader, value, needed);
  }
  return needed;
}

bool MaySkipCheck(const Program& program, int stage) {
  bool checks = false;
  ForEachExpr(program.stages[stage], [&](const Expr& expr) { checks |= HasCheck(expr); });
  return checks && !WhollyNeeded(program)[stage];
}

int WidestBytes(const Stage& stage) {
  int widest = 1;
  for (const Expr& value : stage.values) {
    widest = std::max(widest, Bytes(value->type));
    Visit(value, [&](const Expr& node) {
      if (node->type != Type::kI64) widest = std::max(widest, Bytes(node->type));
    });
  }
  return widest;
}

Reduction Search(std::vector<Axis> axes, Type type, bool greatest) {
  const Expr a = Partial(type, 0, 0);
  const Expr b = Partial(type, 1, 0);
  const Expr a_position = Partial(Type::kI64, 0, 1);
  const Expr b_position = Partial(Type::kI64, 1, 1);
  const Expr earlier = LessEqual(a_position, b_position);
  Expr keep = Or(greatest ? Less(b, a) : Less(a, b), And(Equal(a, b), earlier));
  if (IsFloat(type)) keep = Or(keep, And(Make(Op::kNotEqual, {a, a}), Or(Equal(b, b), earlier)));
  // The identity's position wins only where nothing is better than the worst value, and then 0 is
  // the answer anyway.
  const Expr worst(Node{.type = type, .bits = greatest ? Lowest(type) : Highest(type)});
  return {std::move(axes), {worst, 0}, {Select(keep, a, b), Select(keep, a_position, b_position)}};
}

bool IsFloatSum(const Reduction& reduction) {
  const Expr& combiner = reduction.combiner[0];
  return reduction.combiner.size() == 1 && combiner->op == Op::kAdd && IsFloat(combiner->type);
}

Expr InRange(const Program& program, const Expr& read) {
  Expr inside = Boolean(true);
  for (int n = 0; n < read->args.size(); ++n) {
    const Expr& extent = program.stages[read->id].axes[n].extent;
    inside = And(And(inside, LessEqual(0, read[n])), Less(read[n], extent));
  }
  return inside;
}

}  // namespace hone::ir
