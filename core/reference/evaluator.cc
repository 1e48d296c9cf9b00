#include "core/reference/evaluator.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "core/ir/linear.h"

namespace hone::reference {
namespace {

using ir::Expr;
using ir::Op;
using ir::Scalar;

// Unwinds an evaluation. It never leaves this file.
struct Failure {
  absl::Status status;
};

[[noreturn, gnu::noinline]] void FailCheck(const ir::Program& program, int check) {
  throw Failure{absl::OutOfRangeError(program.checks[check])};
}

[[noreturn, gnu::noinline]] void FailRead(const ir::Stage& reader, const ir::Stage& tensor,
                                          int64_t index) {
  throw Failure{absl::InternalError(
      absl::StrFormat("%s reads %s at the unchecked index %d, which is out of range", reader.name,
                      tensor.name, index))};
}

}  // namespace

// One element in the making.
struct Evaluator::Frame {
  const ir::Stage& stage;
  Position variables;
  Values partials[2];  // What is folded so far, and the next term.
};

// Most nodes are leaves, which take no call.
[[gnu::always_inline]] inline Scalar Evaluator::Evaluate(const Expr& expr, const Frame& frame) {
  if (expr->op == Op::kVariable) return frame.variables[expr->id];
  if (expr->op == Op::kConstant) return expr->bits;
  return expr->op == Op::kRead ? Read(expr, frame, nullptr) : Operate(expr, frame);
}

Evaluator::Evaluator(const ir::Program& program, absl::Span<const TensorView> inputs,
                     int64_t max_work)
    : program_(program),
      memory_(program, inputs),
      memo_(program, [this](int id, int64_t offset) { return Compute(id, offset); }),
      max_work_(max_work) {}

absl::StatusOr<std::vector<Tensor>> Evaluator::Outputs() try {
  const std::vector<std::vector<int>> readers = Readers(program_);
  for (int id : TopologicalOrder(program_)) {
    if (!program_.stages[id].computed()) continue;
    Fill(id);
    for (int producer : Producers(program_.stages[id])) {
      if (program_.stages[producer].role == ir::Role::kTemporary && readers[producer].back() == id)
        memory_.Take(producer);
    }
  }
  std::vector<Tensor> outputs;
  for (int id : OutputIds(program_)) outputs.push_back(std::move(memory_.Take(id)[0]));
  return outputs;
} catch (const Failure& failure) {
  return failure.status;
}

absl::StatusOr<Scalar> Evaluator::Element(int stage, int64_t offset) try {
  return memo_.Demand(stage, offset, 0);
} catch (const Failure& failure) {
  return failure.status;
}

void Evaluator::Fill(int id) {
  const ir::Stage& stage = program_.stages[id];
  std::vector<Tensor> components;
  components.reserve(stage.types.size());
  for (int n = 0; n < stage.types.size(); ++n) components.push_back(Zeros(stage, n));
  const int64_t count = ElementCount(stage);
  for (int64_t offset = 0; offset < count; ++offset) {
    const Values values = Compute(id, offset);
    for (size_t n = 0; n < values.size(); ++n) Store(components[n], offset, values[n]);
  }
  memory_.Put(id, std::move(components));
}

void Evaluator::Spend(int64_t work) {
  if (work > max_work_ - work_)
    throw Failure{absl::ResourceExhaustedError("the program is too large to interpret")};
  work_ += work;
}

Evaluator::Values Evaluator::Compute(int id, int64_t offset) {
  const ir::Stage& stage = program_.stages[id];
  Frame frame{stage, PositionOf(memory_[id].shape, offset)};
  Values& result = frame.partials[0];
  Spend(stage.values[0]->size + 16);
  if (!stage.reduction) {
    for (const Expr& value : stage.values) result.push_back(Evaluate(value, frame));
    return result;
  }
  for (const Expr& identity : stage.reduction->identity) result.push_back(identity->bits);
  frame.variables.resize(stage.variable_count());
  frame.partials[1].resize(result.size());
  Fold(frame, stage.rank());
  if (IsFloatSum(*stage.reduction)) result[0] = Convert(ir::Type::kF64, stage.types[0], result[0]);
  return result;
}

void Evaluator::Fold(Frame& frame, int variable) {
  const ir::Stage& stage = frame.stage;
  const int64_t extent = Evaluate(stage.axis(variable).extent, frame);
  if (extent <= 0) return;
  int64_t& index = frame.variables[variable];
  if (variable + 1 < stage.variable_count()) {
    Spend(extent);
    for (index = 0; index < extent; ++index) Fold(frame, variable + 1);
    return;
  }
  Spend(ir::SaturatingProduct(extent, stage.values[0]->size));
  auto& [total, term] = frame.partials;
  if (IsFloatSum(*stage.reduction)) {
    double sum = ir::ToReal(total[0]);
    for (index = 0; index < extent; ++index) sum += ir::ToReal(Evaluate(stage.values[0], frame));
    total[0] = ir::FromReal(sum);
    return;
  }
  Values next(total.size());
  for (index = 0; index < extent; ++index) {
    for (size_t n = 0; n < term.size(); ++n) term[n] = Evaluate(stage.values[n], frame);
    for (size_t n = 0; n < term.size(); ++n)
      next[n] = Evaluate(stage.reduction->combiner[n], frame);
    for (size_t n = 0; n < term.size(); ++n) total[n] = next[n];
  }
}

Scalar Evaluator::Read(const Expr& read, const Frame& frame, const Expr* fill) {
  const Memory::Slot& slot = memory_[read->id];
  const int64_t* extent = slot.shape.data();
  uint64_t offset = 0;
  bool inside = true;
  for (const Expr& arg : read->args) {
    const int64_t index = Evaluate(arg, frame);
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(*extent)) [[unlikely]] {
      if (fill == nullptr) FailRead(frame.stage, program_.stages[read->id], index);
      inside = false;
    }
    offset = offset * *extent++ + index;
  }
  if (!inside) return Evaluate(*fill, frame);
  if (slot.data.empty()) return memo_.Get(read->id, static_cast<int64_t>(offset), read->component);
  return Load(read->type, slot.data[read->component], static_cast<int64_t>(offset));
}

Scalar Evaluator::Operate(const Expr& expr, const Frame& frame) {
  switch (expr->op) {
    case Op::kPartial:
      return frame.partials[expr->id][expr->component];
    case Op::kPad:
      return Read(expr[0], frame, &expr[1]);
    case Op::kChecked: {
      const int64_t index = Evaluate(expr[0], frame);
      if (index < 0 || index >= Evaluate(expr[1], frame)) FailCheck(program_, expr->id);
      return index;
    }
    case Op::kSelect:
      return Evaluate(expr[Evaluate(expr[0], frame) != 0 ? 1 : 2], frame);
    case Op::kAnd:
      return Evaluate(expr[0], frame) != 0 ? Evaluate(expr[1], frame) : 0;
    case Op::kOr:
      return Evaluate(expr[0], frame) != 0 ? 1 : Evaluate(expr[1], frame);
    case Op::kCast:
      return Convert(expr[0]->type, expr->type, Evaluate(expr[0], frame));
    default: {
      const Scalar a = Evaluate(expr[0], frame);
      const Scalar b = expr->args.size() > 1 ? Evaluate(expr[1], frame) : 0;
      return Apply(expr->op, expr[0]->type, a, b);
    }
  }
}

}  // namespace hone::reference
