// The plain definition of each of a GPU's instructions, in loads, stores and barriers.
#include "core/lower/gpu/matrix.h"
#include "core/lower/gpu/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using Kind = Statement::Kind;

class Expander {
 public:
  Expander(const target::Target& target, const Grid& grid, Plan& plan, LoopProgram& program)
      : target_(target),
        grid_(grid),
        plan_(plan),
        program_(program),
        warp_(grid.thread() / target::kWarp * target::kWarp),
        line_(grid.thread() % target::kWarp / 4),
        word_(grid.thread() % 4) {}

  Block Run(const Block& block) {
    Block result;
    for (const Statement& statement : block) {
      if (IsMissing(statement)) {
        Append(result, Expand(statement));
        continue;
      }
      Statement& copy = result.emplace_back(statement);
      copy.body = Run(statement.body);
      copy.otherwise = Run(statement.otherwise);
    }
    return result;
  }

 private:
  bool IsMissing(const Statement& statement) const {
    if (statement.kind == Kind::kExchange) return target_.isa != target::Isa::kCuda;
    if (statement.kind == Kind::kAsyncCopy &&
        statement.lanes * ir::Bytes(statement.value->type) < target::kNarrowestAsyncCopy)
      return true;
    return statement.kind >= Kind::kAsyncCopy && !target_.gpu.has_matrix_instructions();
  }

  Block Expand(Statement statement) {
    switch (statement.kind) {
      case Kind::kAsyncCopy:
        statement.kind = Kind::kCopy;
        return {std::move(statement)};
      case Kind::kExchange:
        return Exchange(statement);
      case Kind::kLoadMatrix:
      case Kind::kLoadTransposed:
        return {LoadPieces(statement)};
      case Kind::kMultiply:
        return Multiply(statement);
      case Kind::kGroupMultiply:
        return {GroupMultiply(statement)};
      default:
        return {};
    }
  }

  Statement Repeat(int64_t count, absl::FunctionRef<Statement(const Expr&)> body) {
    const int variable = plan_.AddVariable(absl::StrCat("n", plan_.variables.size()), count);
    return For(variable, count, {body(ir::Variable(variable))});
  }

  // Shared memory with `count` elements for each thread.
  int AddMailboxes(ir::Type type, int64_t count) {
    program_.buffers.push_back({"mailboxes", type, Scope::kBlock, {grid_.threads, count}});
    return static_cast<int>(program_.buffers.size()) - 1;
  }

  Block Exchange(const Statement& exchange) {
    const ir::Type type = exchange.value->type;
    const int boxes = AddMailboxes(type, 1);
    const Expr other = ir::Make(ir::Op::kBitXor, {grid_.thread(), exchange.mask});
    return {Store(boxes, grid_.thread(), exchange.value),
            {.kind = Kind::kBarrier},
            Store(exchange.id, exchange.index, Load(type, boxes, other)),
            {.kind = Kind::kBarrier}};
  }

  Statement LoadPieces(const Statement& load) {
    const int64_t word = WordOf(program_.buffers[load.id]);
    return Repeat(load.lanes * word, [&](const Expr& n) {
      Expr line = line_;
      Expr element = word_ * word + n % word;
      if (load.kind == Kind::kLoadTransposed) std::swap(line, element);
      const Expr start =
          ir::Substitute(load.value[0], grid_.thread()->id, warp_ + n / word * 8 + line);
      return Store(load.id, load.index + n,
                   Load(load.value->type, load.value->id, start + element));
    });
  }

  Block Multiply(const Statement& multiply) {
    const ir::Type type = program_.buffers[multiply.id].type;
    const std::array operands = {program_.buffers[multiply.operands[0]],
                                 program_.buffers[multiply.operands[1]]};
    const int64_t word = WordOf(operands[0]);
    const int64_t columns = 2 * PairsOf(operands[1]);
    std::array<int, 2> boxes{};
    Block block;
    for (int side : {0, 1}) {
      const int64_t count = operands[side].elements();
      boxes[side] = AddMailboxes(operands[side].type, count);
      block.push_back(Repeat(count, [&](const Expr& n) {
        return Store(boxes[side], grid_.thread() * count + n,
                     Load(operands[side].type, multiply.operands[side], n));
      }));
    }
    const auto element = [&](int side, const Expr& pair, const Expr& line, const Expr& term) {
      const Expr owner = warp_ + line * 4 + term / word % 4;
      const Expr slot = (pair * 2 + term / (4 * word)) * word + term % word;
      return ir::Cast(
          type, Load(operands[side].type, boxes[side], owner * operands[side].elements() + slot));
    };
    block.push_back({.kind = Kind::kBarrier});
    block.push_back(Repeat(PairsOf(operands[0]) * columns, [&](const Expr& n) {
      const Expr slot = multiply.index + n;
      return Repeat(8 * word, [&](const Expr& term) {
        return Store(multiply.id, slot,
                     Load(type, multiply.id, slot) +
                         element(0, n / columns, line_, term) *
                             element(1, n % columns / 2, word_ * 2 + n % 2, term));
      });
    }));
    block.push_back({.kind = Kind::kBarrier});
    return block;
  }

  Statement GroupMultiply(const Statement& multiply) {
    const ir::Type type = program_.buffers[multiply.id].type;
    const int64_t columns = multiply.lanes / 4;
    const auto element = [&](int side, const Expr& line, const Expr& term) {
      const Expr& first = side == 0 ? multiply.value : multiply.mask;
      const int64_t width = program_.buffers[first->id].panels->width;
      const Expr offset = multiply.operands[side] != 0 ? term * width + line : line * width + term;
      return ir::Cast(type, Load(first->type, first->id, first[0] + offset));
    };
    return Repeat(2 * columns, [&](const Expr& n) {
      const Expr slot = multiply.index + n;
      const Expr row = warp_ % target::kGroup / 2 + n / columns * 8 + line_;
      const Expr column = n % columns / 2 * 8 + word_ * 2 + n % 2;
      return Repeat(8 * WordOf(program_.buffers[multiply.value->id]), [&](const Expr& term) {
        return Store(
            multiply.id, slot,
            Load(type, multiply.id, slot) + element(0, row, term) * element(1, column, term));
      });
    });
  }

  const target::Target& target_;
  const Grid& grid_;
  Plan& plan_;
  LoopProgram& program_;
  const Expr warp_;  // Its first thread.
  const Expr line_;
  const Expr word_;
};

}  // namespace

Block ExpandMissing(const target::Target& target, const Grid& grid, Plan& plan,
                    LoopProgram& program, const Block& block) {
  return Expander(target, grid, plan, program).Run(block);
}

}  // namespace hone::lower
