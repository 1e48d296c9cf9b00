// The steps that say how stages run.
#include <algorithm>

#include "core/ir/sizes.h"
#include "core/schedule/schedule.h"
#include "core/status/macros.h"

namespace hone::schedule {
namespace {

// Far more than any loop nest needs; it bounds the depth of index arithmetic.
constexpr size_t kMaxLoops = 192;
constexpr int64_t kMaxDepth = 8;

int AddLoop(Nest& nest, const std::string& name, bool reduces) {
  nest.loops.push_back({name, reduces});
  return static_cast<int>(nest.loops.size()) - 1;
}

}  // namespace

absl::Status Schedule::CheckPlain(Place place) const {
  const Loop& loop = nests_[place.stage].loops[place.loop];
  if (loop.kind != LoopKind::kSerial)
    return Refusal(Describe(place), " is already parallel, bound, vectorised or unrolled");
  if (loop.pinned)
    return Refusal(Describe(place),
                   " holds a stage or a prefetch; reshape loops before placing anything in them");
  return absl::OkStatus();
}

void Schedule::Pin(Place place) {
  nests_[place.stage].loops[place.loop].pinned = true;
  nests_[place.stage].scheduled = true;
}

absl::Status Schedule::Split(int stage, int loop, absl::Span<const int64_t> extents) {
  HONE_RETURN_IF_ERROR(CheckPlain({stage, loop}));
  Nest& nest = nests_[stage];
  if (nest.loops.size() + 2 * extents.size() > kMaxLoops)
    return Refusal(Describe({stage, loop}), " cannot be split: the stage has too many loops");
  const Loop whole = nest.loops[loop];
  const int position = nest.PositionOf(loop);

  // Innermost first, so that only the outermost loop can have a remainder.
  for (int n = static_cast<int>(extents.size()); n > 0; --n) {
    const int outer = AddLoop(nest, absl::StrCat(whole.name, ".0"), whole.reduces);
    const int inner = AddLoop(nest, absl::StrCat(whole.name, ".", n), whole.reduces);
    nest.relations.push_back({loop, outer, inner, extents[n - 1]});
    nest.order[position] = outer;
    nest.order.insert(nest.order.begin() + position + 1, inner);
    loop = outer;
  }
  return absl::OkStatus();
}

absl::Status Schedule::Fuse(int stage, absl::Span<const int64_t> loops) {
  Nest& nest = nests_[stage];
  const int position = nest.PositionOf(loops[0]);
  for (int n = 0; n < loops.size(); ++n) {
    const Place place{stage, static_cast<int>(loops[n])};
    HONE_RETURN_IF_ERROR(CheckPlain(place));
    if (nest.PositionOf(place.loop) != position + n) {
      return Refusal(Describe(place), " is not directly inside `", nest.loops[loops[n - 1]].name,
                     "`, so they cannot be fused");
    }
    if (nest.loops[place.loop].reduces != nest.loops[loops[0]].reduces) {
      return Refusal(Describe(place), " cannot be fused with `", nest.loops[loops[0]].name,
                     "`: only one of them is a reduction's");
    }
  }
  for (int inner : loops.subspan(1)) {
    const int outer = nest.order[position];
    const int whole =
        AddLoop(nest, absl::StrCat(nest.loops[outer].name, "*", nest.loops[inner].name),
                nest.loops[outer].reduces);
    nest.relations.push_back({whole, outer, inner, 0});
    nest.order[position] = whole;
    nest.order.erase(nest.order.begin() + position + 1);
  }
  return absl::OkStatus();
}

absl::Status Schedule::Reorder(int stage, absl::Span<const int64_t> loops) {
  Nest& nest = nests_[stage];
  std::vector<int> positions;
  for (int loop : loops) {
    const int position = nest.PositionOf(loop);
    if (std::ranges::count(positions, position) > 0)
      return Refusal(Describe({stage, loop}), " is listed twice");
    if (nest.loops[loop].kind == LoopKind::kVector && loop != loops.back()) {
      return Refusal(Describe({stage, loop}), " is vectorised, so it must stay innermost");
    }
    positions.push_back(position);
  }
  std::ranges::sort(positions);
  for (int n = 0; n < loops.size(); ++n) nest.order[positions[n]] = loops[n];
  return absl::OkStatus();
}

absl::Status Schedule::Mark(int stage, int loop, LoopKind kind) {
  Nest& nest = nests_[stage];
  const Place place{stage, loop};
  if (kind == LoopKind::kVector || nest.loops[loop].kind != LoopKind::kSerial)
    HONE_RETURN_IF_ERROR(CheckPlain(place));
  if ((kind == LoopKind::kParallel || kind == LoopKind::kBlock) && nest.loops[loop].reduces) {
    return Refusal(Describe(place),
                   kind == LoopKind::kBlock ? " cannot be bound to blocks" : " cannot be parallel",
                   ": it is a reduction's, so threads would write the same element; `factor` the "
                   "reduction first");
  }
  if (kind == LoopKind::kVector && loop != nest.order.back()) {
    return Refusal(Describe(place), " cannot be vectorised: it is not innermost; `reorder` first");
  }
  nest.loops[loop].kind = kind;
  return absl::OkStatus();
}

absl::Status Schedule::ComputeAt(int stage, Place place, bool beside) {
  const ir::Stage& moved = program_.stages[stage];
  const Loop& loop = nests_[place.stage].loops[place.loop];
  const auto refuse = [&](const char* reason) {
    return Refusal("`", moved.name, "` cannot be computed in ", Describe(place), ": ", reason);
  };
  if (place.stage == stage) return refuse("that is its own loop");
  if (loop.kind == LoopKind::kVector) return refuse("the loop is vectorised");
  if (!beside && moved.role == ir::Role::kOutput)
    return refuse("it is an output, so all of it is needed");
  if (beside && ir::Extents(moved) != ir::Extents(program_.stages[place.stage]))
    return refuse("the two have different shapes");
  if (!beside && MaySkipCheck(stage)) return refuse(kSkipsCheck);
  nests_[stage].compute_at = place;
  nests_[stage].beside = beside;
  Pin(place);
  return absl::OkStatus();
}

absl::Status Schedule::StoreAt(int stage, std::optional<Place> place) {
  Nest& nest = nests_[stage];
  if (!nest.compute_at || nest.beside)
    return Refusal("`", program_.stages[stage].name, "` needs `compute_at` before `store_at`");
  nest.stored_apart = true;
  nest.store_at = place;
  if (place) Pin(*place);
  return absl::OkStatus();
}

absl::Status Schedule::FoldStorage(int stage, int axis) {
  const std::string& name = program_.stages[stage].name;
  if (!nests_[stage].stored_apart)
    return Refusal("`", name, "` needs `store_at` before `fold_storage`");
  if (axis >= program_.stages[stage].rank())
    return Refusal(Describe({stage, axis}), " is a reduction's, so it has no storage to fold");
  nests_[stage].folded_axis = axis;
  return absl::OkStatus();
}

absl::Status Schedule::AddPrefetch(int stage, const Prefetch& prefetch) {
  const Place place{stage, prefetch.loop};
  HONE_RETURN_IF_ERROR(CheckOperand(stage, prefetch.tensor));
  if (nests_[stage].loops[prefetch.loop].kind == LoopKind::kVector)
    return Refusal(Describe(place), " is vectorised, so it cannot prefetch");
  nests_[stage].prefetches.push_back(prefetch);
  Pin(place);
  return absl::OkStatus();
}

absl::Status Schedule::Preload(int stage, int tensor) {
  HONE_RETURN_IF_ERROR(CheckOperand(stage, tensor));
  nests_[stage].preloads.push_back(tensor);
  return absl::OkStatus();
}

absl::Status Schedule::AddPipeline(int stage, const Pipeline& pipeline) {
  const Place place{stage, pipeline.loop};
  if (pipeline.depth < 2 || pipeline.depth > kMaxDepth)
    return Refusal(Describe(place), " can be pipelined with 2 to ", kMaxDepth, " buffers");
  if (nests_[stage].pipeline)
    return Refusal(Describe(place), " cannot be pipelined: one of the stage's loops is already");
  nests_[stage].pipeline = pipeline;
  Pin(place);
  return absl::OkStatus();
}

absl::Status Schedule::Pitch(int stage, int64_t spare) {
  const ir::Stage& padded = program_.stages[stage];
  if (padded.role == ir::Role::kOutput || padded.rank() == 0)
    return Refusal("`", padded.name, "` is an output or has no rows, so its pitch is fixed");
  nests_[stage].spare = spare;
  return absl::OkStatus();
}

absl::Status Schedule::Stream(int stage) {
  if (program_.stages[stage].reduction) {
    return Refusal(
        "`", program_.stages[stage].name,
        "` cannot be streamed: a reduction reads back what it stores; `cache_write` first");
  }
  nests_[stage].streams = true;
  return absl::OkStatus();
}

}  // namespace hone::schedule
