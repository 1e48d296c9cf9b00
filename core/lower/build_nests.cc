#include "core/lower/build_nests.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <ranges>
#include <utility>

#include "core/lower/flatten.h"
#include "core/lower/gpu/combine.h"
#include "core/lower/gpu/matrix.h"
#include "core/lower/gpu/pipeline.h"
#include "core/lower/gpu/threads.h"
#include "core/lower/overshoot.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;
using schedule::LoopKind;
using target::kCacheLine;
using Loops = absl::Span<const PlannedLoop>;
using Values = std::vector<Expr>;  // One for each component.

// A guard that has yet to be met: the stage runs only where slack >= 0.
struct Pending {
  Expr slack;
  bool reduces;
};
using Guards = std::vector<Pending>;

// The most that `slack` can be over the `inner` loops, if it is linear in them.
std::optional<Expr> Loosest(const Expr& slack, Loops inner) {
  ir::Linear most(slack);
  for (const PlannedLoop& loop : inner) {
    const std::optional<int64_t> stride = ir::Stride(slack, loop.variable);
    if (!stride) return std::nullopt;
    most.Add(ir::Variable(loop.variable), -*stride);
    if (*stride > 0) most.constant += *stride * (loop.extent - 1);
  }
  return most.ToExpr();
}

bool UsesAny(const Expr& expr, Loops loops) {
  return std::ranges::any_of(
      loops, [&](const PlannedLoop& loop) { return ir::Uses(expr, loop.variable); });
}

bool AlongReduction(Loops tile) {
  return !tile.empty() && tile.back().reduces && tile.back().kind == LoopKind::kVector;
}

// Registers that hold a reduction's running values, one for each point of a tile.
struct Accumulators {
  std::vector<PlannedLoop> tile;  // The unrolled, vector and thread loops that they span.
  int buffer;                     // Of the first component.
  Expr slot;
};

class NestBuilder {
 public:
  NestBuilder(const Context& context, int id)
      : context_(context),
        id_(id),
        stage_(context.schedule.program().stages[id]),
        plan_(context.plan.stages[id]),
        facts_(context.plan.facts) {}

  Block Build() {
    Guards guards;
    for (const Guard& guard : plan_.guards)
      AddGuard(guard.index, Flatten(context_, guard.limit), guard.reduces, guards);
    DropLooserThanOpen(guards);
    for (const int tensor : context_.schedule.nest(id_).preloads) {
      // A later rewrite may have taken the read away.
      if (std::ranges::contains(context_.plan.readers[tensor], id_))
        context_.loops.buffers[context_.BufferOf(tensor)].preloaded =
            context_.plan.stages[tensor].stored_at_root;
    }
    const Loops loops = plan_.loops;
    if (!stage_.reduction) {
      context_.loops.buffers[context_.BufferOf(id_)].streamed = context_.schedule.nest(id_).streams;
      return Nest(loops, loops.size(), guards, true, [&](const Guards&) {
        Block block;
        const Values values = Terms(block);
        Append(block, Assign(context_.BufferOf(id_), Element(), values, plan_.lanes));
        return block;
      });
    }
    const size_t outer = std::ranges::find_if(loops, &PlannedLoop::accumulates) - loops.begin();
    Expr first = ir::Boolean(true);
    for (const PlannedLoop& loop : loops.first(outer)) {
      if (loop.reduces) first = ir::And(first, ir::Equal(ir::Variable(loop.variable), 0));
    }
    return Nest(loops, outer, guards, false, [&](const Guards& left) {
      auto [block, sums] = Accumulate(loops.subspan(outer), left);
      const auto fold = [&, buffer = sums.buffer](const Expr& slot, const Values& others) {
        return Fold(buffer, slot, others, 1);
      };
      Append(block, CombineThreads(context_, id_, sums.buffer, fold));
      block.push_back(If(first, WriteBack(sums, left, false),
                         ir::IsTrue(first) ? Block() : WriteBack(sums, left, true)));
      return block;
    });
  }

 private:
  void AddGuard(const Expr& index, const Expr& limit, bool reduces, Guards& guards) const {
    if (limit->op == Op::kMin) {
      for (const Expr& side : limit->args) AddGuard(index, side, reduces, guards);
    } else if (!facts_.Proves(ir::Less(index, limit))) {
      guards.push_back({Undivided(facts_.Simplify(limit - index - 1)), reduces});
    }
  }

  // What stays within an open extent stays within its largest size.
  void DropLooserThanOpen(Guards& guards) const {
    for (const Pending& open : Guards(guards)) {
      if (!ir::HasDimension(open.slack)) continue;
      std::erase_if(guards, [&](const Pending& other) {
        return other.reduces == open.reduces && !ir::HasDimension(other.slack) &&
               facts_.Proves(ir::LessEqual(open.slack, other.slack));
      });
    }
  }

  // The outer of two fused loops has a slack of rest - fused / n. That is not negative just where
  // rest * n + n - 1 - fused is not, which is linear in the loops, and so can shorten them.
  Expr Undivided(const Expr& slack) const {
    const ir::Linear sum(slack);
    for (const auto& [atom, coefficient] : sum.terms) {
      const int64_t divisor = atom->op == Op::kDiv ? ir::AsInteger(atom[1]).value_or(0) : 0;
      if (coefficient != -1 || divisor <= 0 || !UsesAny(atom, plan_.loops)) continue;
      const Expr scaled = (slack + atom) * divisor + (divisor - 1) - atom[0];
      if (facts_.Bounds(slack).modest() && facts_.Bounds(atom[0]).modest() &&
          facts_.Bounds(ir::Linear(slack + atom).ToExpr() * divisor).modest())
        return Undivided(facts_.Simplify(scaled));
    }
    return slack;
  }

  // Opens the first `count` of `loops` around `body`, which gets the guards that are left. A guard
  // shortens each loop that it can, and becomes a test once it has no more loops to wait for.
  // Unless `adding`, the body starts or stores a sum, which even an empty reduction must reach.
  Block Nest(Loops loops, size_t count, Guards guards, bool adding,
             absl::FunctionRef<Block(const Guards&)> body, bool hosting = true) {
    Expr test = ir::Boolean(true);
    std::erase_if(guards, [&](const Pending& guard) {
      if ((guard.reduces && !adding) || UsesAny(guard.slack, loops)) return false;
      test = ir::And(test, ir::LessEqual(0, guard.slack));
      return true;
    });
    if (count == 0) return {If(test, body(guards))};

    const PlannedLoop& loop = loops[0];
    const Loops inner = loops.subspan(1);
    Expr extent = loop.extent;
    const bool trims = !context_.plan.on_gpu() || loop.kind == LoopKind::kSerial;
    std::erase_if(guards, [&](const Pending& guard) {
      const std::optional<Expr> slack =
          trims && guard.reduces == loop.reduces ? Loosest(guard.slack, inner) : std::nullopt;
      const int64_t stride = slack ? ir::Stride(*slack, loop.variable).value_or(0) : 0;
      if (stride >= 0) return false;
      const Expr bound = (*slack - ir::Variable(loop.variable) * stride) / -stride + 1;
      const bool strict = adding || !guard.reduces;
      extent = ir::Min(extent, ir::Linear(strict ? bound : ir::Max(bound, 1)).ToExpr());
      return strict && !UsesAny(guard.slack, inner);
    });

    const Expr busy = !context_.plan.on_gpu() || loop.kind == LoopKind::kBlock
                          ? SkipIdle(loops, guards, extent)
                          : ir::Boolean(true);

    Pipeline pipeline(context_, id_, loop);
    Block block = hosting ? Hosted(loop, pipeline) : Block();
    Append(block, Nest(inner, count - 1, std::move(guards), adding, body, hosting));
    if (!ir::IsTrue(busy)) block = {If(busy, std::move(block))};
    // The extent mentions the loop's own variable only in terms that cancel.
    Statement statement = For(loop.variable, ir::Substitute(extent, loop.variable, 0),
                              std::move(block), loop.wide ? LoopKind::kVector : loop.kind);
    statement.reduces = loop.reduces;
    if (loop.kind == LoopKind::kVector) statement.lanes = std::bit_ceil<uint64_t>(loop.extent);
    return {If(test, pipeline.Apply(std::move(statement)))};
  }

  // Takes the turns that an open size leaves idle off the `extent` of the first of `loops`, and
  // returns a test that fails in those that remain.
  Expr SkipIdle(Loops loops, const Guards& guards, Expr& extent) const {
    Expr busy = ir::Boolean(true);
    const int variable = loops[0].variable;
    for (const Pending& guard : guards) {
      if (guard.reduces || !ir::HasDimension(guard.slack) || !ir::Uses(guard.slack, variable) ||
          (loops[0].kind != LoopKind::kBlock && Loosest(guard.slack, loops.subspan(1)) &&
           ir::Stride(guard.slack, variable)))
        continue;
      const std::optional<Expr> slack = SlackOnEntry(guard.slack, loops.subspan(1));
      if (!slack) continue;
      if (const auto count = BusyIterations(*slack, variable)) extent = ir::Min(extent, *count);
      if (!IsTile({.loop = loops[0].kind})) busy = ir::And(busy, ir::LessEqual(0, *slack));
    }
    return busy;
  }

  // The prefetches and the stages that start each iteration of `loop`, less those that `pipeline`
  // takes.
  Block Hosted(const PlannedLoop& loop, Pipeline& pipeline) {
    Block block;
    const int position = static_cast<int>(&loop - plan_.loops.data());
    for (const schedule::Prefetch& prefetch : context_.schedule.nest(id_).prefetches) {
      if (plan_.PositionOf(prefetch.loop) == position) Append(block, Prefetch(prefetch, position));
    }
    for (int stage : loop.stages)
      Append(block, pipeline.Take(stage, NestBuilder(context_, stage).Build()));
    return block;
  }

  Block Prefetch(const schedule::Prefetch& prefetch, int position) {
    const ir::Program& program = context_.schedule.program();
    const int variable = plan_.loops[position].variable;
    // A later rewrite may have taken the read away, and a tile that is computed here is at hand.
    if (std::ranges::count(context_.plan.readers[prefetch.tensor], id_) == 0 ||
        !context_.plan.stages[prefetch.tensor].stored_at_root)
      return {};
    const std::vector<Span> region = RegionRead(program, context_.plan, prefetch.tensor, {id_},
                                                plan_.VariablesThrough(position));
    const ir::Stage& tensor = program.stages[prefetch.tensor];
    std::vector<Expr> indices;
    Block loops;
    for (const Span& span : region) {
      const int64_t step = &span == &region.back() ? kCacheLine / ir::Bytes(tensor.types[0]) : 1;
      const int64_t lines = ir::CeilDiv(span.size, step);
      const int line =
          context_.plan.AddVariable(absl::StrCat(tensor.name, ".line", indices.size()), lines);
      indices.push_back(
          ir::Substitute(span.begin, variable, ir::Variable(variable) + prefetch.distance) +
          ir::Variable(line) * step);
      loops.push_back(For(line, lines, {},
                          lines <= 4 && indices.size() + 2 > region.size() ? LoopKind::kUnrolled
                                                                           : LoopKind::kSerial));
    }
    Statement statement{.kind = Statement::Kind::kPrefetch,
                        .id = context_.BufferOf(prefetch.tensor),
                        .index = FlatIndex(context_, prefetch.tensor, indices)};
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      loop->body = {std::move(statement)};
      statement = std::move(*loop);
    }
    return {std::move(statement)};
  }

  Expr Element() const {
    if (plan_.held) return OwnSlot(plan_);
    return FlatIndex(context_, id_, absl::MakeSpan(plan_.indices).first(stage_.rank()));
  }

  Values Terms(Block& before) const {
    Values values;
    for (const Expr& value : stage_.values)
      values.push_back(
          Flatten(context_, ir::Substitute(value, plan_.indices), &before, plan_.lanes));
    return values;
  }

  Values Fetch(int buffer, const Expr& index) const {
    Values values;
    for (int n = 0; n < stage_.types.size(); ++n)
      values.push_back(Load(stage_.types[n], buffer + n, index));
    return values;
  }

  int AddRegisters(int64_t count, int lanes) const {
    const int first = static_cast<int>(context_.loops.buffers.size());
    for (ir::Type type : stage_.types) context_.loops.AddRegisters(stage_.name, type, count, lanes);
    return first;
  }

  // Stores all components as if at once, since each may depend on the others' old values.
  Block Assign(int buffer, const Expr& index, Values values, int lanes) const {
    Block block;
    if (values.size() > 1) {
      const int held = AddRegisters(1, lanes);
      for (int n = 0; n < values.size(); ++n) block.push_back(Store(held + n, 0, values[n]));
      values = Fetch(held, 0);
    }
    for (int n = 0; n < values.size(); ++n) block.push_back(Store(buffer + n, index, values[n]));
    return block;
  }

  // This is the one place where a multiplication is fused with an addition.
  Values Combine(const Values& sofar, const Values& terms) const {
    Values values;
    if (ir::IsFloatSum(*stage_.reduction) && terms[0]->op == Op::kMul) {
      values.push_back(ir::Make(Op::kFma, {terms[0][0], terms[0][1], sofar[0]}));
    } else {
      for (const Expr& combiner : stage_.reduction->combiner) {
        values.push_back(ir::Rewrite(combiner, [&](const Expr& node) {
          return node->op == Op::kPartial ? (node->id == 0 ? sofar : terms)[node->component] : node;
        }));
      }
    }
    return values;
  }

  // Folds `terms` into element `index` of `buffer`.
  Block Fold(int buffer, const Expr& index, const Values& terms, int lanes) const {
    return Assign(buffer, index, Combine(Fetch(buffer, index), terms), lanes);
  }

  // Runs `body` at each point of `tile` that belongs to the stage's region.
  Block OverTile(Loops tile, Guards guards, const Block& body) {
    std::erase_if(guards, [](const Pending& guard) { return guard.reduces; });
    std::vector<PlannedLoop> loops(tile.begin(), tile.end());
    // Every lane of a vector along the reduction holds a value, if only the identity.
    if (AlongReduction(loops)) loops.back().extent = plan_.lanes;
    return Nest(
        loops, loops.size(), std::move(guards), false, [&](const Guards&) { return body; }, false);
  }

  // Folds all the terms in `loops` into fresh registers.
  std::pair<Block, Accumulators> Accumulate(Loops loops, const Guards& guards) {
    Accumulators sums{.slot = 0};
    int64_t count = 1;
    for (const PlannedLoop& loop : loops) {
      const bool side_by_side = loop.kind == LoopKind::kVector || loop.kind == LoopKind::kThread;
      if (loop.reduces && !loop.chunks && !side_by_side) continue;
      sums.tile.push_back(loop);
      if (side_by_side) continue;
      sums.slot = sums.slot * loop.extent + ir::Variable(loop.variable);
      count *= loop.extent;
    }
    sums.buffer = AddRegisters(count, plan_.lanes);
    context_.loops.buffers[sums.buffer].dot = plan_.dot;
    Block block = OverTile(sums.tile, {},
                           Assign(sums.buffer, sums.slot, stage_.reduction->identity, plan_.lanes));

    const size_t own = loops.empty() ? 0
                                     : std::find_if(loops.begin() + 1, loops.end(),
                                                    std::mem_fn(&PlannedLoop::accumulates)) -
                                           loops.begin();
    context_.loops.buffers[sums.buffer].cold =
        own < loops.size() && count > schedule::kMaxSpareSums;
    const std::optional<int> tensorized = context_.schedule.nest(id_).tensorized;
    if (context_.plan.on_gpu() && tensorized && own == loops.size()) {
      const size_t around =
          std::ranges::find(loops, *tensorized, &PlannedLoop::source) - loops.begin();
      Append(block, Nest(loops, around, guards, true, [&](const Guards&) {
               return MultiplyTile(context_, id_, sums.buffer, sums.slot);
             }));
      return {std::move(block), std::move(sums)};
    }
    // A tile with one term for each element has nothing to fold. A sum must still start from +0.
    const bool single = std::ranges::none_of(loops, &PlannedLoop::reduces) &&
                        std::ranges::none_of(guards, &Pending::reduces) &&
                        !ir::IsFloatSum(*stage_.reduction);
    Append(block, Nest(loops, own, guards, true, [&](const Guards& left) {
             if (own == loops.size()) {
               Block update;
               const Values terms = Terms(update);
               Append(update, single ? Assign(sums.buffer, sums.slot, terms, plan_.lanes)
                                     : Fold(sums.buffer, sums.slot, terms, plan_.lanes));
               return update;
             }
             auto [update, part] = Accumulate(loops.subspan(own), left);
             Append(update, OverTile(part.tile, left,
                                     Fold(sums.buffer, sums.slot, Fetch(part.buffer, part.slot),
                                          plan_.lanes)));
             return update;
           }));
    return {std::move(block), std::move(sums)};
  }

  // Whether each point of the loops has a place of its own in the stage's buffer, so that those
  // past an open extent may as well be stored.
  bool HasRoomForTiles() const {
    if (stage_.role != ir::Role::kTemporary || context_.schedule.nest(id_).stored_apart)
      return false;
    return std::ranges::all_of(std::views::iota(0, stage_.rank()), [&](int axis) {
      const auto& [begin, size] = plan_.storage[axis];
      return !(ir::HasDimension(stage_.axes[axis].extent) || ir::HasDimension(begin)) ||
             facts_.Bounds(facts_.Simplify(plan_.indices[axis] - begin)).within(0, size - 1);
    });
  }

  // Folds each of `rows` rows of `chunks` registers, from `slot` on, down to one value, and leaves
  // that of row n in lane n of the first register. Two rows share each step, half its lanes each.
  Block FoldLanes(int buffer, const Expr& slot, int rows, int chunks, const Expr& lane) const {
    const int lanes = plan_.lanes;
    const auto slot_of = [&](int row) { return slot + row * chunks; };
    Block block;
    for (int row = 0; row < rows; ++row) {
      for (int step = 1; step < chunks; step *= 2) {
        for (int n = 0; n + step < chunks; n += 2 * step) {
          const Values others = Fetch(buffer, slot_of(row) + (n + step));
          Append(block, Fold(buffer, slot_of(row) + n, others, lanes));
        }
      }
    }
    const auto halve = [&](int row, int partner, int distance) {
      const Expr upper = ir::Equal(lane / distance % 2, 1);
      Values low = Fetch(buffer, slot_of(row));
      Values high = Fetch(buffer, slot_of(partner));
      for (auto [a, b] : std::views::zip(low, high)) {
        std::tie(a, b) = row == partner ? std::pair(a, Swap(a, distance))
                                        : std::pair(ir::Select(upper, Swap(b, distance), a),
                                                    ir::Select(upper, b, Swap(a, distance)));
      }
      Append(block, Assign(buffer, slot_of(row), Combine(low, high), lanes));
    };
    const int width = std::bit_ceil<unsigned>(rows);
    for (int distance = width / 2; distance > 0; distance /= 2) {
      for (int row = 0; row < distance; ++row)
        halve(row, row + distance < rows ? row + distance : row, distance);
    }
    for (int distance = lanes / 2; distance >= width; distance /= 2) halve(0, 0, distance);
    return block;
  }

  // Moves `sums` to the stage's buffer, or with `adds` folds them into it.
  Block WriteBack(const Accumulators& sums, Guards guards, bool adds) {
    if (!context_.plan.on_gpu() && HasRoomForTiles())
      std::erase_if(guards, [](const Pending& guard) { return ir::HasDimension(guard.slack); });
    const auto store = [&](const Expr& slot, int lanes) {
      const Values values = Fetch(sums.buffer, slot);
      const int buffer = context_.BufferOf(id_);
      return ByOneThread(plan_, adds ? Fold(buffer, Element(), values, lanes)
                                     : Assign(buffer, Element(), values, lanes));
    };
    Loops tile = sums.tile;
    if (!AlongReduction(tile)) return OverTile(tile, guards, store(sums.slot, plan_.lanes));

    const Loops vector = tile.last(1);
    const PlannedLoop& chunks = tile[tile.size() - 2];
    tile.remove_suffix(2);
    Expr slot = ir::Substitute(sums.slot, chunks.variable, 0);
    // The rows of the tile's innermost loop become the lanes of a vector.
    std::vector<PlannedLoop> loops(tile.begin(), tile.end());
    const int rows = tile.empty() ? 1 : tile.back().extent;
    if (rows > 1) {
      slot = ir::Substitute(slot, tile.back().variable, 0);
      loops.back().kind = LoopKind::kVector;
    }
    std::erase_if(guards, [](const Pending& guard) { return guard.reduces; });
    const Loops last = Loops(loops).last(rows > 1 ? 1 : 0);
    const auto finish = [&](const Guards& left) {
      const Expr lane = ir::Variable(vector[0].variable);
      Block block = OverTile(vector, {}, FoldLanes(sums.buffer, slot, rows, chunks.extent, lane));
      Append(block, OverTile(last, left, store(slot, std::bit_ceil<unsigned>(rows))));
      return block;
    };
    return Nest(loops, loops.size() - last.size(), std::move(guards), false, finish, false);
  }

  const Context& context_;
  const int id_;
  const ir::Stage& stage_;
  const StagePlan& plan_;
  const ir::Facts& facts_;
};

// Copies a const input into the instance.
Block Keep(const Context& context, int from, int to) {
  const Buffer& buffer = context.loops.buffers[from];
  const auto copy = [&](const Expr& index) {
    return Store(to, index, Load(buffer.type, from, index));
  };
  if (context.plan.on_gpu()) return OverGrid(context.plan, buffer.name, buffer.elements(), copy);
  const int index = context.plan.AddVariable(buffer.name + ".element", buffer.elements());
  return {For(index, buffer.elements(), {copy(ir::Variable(index))})};
}

}  // namespace

void BuildNests(const schedule::Schedule& schedule, Plan& plan, const Homes& homes,
                LoopProgram& loops) {
  for (int id : plan.order) {
    const ir::Stage& stage = schedule.program().stages[id];
    const Context context{schedule, plan, homes, loops, homes.prepared[id]};
    if (stage.role == ir::Role::kConstantInput && homes.in_run[id] >= 0) {
      loops.prepare.push_back(Keep(context, homes.in_prepare[id], homes.in_run[id]));
    }
    if (stage.computed() && plan.stages[id].root == id) {
      (context.preparing ? loops.prepare : loops.run).push_back(NestBuilder(context, id).Build());
    }
  }
}

}  // namespace hone::lower
