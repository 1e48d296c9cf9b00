#include "core/rules/recorder.h"

#include <algorithm>
#include <numeric>

namespace hone::rules {

Loops Sequence(int count) {
  Loops loops(count);
  std::iota(loops.begin(), loops.end(), 0);
  return loops;
}

Loops operator+(Loops a, const Loops& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

void Recorder::Apply(StepKind kind, int stage, std::vector<int64_t> args) {
  if (status_.ok()) status_ = schedule_.Apply({kind, stage, std::move(args)});
}

int Recorder::Rewrite(StepKind kind, int stage, std::vector<int64_t> args) {
  Apply(kind, stage, std::move(args));
  return status_.ok() ? static_cast<int>(program().stages.size()) - 1 : stage;
}

std::pair<int, int> Recorder::Split(int stage, int loop, int64_t extent, int64_t size) {
  if (loop == kNoLoop || size <= 1) return {loop, kNoLoop};
  if (size >= extent) return {kNoLoop, loop};
  Apply(StepKind::kSplit, stage, {loop, size});
  if (!status_.ok()) return {kNoLoop, kNoLoop};
  const schedule::Relation& split = schedule_.nest(stage).relations.back();
  return {split.outer, split.inner};
}

int Recorder::Fuse(int stage, std::vector<int> loops) {
  std::erase(loops, kNoLoop);
  if (loops.size() < 2) return loops.empty() ? kNoLoop : loops[0];
  Apply(StepKind::kFuse, stage, {loops.begin(), loops.end()});
  return status_.ok() ? schedule_.nest(stage).relations.back().whole : kNoLoop;
}

void Recorder::Reorder(int stage, std::vector<int> loops) {
  std::erase(loops, kNoLoop);
  const auto position = [&](int loop) { return schedule_.nest(stage).PositionOf(loop); };
  if (!std::ranges::is_sorted(loops, {}, position))
    Apply(StepKind::kReorder, stage, {loops.begin(), loops.end()});
}

void Recorder::Mark(StepKind kind, int stage, int loop) {
  if (loop != kNoLoop) Apply(kind, stage, {loop});
}

void Recorder::ComputeAt(int stage, std::optional<schedule::Place> place) {
  if (place) Apply(StepKind::kComputeAt, stage, {place->stage, place->loop});
}

absl::StatusOr<schedule::Schedule> Recorder::Finish() && {
  if (!status_.ok()) return status_;
  return std::move(schedule_);
}

int ShareOut(Recorder& recorder, int stage, int loop, int64_t count, int threads) {
  const int64_t pieces = kPiecesPerThread * threads;
  const auto [outer, inner] =
      recorder.Split(stage, loop, count, count > 2 * pieces ? ir::CeilDiv(count, pieces) : 1);
  recorder.Mark(StepKind::kParallel, stage, outer);
  return inner == kNoLoop ? outer : inner;
}

}  // namespace hone::rules
