#include "core/rules/gpu/steps.h"

#include <algorithm>
#include <numeric>

namespace hone::rules {
namespace {

constexpr int64_t kUsualThreads = 256;

double BytesOf(const Access& access) { return static_cast<double>(access.elements) * access.bytes; }

}  // namespace

Loops Cut(Recorder& recorder, int stage, int loop, const std::vector<int64_t>& sizes) {
  std::vector<int64_t> args = {loop};
  std::ranges::copy_if(sizes, std::back_inserter(args), [](int64_t size) { return size > 1; });
  Loops loops(sizes.size() + 1, kNoLoop);
  if (loop == kNoLoop || !recorder.ok()) return loops;
  int position = recorder.nest(stage).PositionOf(loop);
  if (args.size() > 1) recorder.Apply(StepKind::kSplit, stage, std::move(args));
  for (size_t n = 0; n < loops.size() && recorder.ok(); ++n) {
    if (n == 0 || sizes[n - 1] > 1) loops[n] = recorder.nest(stage).order[position++];
  }
  return loops;
}

Loops TermsOf(const Recorder& recorder, int stage) {
  const ir::Stage& reducing = recorder.program().stages[stage];
  const Loops all = Sequence(reducing.variable_count());
  return {all.begin() + reducing.rank(), all.end()};
}

void Bind(Recorder& recorder, int stage, const Loops& loops, schedule::Level level) {
  for (int loop : loops) {
    if (loop != kNoLoop) recorder.Apply(StepKind::kBind, stage, {loop, static_cast<int>(level)});
  }
}

void Unroll(Recorder& recorder, int stage, const Loops& loops) {
  for (int loop : loops) recorder.Mark(StepKind::kUnroll, stage, loop);
}

void Deal(Recorder& recorder, int stage, const Loops& loops, int64_t threads, int64_t run) {
  recorder.Reorder(stage, loops);
  const Loops parts = Cut(recorder, stage, recorder.Fuse(stage, loops), {threads, run});
  Unroll(recorder, stage, {parts[0]});
  Bind(recorder, stage, {parts[1]}, schedule::Level::kThread);
  recorder.Mark(StepKind::kVectorize, stage, parts[2]);
}

int OneThreadEach(Recorder& recorder, int stage, const target::Target& target) {
  const int all = recorder.Fuse(stage, Sequence(recorder.program().stages[stage].rank()));
  const Loops parts =
      Cut(recorder, stage, all, {std::min<int64_t>(kUsualThreads, target.gpu.block_threads)});
  Bind(recorder, stage, {parts[0]}, schedule::Level::kBlock);
  Bind(recorder, stage, {parts[1]}, schedule::Level::kThread);
  return parts[1];
}

int64_t RunWithin(int64_t extent, int64_t most) { return std::gcd(extent, most); }

bool HasOpenRows(const Pattern& stage, int variable) {
  return variable >= 0 && stage.extents.size() > 1 && (stage.open & Bit(variable)) != 0;
}

int InnermostAxis(const Pattern& stage, int apart) {
  int axis = stage.rank - 1;
  while (axis >= 0 && (axis == apart || stage.extents[axis] == 1)) --axis;
  return axis;
}

int ReusingAxis(const Pattern& main, int apart) {
  int best = InnermostAxis(main, apart);
  double most = 0;
  for (int axis = 0; axis < main.rank; ++axis) {
    double reused = 0;
    for (const Access& read : main.reads)
      reused += read.motions[axis].stride == 0 ? BytesOf(read) : 0;
    // Small weights are in the first cache anyway; overlapping rows of a window gain more.
    const Access* largest = LargestRead(main);
    if (axis != apart && main.extents[axis] > 1 && reused > most && 64 * reused > BytesOf(*largest))
      std::tie(best, most) = std::pair(axis, reused);
  }
  return best;
}

const Access* LargestRead(const Pattern& stage) {
  return stage.reads.empty() ? nullptr : &*std::ranges::max_element(stage.reads, {}, BytesOf);
}

bool ReducesColumns(const Pattern& stage) {
  const Access* largest = LargestRead(stage);
  const int axis = InnermostAxis(stage);
  return largest != nullptr && axis >= 0 && stage.varying == 0 &&
         largest->motions[axis].stride == 1 && largest->by_term().stride != 1;
}

std::vector<int64_t> InLastStage(const Group& group, const std::vector<int64_t>& box) {
  std::vector<int64_t> last(group.last().extents.size(), 1);
  for (int axis = 0; axis < group.main.rank; ++axis) {
    if (group.last_axes[axis] >= 0) last[group.last_axes[axis]] = box[axis];
  }
  return last;
}

}  // namespace hone::rules
