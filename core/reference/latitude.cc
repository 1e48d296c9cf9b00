#include "core/reference/latitude.h"

#include <algorithm>

namespace hone::reference {
namespace {

using ir::Expr;
using ir::Op;

// An uncertain index or extent is tried at up to this many values; past that, anything goes.
constexpr Number kMaxChoices = 1 << 16;

// The part of `index` that is in [0, extent).
Range Clip(const Range& index, Number extent) {
  const Range clipped{std::max<Number>(0, index.low), std::min(index.high, extent - 1)};
  return clipped.has_numbers() ? clipped : Range();
}

}  // namespace

struct Latitude::Frame {
  const ir::Stage& stage;
  Position variables;
  Ranges partials[2];  // What is folded so far, and the next term.
};

Latitude::Latitude(const ir::Program& program, absl::Span<const TensorView> inputs)
    : program_(program),
      memory_(program, inputs),
      memo_(program, [this](int id, int64_t offset) { return Compute(id, offset); }) {}

Latitude::Ranges Latitude::Compute(int id, int64_t offset) {
  const ir::Stage& stage = program_.stages[id];
  Frame frame{stage, PositionOf(memory_[id].shape, offset)};
  Ranges& result = frame.partials[0];
  if (!stage.reduction) {
    for (const Expr& value : stage.values) result.push_back(Evaluate(value, frame));
    return result;
  }
  frame.variables.resize(stage.variable_count());
  for (const Expr& identity : stage.reduction->identity)
    result.push_back(Evaluate(identity, frame));
  const bool product =
      result.size() == 1 && stage.reduction->combiner[0]->op == Op::kMul && IsFloat(stage.types[0]);
  const bool bounded = IsFloatSum(*stage.reduction) ? Accumulate<SumRange>(frame)
                       : product                    ? Accumulate<ProductRange>(frame)
                                                    : Fold(frame);
  if (!bounded) std::ranges::transform(stage.types, result.begin(), Range::All);
  return result;
}

// Tells `visit` whether each term is certain to be folded. False if there are too many to try.
bool Latitude::ForEachTerm(Frame& frame, int variable, bool certain,
                           absl::FunctionRef<void(bool)> visit) {
  if (variable == frame.stage.variable_count()) {
    visit(certain);
    return true;
  }
  const Range extent = Evaluate(frame.stage.axis(variable).extent, frame);
  if (extent.high - std::max<Number>(extent.low, 0) > kMaxChoices) return false;
  for (int64_t index = 0; index < extent.high; ++index) {
    frame.variables[variable] = index;
    if (!ForEachTerm(frame, variable + 1, certain && index < extent.low, visit)) return false;
  }
  return true;
}

template <typename Accumulator>
bool Latitude::Accumulate(Frame& frame) {
  Accumulator accumulator(frame.stage.types[0]);
  Range& result = frame.partials[0][0];  // The identity, until the end.
  const bool bounded = ForEachTerm(frame, frame.stage.rank(), true, [&](bool certain) {
    Range term = Evaluate(frame.stage.values[0], frame);
    if (!certain) term.Include(result);
    accumulator.Add(term);
  });
  result = accumulator.Result();
  return bounded;
}

// Any other combiner is exact, so one order stands for all.
bool Latitude::Fold(Frame& frame) {
  const ir::Stage& stage = frame.stage;
  return ForEachTerm(frame, stage.rank(), true, [&](bool certain) {
    frame.partials[1].clear();
    for (const Expr& value : stage.values) frame.partials[1].push_back(Evaluate(value, frame));
    Ranges next = certain ? Ranges(stage.values.size()) : frame.partials[0];
    for (size_t n = 0; n < next.size(); ++n)
      next[n].Include(Evaluate(stage.reduction->combiner[n], frame));
    frame.partials[0] = next;
  });
}

// An index out of range lies on a path that is never taken, and adds nothing.
Range Latitude::Read(const Expr& read, const Frame& frame, const Expr* fill) {
  const Memory::Slot& slot = memory_[read->id];
  Position first;
  Position counts;
  Number choices = 1;
  bool leaves = false;
  for (size_t axis = 0; axis < slot.shape.size(); ++axis) {
    const Range index = Evaluate(read->args[axis], frame);
    const Range inside = Clip(index, slot.shape[axis]);
    leaves |= index.low < 0 || index.high >= slot.shape[axis];
    first.push_back(inside.has_numbers() ? static_cast<int64_t>(inside.low) : 0);
    counts.push_back(inside.has_numbers() ? static_cast<int64_t>(inside.high - inside.low) + 1 : 0);
    choices *= counts.back();
  }
  if (choices > kMaxChoices) return Range::All(read->type);

  Range result = leaves && fill != nullptr ? Evaluate(*fill, frame) : Range();
  for (int64_t choice = 0; choice < choices; ++choice) {
    const Position step = PositionOf(counts, choice);
    int64_t offset = 0;
    for (size_t axis = 0; axis < step.size(); ++axis)
      offset = offset * slot.shape[axis] + first[axis] + step[axis];
    result.Include(slot.data.empty()
                       ? memo_.Get(read->id, offset, read->component)
                       : Range::Of(read->type, Load(read->type, slot.data[0], offset)));
  }
  return result;
}

Range Latitude::Evaluate(const Expr& expr, const Frame& frame) {
  switch (expr->op) {
    case Op::kConstant:
      return Range::Of(expr->type, expr->bits);
    case Op::kVariable:
      return Range::Of(expr->type, frame.variables[expr->id]);
    case Op::kPartial:
      return frame.partials[expr->id][expr->component];
    case Op::kRead:
      return Read(expr, frame, nullptr);
    case Op::kPad:
      return Read(expr[0], frame, &expr[1]);
    case Op::kChecked:
      return Clip(Evaluate(expr[0], frame), Evaluate(expr[1], frame).high);
    case Op::kSelect:
    case Op::kAnd:
    case Op::kOr: {
      const Range condition = Evaluate(expr[0], frame);
      Range result;
      if (condition.contains(1))
        result.Include(expr->op == Op::kOr ? Range{1, 1} : Evaluate(expr[1], frame));
      if (condition.contains(0))
        result.Include(expr->op == Op::kAnd ? Range{0, 0} : Evaluate(expr->args.back(), frame));
      return result;
    }
    case Op::kCast:
      return Convert(expr[0]->type, expr->type, Evaluate(expr[0], frame));
    default: {
      const Range a = Evaluate(expr[0], frame);
      // `x != x` asks only about NaN, however wide the range of x.
      const bool compares = expr->op >= Op::kEqual && expr->op <= Op::kLessEqual;
      if (expr->args.size() == 1 || (compares && expr[0] == expr[1]))
        return Apply(expr->op, expr[0]->type, a);
      return Apply(expr->op, expr[0]->type, a, Evaluate(expr[1], frame));
    }
  }
}

}  // namespace hone::reference
