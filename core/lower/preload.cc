// While the tiles of a block work on one piece of an operand, they fetch the next piece from memory
// a little at a time. Otherwise the first tile to touch it waits, and the others leave memory idle.
#include <algorithm>
#include <ranges>

#include "core/lower/passes.h"
#include "core/target/target.h"

namespace hone::lower {
namespace {

using ir::Expr;
using schedule::LoopKind;

constexpr int64_t kMostLines = 16;  // For each turn of the innermost loop.

class Preloader {
 public:
  Preloader(const LoopProgram& program, int64_t largest_piece)
      : program_(program), largest_piece_(largest_piece) {}

  void Run(Block& block, const ir::Facts& facts) {
    for (Statement& statement : block) {
      Run(statement.otherwise, facts);
      if (statement.kind != Statement::Kind::kFor) {
        Run(statement.body, facts);
        continue;
      }
      ir::Facts inside = facts;
      inside.Bind(statement.id, statement.value);
      open_.push_back({statement.id, facts.Bounds(statement.value).max, statement.loop});
      Run(statement.body, inside);
      if (statement.loop == LoopKind::kSerial) {
        for (Block& fetches = fetches_[statement.id]; !fetches.empty(); fetches.pop_back())
          statement.body.insert(statement.body.begin(), std::move(fetches.back()));
      }
      open_.pop_back();
    }
    for (const Statement& statement : block) {
      if (statement.kind != Statement::Kind::kStore) continue;
      ir::Visit(statement.value, [&](const Expr& node) {
        if (node->op == ir::Op::kLoad && program_.buffers[node->id].preloaded) Add(node);
      });
    }
  }

 private:
  struct Open {
    int variable;
    int64_t extent;
    LoopKind kind;
    int64_t stride = 0;  // Of the load at hand.
  };
  using Loops = std::span<const Open>;

  // The elements that `loops` read from end to end.
  static int64_t RunOf(Loops loops) {
    int64_t run = 1;
    for (bool grew = true; std::exchange(grew, false);) {
      for (const Open& loop : loops) {
        if (loop.stride == 0 || loop.stride > run || loop.stride * loop.extent <= run) continue;
        run = loop.stride * loop.extent;
        grew = true;
      }
    }
    return run;
  }

  void Add(const Expr& load) {
    // An index that is itself loaded could be read out of range.
    if (ir::Contains(load[0], [](const Expr& node) {
          return node->op == ir::Op::kLoad || node->op == ir::Op::kChecked;
        }))
      return;
    std::vector<Open> loops = open_;
    const auto last = std::ranges::find_last(loops, LoopKind::kSerial, &Open::kind).begin();
    if (last == loops.end() || !std::ranges::all_of(loops, [](const Open& loop) {
          return loop.extent > 0 && loop.extent < INT32_MAX;
        }))
      return;

    // A piece is what the loops from `first` on read: as many as use it again, while it fits.
    const int64_t bytes = ir::Bytes(program_.buffers[load->id].type);
    auto first = last;
    double piece = bytes;
    for (auto loop = loops.end(); loop-- != loops.begin() && loop->kind != LoopKind::kParallel;) {
      const std::optional<int64_t> stride = ir::Stride(load[0], loop->variable);
      if (stride.value_or(-1) < 0 && loop >= last) return;
      if (stride.value_or(-1) < 0) break;
      loop->stride = *stride;
      if (*stride > 0) piece *= loop->extent;
      if (piece > largest_piece_ && loop < last && first->stride == 0) break;
      if (*stride == 0 && loop < first) first = loop;
    }
    const Loops outer(loops.begin(), first);
    const Loops inner(first, loops.end());
    if (outer.empty()) return;

    const int64_t run = RunOf(inner);
    std::vector<Expr> values(std::ranges::max(loops, {}, &Open::variable).variable + 1, 0);
    Expr rest = 0;
    for (const Open& loop : outer) rest = rest * loop.extent + ir::Variable(loop.variable);
    rest = rest + 1;
    for (const Open& loop : outer | std::views::reverse) {
      values[loop.variable] = &loop == &outer.front() ? rest : rest % loop.extent;
      rest = rest / loop.extent;
    }
    Expr turn = 0;
    int64_t turns = 1;
    for (const Open& loop : inner.first(last - first + 1)) {
      if (loop.stride >= run) {
        values[loop.variable] = ir::Variable(loop.variable);
      } else {
        turn = turn * loop.extent + ir::Variable(loop.variable);
        turns = ir::SaturatingProduct(turns, loop.extent);
      }
    }
    const int64_t step = ir::CeilDiv(run, turns);
    const int64_t line = target::kCacheLine / bytes;
    Block& fetches = fetches_[last->variable];
    if (step > kMostLines * line || std::ranges::contains(fetches, load->id, &Statement::id))
      return;
    for (int64_t offset = 0; offset < step; offset += line) {
      fetches.push_back({.kind = Statement::Kind::kPreload,
                         .id = load->id,
                         .index = ir::Substitute(load[0], values) + turn * step + offset});
    }
  }

  const LoopProgram& program_;
  const int64_t largest_piece_;
  std::vector<Open> open_;
  absl::flat_hash_map<int, Block> fetches_;  // For the start of each loop's body.
};

}  // namespace

Block Preload(const LoopProgram& program, Block block, int64_t cache_bytes) {
  if (std::ranges::any_of(program.buffers, &Buffer::preloaded))
    Preloader(program, cache_bytes / 3).Run(block, {});
  return block;
}

}  // namespace hone::lower
