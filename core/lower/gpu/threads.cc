#include "core/lower/gpu/threads.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/status/macros.h"

namespace hone::lower {
namespace {

using ir::Expr;
using schedule::LoopKind;
using schedule::Refusal;

// More than a thread has registers.
constexpr int64_t kMaxSlots = 256;
constexpr int64_t kCopyingThreads = 256;

bool HasSlots(const PlannedLoop& loop) { return !loop.reduces && loop.kind != LoopKind::kThread; }

// The loops of `stage` at the element with these indices.
std::vector<Expr> LoopsAt(const StagePlan& stage, absl::Span<const Expr> indices) {
  std::vector<Expr> offsets(stage.starts.size(), 0);
  for (size_t n = 0; n < indices.size(); ++n) offsets[n] = indices[n] - stage.starts[n];
  std::vector<Expr> loops = stage.inverse;
  for (Expr& loop : loops) loop = ir::Substitute(loop, offsets);
  return loops;
}

Expr Slot(const StagePlan& stage, absl::FunctionRef<Expr(size_t position)> value) {
  Expr slot = 0;
  for (size_t n = 0; n < stage.loops.size(); ++n) {
    if (HasSlots(stage.loops[n])) slot = slot * stage.loops[n].extent + value(n);
  }
  return slot;
}

// Whether `index` depends on an ordinary loop of `reader`, or of a stage that it is placed in.
bool IsRolled(const schedule::Schedule& schedule, const Plan& plan, int reader, const Expr& index) {
  const std::optional<schedule::Place>& host = schedule.nest(reader).compute_at;
  return std::ranges::any_of(plan.stages[reader].loops,
                             [&](const PlannedLoop& loop) {
                               return loop.kind == LoopKind::kSerial &&
                                      ir::Uses(index, loop.variable);
                             }) ||
         (host && IsRolled(schedule, plan, host->stage, index));
}

// Whether each thread of `reader` reads only the elements of stage `id` that it computed itself,
// and in unrolled loops, since a register has no address.
bool ReadsOwn(const schedule::Schedule& schedule, const Plan& plan, int id, int reader) {
  if (schedule.nest(reader).tensorized) return false;
  const StagePlan& stage = plan.stages[id];
  const StagePlan& reading = plan.stages[reader];
  ir::Facts facts = plan.facts;
  for (const Guard& guard : reading.guards) {
    if (!ir::HasRead(guard.limit)) facts.Assume(ir::Less(guard.index, guard.limit));
  }
  if (!facts.Proves(ir::Less(reading.thread, stage.threads))) return false;
  for (const Expr& read : ir::Reads(schedule.program().stages[reader])) {
    if (read->id != id) continue;
    const std::vector<Expr> loops = LoopsAt(stage, ir::Substitute(read, reading.indices)->args);
    for (size_t n = 0; n < loops.size(); ++n) {
      const PlannedLoop& loop = stage.loops[n];
      if (HasSlots(loop) && IsRolled(schedule, plan, reader, facts.Simplify(loops[n])))
        return false;
      if (loop.kind != LoopKind::kThread || loop.reduces) continue;
      const Expr own = reading.thread / plan.strides.at(loop.variable) % loop.extent;
      if (!facts.Proves(ir::Equal(loops[n], own))) return false;
    }
  }
  return true;
}

// Where an open extent is a whole number of tiles, its guard is to test only the tile's number.
void GuardWholeTiles(const ir::Facts& facts, StagePlan& stage) {
  for (auto& [index, limit, reduces] : stage.guards) {
    if (!ir::HasDimension(limit) || !ir::IsSize(limit)) continue;
    const ir::Linear sum(limit);
    const int64_t tile = std::gcd(sum.Divisor(), sum.constant);
    if (tile <= 1) continue;
    const Expr number = facts.Simplify(index / tile);
    const auto drops_out = [&](const PlannedLoop& loop) {
      return loop.extent > 1 && ir::Uses(index, loop.variable) && !ir::Uses(number, loop.variable);
    };
    if (std::ranges::none_of(stage.loops, drops_out)) continue;
    index = number;
    limit = facts.Simplify(limit / tile);
  }
}

absl::Status CheckBindings(const schedule::Schedule& schedule, int id, const StagePlan& stage) {
  const auto is_thread = [](const PlannedLoop& loop) { return loop.kind == LoopKind::kThread; };
  const auto first_thread = std::ranges::find_if(stage.loops, is_thread);
  const auto accumulating = std::ranges::find_if(stage.loops, &PlannedLoop::accumulates);
  const std::optional<schedule::Pipeline>& pipeline = schedule.nest(id).pipeline;
  for (auto loop = stage.loops.begin(); loop != stage.loops.end(); ++loop) {
    const auto refuse = [&](const char* reason) {
      return Refusal(schedule.Describe({id, loop->source}), " cannot be ", reason);
    };
    if (loop->kind == LoopKind::kBlock &&
        (stage.root != id || (loop != stage.loops.begin() && loop[-1].kind != LoopKind::kBlock)))
      return refuse("bound to blocks: it is inside a loop that is not");
    if (is_thread(*loop) && stage.in_parallel)
      return refuse("bound to threads: the stage is computed inside another's threads");
    if (is_thread(*loop) && loop->reduces && accumulating > first_thread) {
      return refuse(
          "bound to threads: it is a reduction's, so the stage's own loops inside its threads must "
          "be bound, unrolled or vectorised");
    }
    if (pipeline && pipeline->loop == loop->source &&
        (loop->kind != LoopKind::kSerial || loop > first_thread || stage.in_parallel))
      return refuse("pipelined: only an ordinary loop outside the threads can");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckStepsSuit(const schedule::Schedule& schedule, const target::Target& target,
                            int stage) {
  const schedule::Nest& nest = schedule.nest(stage);
  const auto has = [&](LoopKind kind) {
    return std::ranges::count(nest.loops, kind, &schedule::Loop::kind) > 0;
  };
  const struct {
    const char* name;
    bool used;
    bool for_gpu;
  } steps[] = {{"parallel", has(LoopKind::kParallel), false},
               {"compute_with", nest.beside, false},
               {"store_at", nest.stored_apart, false},
               {"prefetch", !nest.prefetches.empty(), false},
               {"preload", !nest.preloads.empty(), false},
               {"stream", nest.streams, false},
               {"bind", has(LoopKind::kBlock) || has(LoopKind::kThread), true},
               {"pipeline", nest.pipeline.has_value(), true}};
  for (const auto& [name, used, for_gpu] : steps) {
    if (!used || for_gpu == target.is_gpu()) continue;
    return Refusal("`", schedule.program().stages[stage].name, "` has the step `", name,
                   "`, which is for a ", for_gpu ? "GPU" : "CPU", ", and ", target.name,
                   " is not one");
  }
  return absl::OkStatus();
}

absl::Status PlanThreads(const schedule::Schedule& schedule, const target::Target& target,
                         int stage, Plan& plan) {
  StagePlan& planned = plan.stages[stage];
  HONE_RETURN_IF_ERROR(CheckBindings(schedule, stage, planned));
  int64_t blocks = 1;
  for (const PlannedLoop& loop : std::views::reverse(planned.loops)) {
    const bool of_threads = loop.kind == LoopKind::kThread;
    if (!of_threads && loop.kind != LoopKind::kBlock) continue;
    int64_t& count = of_threads ? planned.threads : blocks;
    plan.strides[loop.variable] = count;
    if (of_threads) planned.thread = planned.thread + ir::Variable(loop.variable) * count;
    count = ir::SaturatingProduct(count, loop.extent);
    const int64_t most = of_threads ? target.gpu.block_threads : INT32_MAX;
    if (count <= most) continue;
    return Refusal(schedule.Describe({stage, loop.source}), " cannot be bound: that makes ", count,
                   of_threads ? " threads in a block" : " blocks", ", and ", target.name,
                   " allows ", most);
  }
  planned.held =
      !planned.stored_at_root && !planned.in_parallel && SlotCount(planned) <= kMaxSlots &&
      std::ranges::all_of(plan.readers[stage],
                          [&](int reader) { return ReadsOwn(schedule, plan, stage, reader); });
  GuardWholeTiles(plan.facts, planned);
  return absl::OkStatus();
}

int64_t SlotCount(const StagePlan& stage) {
  int64_t count = 1;
  for (const PlannedLoop& loop : stage.loops) {
    if (HasSlots(loop)) count = ir::SaturatingProduct(count, loop.extent);
  }
  return count;
}

Expr SlotOf(const StagePlan& stage, absl::Span<const Expr> indices) {
  const std::vector<Expr> loops = LoopsAt(stage, indices);
  return Slot(stage, [&](size_t position) { return loops[position]; });
}

Expr OwnSlot(const StagePlan& stage) {
  return Slot(stage, [&](size_t position) { return ir::Variable(stage.loops[position].variable); });
}

Statement OnAllThreads(const Plan& plan, Block body) {
  return For((*plan.thread)->id, 0, std::move(body), LoopKind::kThread);
}

Block ByOneThread(const StagePlan& stage, Block store) {
  Expr first = ir::Boolean(true);
  for (const PlannedLoop& loop : stage.loops) {
    if (loop.kind == LoopKind::kThread && loop.reduces && !stage.held)
      first = ir::And(first, ir::Equal(ir::Variable(loop.variable), 0));
  }
  return ir::IsTrue(first) ? store : Block{If(first, std::move(store))};
}

Block OverGrid(Plan& plan, const std::string& name, int64_t count,
               absl::FunctionRef<Statement(const Expr&)> body) {
  const int64_t threads = std::min(kCopyingThreads, plan.facts.Bounds(*plan.thread).max + 1);
  const int64_t blocks = ir::CeilDiv(count, threads);
  const int block = plan.AddVariable(name + ".block", blocks);
  const int thread = plan.AddVariable(name + ".thread", threads);
  plan.strides[block] = plan.strides[thread] = 1;
  const Expr index = ir::Variable(block) * threads + ir::Variable(thread);
  return {
      For(block, blocks,
          {For(thread, threads, {If(ir::Less(index, count), {body(index)})}, LoopKind::kThread)},
          LoopKind::kBlock)};
}

}  // namespace hone::lower
