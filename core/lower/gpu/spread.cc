#include <algorithm>

#include "core/lower/gpu/passes.h"

namespace hone::lower {
namespace {

using schedule::Level;
using schedule::LoopKind;

// Whether the whole block has a part in `statement`, or in something inside it.
bool IsCollective(const Statement& statement) {
  return statement.kind == Statement::Kind::kBarrier || statement.loop == LoopKind::kThread ||
         statement.loop == LoopKind::kBlock || std::ranges::any_of(statement.body, IsCollective) ||
         std::ranges::any_of(statement.otherwise, IsCollective);
}

// An open size may leave fewer.
int64_t MostTurns(const Plan& plan, const Statement& loop) {
  return plan.facts.Bounds(ir::Variable(loop.id)).max + 1;
}

class Spreader {
 public:
  Spreader(const Plan& plan, Grid& grid) : plan_(plan), grid_(grid) {}

  Block Run(Block block, bool in_threads) {
    Block result;
    for (Statement& statement : block) {
      if (!in_threads && !IsCollective(statement)) {
        result.push_back(If(ir::Less(grid_.thread(), 1), {std::move(statement)}));
        continue;
      }
      const bool of_threads = statement.loop == LoopKind::kThread;
      statement.body = Run(std::move(statement.body), in_threads || of_threads);
      statement.otherwise = Run(std::move(statement.otherwise), in_threads);
      if (!of_threads && statement.loop != LoopKind::kBlock) {
        result.push_back(std::move(statement));
      } else if (!plan_.strides.contains(statement.id)) {
        Append(result, std::move(statement.body));
      } else {
        // A stage's first thread loop runs on, to tell the threads that it has no use for.
        const int64_t stride = plan_.strides.at(statement.id);
        Add({statement.id, of_threads ? Level::kThread : Level::kBlock, stride,
             of_threads && !in_threads ? ir::CeilDiv(grid_.threads, stride)
                                       : MostTurns(plan_, statement)});
        result.push_back(
            If(ir::Less(ir::Variable(statement.id), statement.value), std::move(statement.body)));
      }
    }
    return result;
  }

 private:
  void Add(const Coordinate& coordinate) {
    auto place =
        std::ranges::lower_bound(grid_.coordinates, coordinate.variable, {}, &Coordinate::variable);
    if (place == grid_.coordinates.end() || place->variable != coordinate.variable)
      grid_.coordinates.insert(place, coordinate);
  }

  const Plan& plan_;
  Grid& grid_;
};

}  // namespace

bool IsDivergent(const Statement& statement) {
  return statement.loop == LoopKind::kThread || !IsCollective(statement);
}

Block Spread(const Plan& plan, Block block, Grid& grid) {
  Visit(block, [&](const Statement& loop) {
    if (loop.kind != Statement::Kind::kFor || !plan.strides.contains(loop.id)) return;
    int64_t& count = loop.loop == LoopKind::kThread ? grid.threads : grid.blocks;
    count = std::max(count, plan.strides.at(loop.id) * MostTurns(plan, loop));
  });
  // The idle turns of the outermost loop are the grid's last blocks, which need not be launched.
  Visit(block, [&](const Statement& loop) {
    if (loop.loop != LoopKind::kBlock ||
        plan.strides.at(loop.id) * MostTurns(plan, loop) != grid.blocks)
      return;
    const ir::Expr needed = plan.facts.Simplify(ir::Max(loop.value, 1) * plan.strides.at(loop.id));
    if (ir::HasDimension(needed) && ir::IsSize(needed)) grid.needed_blocks = needed;
  });
  grid.threads = ir::RoundUp(grid.threads, target::kWarp);
  grid.coordinates = {{(*plan.thread)->id, Level::kThread, 1, grid.threads}};
  return Spreader(plan, grid).Run(std::move(block), false);
}

}  // namespace hone::lower
