#include <algorithm>
#include <utility>

#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;

// The index of an access's first lane.
Expr Start(const Expr& index) { return index->op == Op::kRamp ? index[0] : index; }

// One load for all of `factors`, if they are casts of neighbouring elements in every lane.
std::optional<Expr> LoadTogether(const std::vector<Expr>& factors, Type operand) {
  const int count = static_cast<int>(factors.size());
  const Expr& first = factors[0]->op == Op::kCast ? factors[0][0] : factors[0];
  if (first->op != Op::kLoad || !ir::IsInteger(first->type) ||
      ir::Bytes(first->type) > ir::Bytes(operand))
    return std::nullopt;
  const Expr& index = first[0];
  if (first->lanes > 1 &&
      (index->op != Op::kRamp || ir::AsInteger(index[1]).value_or(1) % count != 0))
    return std::nullopt;
  for (int n = 0; n < count; ++n) {
    const Expr start = ir::Linear(Start(index) + n).ToExpr();
    const Expr at = first->lanes > 1 ? Ramp(start, index[1], first->lanes) : start;
    if (factors[n] != ir::Cast(factors[0]->type, Load(first->type, first->id, at, first[1])))
      return std::nullopt;
  }
  const Type pair = ir::IsSigned(first->type) ? Type::kI16 : Type::kU16;
  return Load(count * ir::Bytes(first->type) == 4 ? Type::kI32 : pair, first->id, index, first[1]);
}

// An operand of kDot: `factors` side by side in each lane as `operand`s, then zeros.
Expr Word(std::vector<Expr> factors, Type operand) {
  const int lanes = factors[0]->lanes;
  if (std::ranges::all_of(factors, [](const Expr& one) { return one->op == Op::kBroadcast; })) {
    for (Expr& factor : factors) factor = Expr(factor[0]);
    return Broadcast(Word(std::move(factors), operand), lanes);
  }
  const int bits = ir::Bits(operand);
  if (factors.size() * bits == 32) {
    if (const std::optional<Expr> load = LoadTogether(factors, operand)) return *load;
  }
  const auto constant = [&](int value) { return Broadcast(ir::Integer(Type::kI32, value), lanes); };
  Expr word;
  for (int n = 0; n < factors.size(); ++n) {
    const Expr low =
        ir::Make(Op::kBitAnd, {ir::Cast(Type::kI32, factors[n]), constant((1 << bits) - 1)});
    word = n == 0
               ? low
               : ir::Make(Op::kBitOr, {word, ir::Make(Op::kShiftLeft, {low, constant(n * bits)})});
  }
  return word;
}

// Holds back the terms of each accumulator until they fill an instruction, or anything else runs.
class Grouper {
 public:
  explicit Grouper(LoopProgram& program) : program_(program) {}

  Block Run(Block block) && {
    for (Statement& statement : block) {
      if (IsTerm(statement)) {
        Hold(std::move(statement));
        continue;
      }
      ReleaseAll();
      statement.body = Tensorize(program_, std::move(statement.body));
      statement.otherwise = Tensorize(program_, std::move(statement.otherwise));
      result_.push_back(std::move(statement));
    }
    ReleaseAll();
    return std::move(result_);
  }

 private:
  // Whether it is `sum = sum + a * b`, on vectors.
  bool IsTerm(const Statement& store) const {
    if (store.kind != Statement::Kind::kStore || !program_.buffers[store.id].dot) return false;
    return store.value->op == Op::kAdd && store.value[1]->op == Op::kMul;
  }

  void Hold(Statement term) {
    const int terms = program_.buffers[term.id].dot->terms;
    auto group = std::ranges::find_if(held_, [&](const Block& other) {
      return other[0].id == term.id && other[0].index == term.index && other[0].mask == term.mask;
    });
    if (group == held_.end()) group = held_.emplace(group);
    group->push_back(std::move(term));
    if (group->size() < terms) return;
    Release(*group);
    held_.erase(group);
  }

  void ReleaseAll() {
    for (const Block& group : std::exchange(held_, {})) Release(group);
  }

  void Release(const Block& group) {
    Statement& store = result_.emplace_back(group[0]);
    const target::DotProduct& dot = *program_.buffers[store.id].dot;
    std::vector<Expr> args = {store.value[0]};
    for (const int side : {0, 1}) {
      std::vector<Expr> factors;
      factors.reserve(group.size());
      for (const Statement& term : group) factors.push_back(term.value[1][side]);
      args.push_back(Word(std::move(factors), side == 0 ? dot.left : dot.right));
    }
    if (ir::IsSigned(dot.left) && ir::IsUnsigned(dot.right)) std::swap(args[1], args[2]);
    store.value = Expr(ir::Node{.op = Op::kDot,
                                .type = store.value->type,
                                .lanes = store.value->lanes,
                                .id = static_cast<int>(dot.instruction),
                                .args = std::move(args)});
    program_.features |= dot.features;
  }

  LoopProgram& program_;
  std::vector<Block> held_;
  Block result_;
};

}  // namespace

Block Tensorize(LoopProgram& program, Block block) {
  return Grouper(program).Run(std::move(block));
}

}  // namespace hone::lower
