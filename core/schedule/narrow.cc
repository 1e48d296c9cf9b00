// The steps for narrow types.
#include "core/schedule/narrow.h"

#include <algorithm>

#include "core/schedule/schedule.h"
#include "core/status/macros.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;

std::optional<Type> Narrowest(ir::Interval range) {
  if (range.within(0, UINT8_MAX)) return Type::kU8;
  if (range.within(INT8_MIN, INT8_MAX)) return Type::kI8;
  if (range.within(INT16_MIN, INT16_MAX)) return Type::kI16;
  return std::nullopt;
}

// `expr`, for a `tensor` that now holds the wider `type`.
Expr ReadWidened(const Expr& expr, int tensor, Type type) {
  const auto inside = [&](const Expr& arg) { return ReadWidened(arg, tensor, type); };
  const Expr& source = expr->op == Op::kCast ? expr[0] : expr;
  const Expr& read = source->op == Op::kPad ? source[0] : source;
  if (read->op != Op::kRead || read->id != tensor) return ir::MapArgs(expr, inside);
  Expr wide = ir::Read(type, tensor, ir::MapArgs(read, inside)->args);
  if (source->op == Op::kPad) {
    // A constant's bits do not depend on its width.
    const Expr& fill = source[1];
    wide = ir::Make(Op::kPad, {wide, fill->op == Op::kConstant
                                         ? Expr(ir::Node{.type = type, .bits = fill->bits})
                                         : ir::Cast(type, inside(fill))});
  }
  return ir::Cast(expr->type, wide);
}

// The factor of `sum` that is its one read of `tensor` less a zero point, if that fits 16 bits.
std::optional<int> ShiftedFactor(const ir::Stage& sum, int tensor, bool constant) {
  if (!NarrowFactors(sum) ||
      std::ranges::count(ir::Reads(sum), tensor, [](const Expr& read) { return read->id; }) != 1)
    return std::nullopt;
  // A zero point that is read on every call would take a constant copy out of `create`.
  const auto varies = [&](const Expr& node) {
    return node->op == Op::kVariable || node->op == Op::kChecked ||
           (constant && node->op == Op::kRead);
  };
  for (int side : {0, 1}) {
    const Expr& factor = sum.values[0][side];
    if (factor->op == Op::kSub && factor[0]->op == Op::kCast && factor[0][0]->op == Op::kRead &&
        factor[0][0]->id == tensor && !ir::Contains(factor[1], varies))
      return side;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::array<Type, 2>> NarrowFactors(const ir::Stage& stage) {
  if (!stage.reduction || stage.values.size() != 1) return std::nullopt;
  const Expr& term = stage.values[0];
  if (stage.reduction->combiner[0]->op != Op::kAdd || term->op != Op::kMul ||
      (term->type != Type::kI32 && term->type != Type::kU32))
    return std::nullopt;
  const ir::Facts facts = ir::FactsOf(stage);
  const std::optional<Type> left = Narrowest(facts.Bounds(term[0]));
  const std::optional<Type> right = Narrowest(facts.Bounds(term[1]));
  if (!left || !right) return std::nullopt;
  return std::array{*left, *right};
}

std::optional<std::array<Type, 2>> HalfFactors(const ir::Stage& stage) {
  if (!stage.reduction || !ir::IsFloatSum(*stage.reduction)) return std::nullopt;
  const Expr& term = stage.values[0];
  const auto is_half = [](const Expr& factor) {
    return factor->op == Op::kCast && ir::IsHalf(factor[0]->type);
  };
  if (term->op != Op::kMul || !std::ranges::all_of(term->args, is_half) ||
      term[0][0]->type != term[1][0]->type)
    return std::nullopt;
  return std::array{term[0][0]->type, term[1][0]->type};
}

bool CanWiden(Type type) { return type == Type::kU8 || type == Type::kI8 || ir::IsHalf(type); }

absl::Status Schedule::Widen(int stage) {
  ir::Stage& widened = program_.stages[stage];
  const Type narrow = widened.types[0];
  if (widened.role != ir::Role::kTemporary || widened.reduction || widened.types.size() > 1 ||
      !CanWiden(narrow)) {
    return Refusal("`", widened.name,
                   "` cannot be widened: only a copy or a `let` of 8-bit integers or 16-bit floats "
                   "can, and not a reduction");
  }
  const Type type = ir::IsHalf(narrow) ? Type::kF32 : Type::kI16;
  widened.types = {type};
  const std::vector<int> readers = ReadersOf(stage);
  // The copy takes a zero point off, so that the tiles need not.
  if (readers.size() == 1 && type == Type::kI16 && !nests_[stage].compute_at) {
    ir::Stage& sum = program_.stages[readers[0]];
    if (const auto side = ShiftedFactor(sum, stage, ir::ConstantStages(program_)[stage])) {
      std::vector<Expr> factors = sum.values[0]->args;
      widened.values[0] = ir::Cast(factors[*side]->type, widened.values[0]) - factors[*side][1];
      factors[*side] = Expr(factors[*side][0]);
      sum.values[0] = factors[0] * factors[1];
      NoteReads(stage);
    }
  }
  widened.values = {ir::Cast(type, widened.values[0])};
  for (int reader : readers) {
    ir::ChangeEachExpr(program_.stages[reader],
                       [&](const Expr& expr) { return ReadWidened(expr, stage, type); });
  }
  return absl::OkStatus();
}

absl::Status Schedule::Tensorize(int stage, int loop) {
  const Place place{stage, loop};
  HONE_RETURN_IF_ERROR(CheckPlain(place));
  const auto refuse = [&](const char* reason) {
    return Refusal(Describe(place), " cannot be tensorised: ", reason);
  };
  Nest& nest = nests_[stage];
  if (!nest.loops[loop].reduces) return refuse("it is not a reduction's");
  if (nest.tensorized) return refuse("another of the stage's loops is");
  auto factors = NarrowFactors(program_.stages[stage]);
  if (!factors) factors = HalfFactors(program_.stages[stage]);
  if (!factors) {
    return refuse(
        "the stage is not a 32-bit sum of products of two factors that fit u8, i8 or i16, or that "
        "are both f16 or bf16");
  }
  nest.loops[loop].kind = LoopKind::kUnrolled;
  nest.tensorized = loop;
  nest.factors = *factors;
  return absl::OkStatus();
}

}  // namespace hone::schedule
