#include <utility>

#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Facts;
using schedule::LoopKind;

class Simplifier {
 public:
  Simplifier(const LoopProgram& program, Unrolling unrolling)
      : program_(program), unrolling_(unrolling) {}

  Block Run(const Block& block, const Facts& facts) const {
    Block result;
    for (const Statement& statement : block) {
      if (statement.kind == Statement::Kind::kFor) {
        Append(result, Loop(statement, facts));
      } else if (statement.kind == Statement::Kind::kIf) {
        Append(result, Test(statement.value, statement.body, statement.otherwise, facts));
      } else {
        Block simple = {statement};
        ChangeEachExpr(simple, [&](const Expr& expr) { return ReadTables(facts.Simplify(expr)); });
        Append(result, std::move(simple));
      }
    }
    return result;
  }

 private:
  Expr ReadTables(const Expr& expr) const {
    if (unrolling_ == Unrolling::kLater) return expr;
    Expr read = ir::MapArgs(expr, [&](const Expr& arg) { return ReadTables(arg); });
    if (read->op == ir::Op::kLoad) {
      const std::vector<Expr>& table = program_.buffers[read->id].table;
      const int64_t index = ir::AsInteger(read[0]).value_or(-1);
      return index >= 0 && index < table.size() ? table[index] : read;
    }
    if (read->op != ir::Op::kFma || read[0]->op != ir::Op::kConstant) return read;
    if (read[0]->real() == 1) return read[2] + read[1];
    if (read[0]->real() == -1) return read[2] - read[1];
    const bool dropped = read[0]->real() == 0 && expr[0]->op == ir::Op::kLoad &&
                         program_.buffers[expr[0]->id].coefficients;
    return dropped ? read[2] : read;
  }

  Block Assuming(const Expr& condition, const Block& block, Facts facts) const {
    if (block.empty()) return {};
    facts.Assume(condition);
    return Run(block, facts);
  }

  Block Test(const Expr& given, const Block& body, const Block& otherwise,
             const Facts& facts) const {
    const Expr condition = facts.Simplify(given);
    if (ir::AsInteger(condition)) return Run(ir::IsTrue(condition) ? body : otherwise, facts);
    Statement test = If(condition, Assuming(condition, body, facts),
                        Assuming(ir::Not(condition), otherwise, facts));
    if (test.body.empty() && test.otherwise.empty() && !ir::HasCheck(condition)) return {};
    return {std::move(test)};
  }

  Block Loop(const Statement& loop, const Facts& outside) const {
    Expr extent = outside.Simplify(loop.value);
    const int64_t most = std::min(outside.Bounds(extent).max, Facts().Bounds(loop.value).max);
    const bool unrolls = loop.loop == LoopKind::kUnrolled && unrolling_ == Unrolling::kNow;
    Facts inside = outside;
    if (unrolls || (most <= 1 && loop.loop != LoopKind::kVector)) {
      Block result;
      Block* place = &result;
      for (int64_t iteration = 0; iteration < std::max<int64_t>(most, 1); ++iteration) {
        inside.Fix(loop.id, iteration);
        const Expr runs = inside.Simplify(ir::Less(iteration, extent));
        if (!ir::HasDimension(runs) || ir::HasCheck(runs)) {
          Append(*place, Test(runs, loop.body, {}, inside));
          continue;
        }
        // Each test inside the one before, so that the first to fail skips the rest.
        place = &place->emplace_back(If(runs, Assuming(runs, loop.body, inside))).body;
      }
      return result;
    }
    if (most <= 0 && !ir::HasCheck(extent)) return {};
    // The fact that bounds an open tile here may be of no use once a loop around it is fixed.
    if (IsTile(loop) && ir::HasDimension(extent) && Facts().Bounds(extent).max > most)
      extent = ir::Min(extent, most);
    inside.Bind(loop.id, extent);
    Statement result = For(loop.id, extent, Run(loop.body, inside), loop.loop);
    result.reduces = loop.reduces;
    result.lanes = loop.lanes;
    if (result.body.empty() && !ir::HasCheck(extent)) return {};
    return {std::move(result)};
  }

  const LoopProgram& program_;
  Unrolling unrolling_;
};

}  // namespace

Block Simplify(const LoopProgram& program, const Block& block, const Facts& facts,
               Unrolling unrolling) {
  return Simplifier(program, unrolling).Run(block, facts);
}

}  // namespace hone::lower
