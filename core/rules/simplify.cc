// The rewrites that are made once, before the search.
#include <algorithm>

#include "core/ir/sizes.h"
#include "core/ir/work.h"
#include "core/rules/fusion.h"

namespace hone::rules {
namespace {

using ir::Expr;
using schedule::StepKind;

// Storing a value and loading it again costs about as much as this many instructions.
constexpr double kRoundTrip = 8;
// A larger expression is slow to compile and spills registers.
constexpr int kMaxInlinedSize = 600;
// A reduction is shared among threads once it has this many terms in all, and so few outputs.
constexpr double kWorthSharing = 1 << 15;
constexpr int64_t kFewOutputsPerThread = 8;

// Whether stage `id` can finish the tiles of a reduction as they leave the registers.
bool IsEpilogue(const schedule::Schedule& schedule, int id) {
  const ir::Program& program = schedule.program();
  return std::ranges::any_of(ir::Producers(program.stages[id]), [&](int from) {
    return EpilogueAxes(program, from, program.stages[id]) && schedule.ReadersOf(from).size() == 1;
  });
}

bool WorthInlining(const schedule::Schedule& schedule, const std::vector<bool>& constant,
                   const std::vector<bool>& needed, int id, double round_trip) {
  const ir::Program& program = schedule.program();
  const ir::Stage& stage = program.stages[id];
  if (stage.role != ir::Role::kTemporary || stage.reduction) return false;
  double uses = 0;
  bool leaves_create = false;
  for (int reader : schedule.ReadersOf(id)) {
    if (!needed[reader]) continue;
    const ir::Stage& reading = program.stages[reader];
    const auto count = std::ranges::count_if(DistinctReads(reading),
                                             [&](const Expr& read) { return read->id == id; });
    if (count * stage.values[0]->size + reading.values[0]->size > kMaxInlinedSize) return false;
    uses += count * ir::Evaluations(reading) / ir::Evaluations(stage);
    leaves_create |= constant[id] && !constant[reader];
  }
  if (leaves_create) {
    // Worked out once is best, unless that would turn compact weights into more memory traffic.
    double source = 0;
    for (int producer : ir::Producers(stage)) source += ir::ByteCount(program.stages[producer]);
    return uses <= 4 && ir::ByteCount(stage) > 2 * source && ir::ByteCount(stage) > (1 << 18);
  }
  if (uses >= 2 && IsEpilogue(schedule, id)) return false;
  return (uses - 1) * Weight(stage) <= round_trip;
}

// Whether threads do better to share the terms along `variable` than the outputs.
bool IsLopsided(const ir::Stage& stage, int variable, int threads, int64_t parts) {
  const int64_t outputs = ir::ElementCount(stage);
  const bool few = outputs < kFewOutputsPerThread * threads;
  const auto is_own_row = [&](const Expr& read) {
    for (int axis = 0; axis < stage.rank(); ++axis) {
      if (!ir::IsTrue(stage.axes[axis].extent) && !ir::Uses(read, axis)) return false;
    }
    return !ir::Uses(read, variable) || ir::Uses(read->args.back(), variable);
  };
  // Whole rows keep their place in a band with the stages around them.
  if (std::ranges::all_of(ir::Reads(stage), is_own_row))
    return outputs < 2 * threads || (few && outputs % threads != 0);
  const int64_t extent = ir::Largest(stage.axis(variable).extent);
  return few || (outputs <= 256 && extent >= 64 * outputs) ||
         (outputs <= 4096 && extent >= std::max(16 * outputs, 1024 * parts));
}

void ShareReduction(schedule::Schedule& schedule, int id, int threads) {
  const ir::Stage& stage = schedule.program().stages[id];
  if (!stage.reduction || ir::Evaluations(stage) < kWorthSharing) return;
  const int64_t parts = std::max(16, 4 * threads);
  for (int variable = stage.rank(); variable < stage.variable_count(); ++variable) {
    const Expr& given = stage.axis(variable).extent;
    const int64_t extent = ir::IsSize(given) ? ir::Largest(given) : 0;
    if (extent < 2 * threads || !IsLopsided(stage, variable, threads, parts)) continue;
    // Whole vectors in each part, where the axis is long enough for that.
    const int64_t terms = ir::RoundUp(ir::CeilDiv(extent, parts), extent >= 64 * parts ? 64 : 1);
    schedule.Apply({StepKind::kFactor, id, {variable, terms}}).IgnoreError();
    return;
  }
}

}  // namespace

void UseReciprocals(schedule::Schedule& schedule) {
  std::vector<bool> inexact(schedule.program().stages.size());
  const auto is_inexact = [&](const Expr& node) {
    return node->op == ir::Op::kRead ? inexact[node->id] : node->op == ir::Op::kExp;
  };
  for (int id : ir::TopologicalOrder(schedule.program())) {
    const ir::Stage& stage = schedule.program().stages[id];
    if (!stage.computed()) continue;
    inexact[id] = ir::Contains(stage.values[0], is_inexact);
    if (inexact[id]) schedule.Apply({StepKind::kReciprocal, id, {}}).IgnoreError();
    if (stage.reduction && ir::IsFloatSum(*stage.reduction)) inexact[id] = true;
  }
}

void InlineCheap(schedule::Schedule& schedule, double round_trip) {
  const std::vector<bool> constant = ir::ConstantStages(schedule.program());
  const std::vector<int> order = ir::TopologicalOrder(schedule.program());
  std::vector<bool> needed(constant.size());
  for (int id : order) needed[id] = true;
  // Where a step is refused, the stage simply stays as it is.
  for (int id : order) {
    if (WorthInlining(schedule, constant, needed, id, round_trip))
      schedule.Apply({StepKind::kInline, id, {}}).IgnoreError();
  }
}

void Simplify(schedule::Schedule& schedule, int threads) {
  const std::vector<bool> constant = ir::ConstantStages(schedule.program());
  const std::vector<int> order = ir::TopologicalOrder(schedule.program());
  InlineCheap(schedule, kRoundTrip);
  for (int id : order) {
    if (threads > 1 && !constant[id]) ShareReduction(schedule, id, threads);
  }
}

}  // namespace hone::rules
