#include "tests/compiler/random_schedule.h"

#include <algorithm>
#include <utility>

#include "core/lower/allocate.h"
#include "core/lower/lower.h"
#include "core/lower/plan.h"

namespace hone {
namespace {

using schedule::LoopKind;
using schedule::StepKind;

// Keeps the code small enough to compile in a moment.
constexpr int64_t kMaxCopies = 48;
constexpr int64_t kMaxThreads = 200;
// A loop that may be longer than this has a bound in the data, which is small.
constexpr int64_t kMaxExtent = 1 << 16;
constexpr int64_t kTypicalExtent = 8;

// How often the innermost loops run. A GPU's splits are not cut to size, so it can grow fast.
double PointsOf(const lower::Plan& plan) {
  double total = 0;
  for (const lower::StagePlan& stage : plan.stages) {
    double points = 1;
    for (int variable : stage.VariablesThrough(static_cast<int>(stage.loops.size()) - 1)) {
      const int64_t extent = plan.facts.Bounds(ir::Variable(variable)).max + 1;
      points *= static_cast<double>(extent > kMaxExtent ? kTypicalExtent : extent);
    }
    total += points;
  }
  return total;
}

class Drawer {
 public:
  Drawer(const ir::Program& program, const target::Target& target, std::mt19937_64& random)
      : schedule_(program),
        target_(target),
        random_(random),
        most_points_(5e4 + 2 * PointsOf(lower::MakePlan(schedule_, target).value())) {}

  schedule::Schedule Run() && {
    for (int stage : Stages()) {
      if (StageOf(stage).reduction && Below(2) == 0) Try(StepKind::kOnlineSoftmax, stage, {Size()});
    }
    for (int stage : Stages()) Try(StepKind::kReciprocal, stage, {});
    for (int stage : Stages()) {
      std::vector<int64_t> tiles;
      while (tiles.size() < 3 && StageOf(stage).reduction) {
        tiles.push_back(Pick({2, 2, 3, 4, 6}));
        Try(StepKind::kWinograd, stage, tiles);
      }
    }
    for (int stage : Stages()) {
      if (StageOf(stage).reduction && Below(3) == 0)
        Try(StepKind::kMatrix, stage, {Pick({1, 4, 7}), Pick({1, 8}), Pick({1, 3, 8})});
    }
    for (int n = Below(5); n > 0; --n) Rewrite(Pick(Stages()));
    std::vector<int> stages = Stages();
    for (int stage : stages) Reshape(stage);
    std::ranges::reverse(stages);
    for (int stage : stages) {
      if (Below(4) > 0) Place(stage);
      if (target_.is_gpu()) Bind(stage);
      Mark(stage);
    }
    return std::move(schedule_);
  }

 private:
  int Below(size_t count) { return static_cast<int>(random_() % count); }
  int Pick(const std::vector<int>& options) {
    return options.empty() ? 0 : options[Below(options.size())];
  }
  int Size() {
    return Pick({1, 2, 2, 3, 4, 4, 5, 7, 8, 8, 9, 15, 16, 16, 17, 24, 32, 33, 64, 2048});
  }
  const ir::Stage& StageOf(int id) const { return schedule_.program().stages[id]; }
  const std::vector<int>& LoopsOf(int stage) const { return schedule_.nest(stage).order; }

  std::vector<int> Stages() const {
    std::vector<int> stages = ir::TopologicalOrder(schedule_.program());
    std::erase_if(stages, [&](int id) { return !StageOf(id).computed(); });
    return stages;
  }

  bool Try(StepKind kind, int stage, std::vector<int64_t> args) {
    schedule::Schedule next = schedule_;
    if (!next.Apply({kind, stage, std::move(args)}).ok()) return false;
    const absl::StatusOr<lower::Plan> plan = lower::MakePlan(next, target_);
    lower::LoopProgram loops;
    if (!plan.ok() || !lower::Allocate(next, *plan, loops).ok()) return false;
    for (const lower::StagePlan& planned : plan->stages) {
      int64_t copies = planned.copies;
      for (const lower::PlannedLoop& loop : planned.loops)
        copies *= loop.kind == LoopKind::kUnrolled ? loop.extent : 1;
      if (copies > kMaxCopies || planned.threads > kMaxThreads) return false;
    }
    // A GPU's limits are known only at the end.
    if (target_.is_gpu() && (PointsOf(*plan) > most_points_ || !lower::Lower(next, target_).ok()))
      return false;
    schedule_ = std::move(next);
    return true;
  }

  void Rewrite(int stage) {
    const int tensor = Pick(ir::Producers(StageOf(stage)));
    switch (Below(8)) {
      case 0:
        if (!Try(StepKind::kCacheRead, stage, {tensor, Pick(Stages())}))
          Try(StepKind::kCacheRead, stage, {tensor});
        break;
      case 1:
        Try(StepKind::kCacheWrite, stage, {});
        break;
      case 2:
        Try(StepKind::kPad, stage, {tensor});
        break;
      case 3:
        Try(StepKind::kInline, stage, {});
        break;
      case 4:
        Try(StepKind::kFactor, stage, {StageOf(stage).variable_count() - 1 - Below(2), Size()});
        break;
      case 5:
        Try(StepKind::kFlatten, stage, {Below(StageOf(stage).rank() + 1)});
        break;
      default:
        Try(StepKind::kPack, stage, Layout(tensor));
    }
    if (Below(3) == 0) Try(StepKind::kWiden, Pick(Stages()), {});
  }

  std::vector<int64_t> Layout(int tensor) {
    std::vector<std::array<int64_t, 3>> digits;
    for (int dimension = 0; dimension < StageOf(tensor).rank(); ++dimension) {
      const int64_t size = Below(2) == 0 ? 1 : Pick({2, 3, 4, 8, 16});
      digits.push_back({dimension, size, 0});
      if (size > 1) digits.push_back({dimension, 1, size});
    }
    std::ranges::shuffle(digits, random_);
    std::vector<int64_t> args = {tensor};
    for (const auto& digit : digits) args.insert(args.end(), digit.begin(), digit.end());
    return args;
  }

  void Reshape(int stage) {
    for (int n = Below(6); n > 0 && !LoopsOf(stage).empty(); --n) {
      std::vector<int64_t> loops(LoopsOf(stage).begin(), LoopsOf(stage).end());
      const int position = Below(loops.size());
      switch (Below(7)) {
        case 0:
          Try(StepKind::kFuse, stage, {loops[position], loops[(position + 1) % loops.size()]});
          break;
        case 1:
          Try(StepKind::kSplit, stage, {loops[position], Size(), Size()});
          break;
        case 2:
        case 3:
          std::ranges::shuffle(loops, random_);
          Try(StepKind::kReorder, stage, loops);
          break;
        default:
          Try(StepKind::kSplit, stage, {loops[position], Size()});
      }
    }
  }

  void Place(int stage) {
    for (int host : Stages()) {
      if (Below(3) == 0 && Try(StepKind::kComputeWith, stage, {host, Pick(LoopsOf(host))})) return;
    }
    for (int attempt = 0; attempt < 4; ++attempt) {
      const int host = Below(3) > 0 ? Pick(schedule_.ReadersOf(stage)) : Pick(Stages());
      if (Try(StepKind::kComputeAt, stage, {host, Pick(LoopsOf(host))})) break;
    }
    const std::optional<schedule::Place> place = schedule_.nest(stage).compute_at;
    if (!place || Below(2) == 0) return;
    Try(StepKind::kStoreAt, stage,
        Below(2) == 0 ? std::vector<int64_t>()
                      : std::vector<int64_t>{place->stage, Pick(LoopsOf(place->stage))});
    if (Below(2) == 0) Try(StepKind::kFoldStorage, stage, {Below(StageOf(stage).rank() + 1)});
  }

  void Bind(int stage) {
    const std::vector<int> loops = LoopsOf(stage);
    const auto bind = [&](int loop, schedule::Level level) {
      return Try(StepKind::kBind, stage, {loop, static_cast<int>(level)});
    };
    for (int loop : loops) {
      if (Below(3) == 0 || !bind(loop, schedule::Level::kBlock)) break;
    }
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      if (Below(2) == 0) bind(*loop, schedule::Level::kThread);
    }
    const std::optional<schedule::Place> place = schedule_.nest(stage).compute_at;
    if (place && Below(2) == 0) Try(StepKind::kPipeline, place->stage, {place->loop, 2 + Below(3)});
  }

  void Mark(int stage) {
    const std::vector<int> loops = LoopsOf(stage);
    if (loops.empty()) return;
    if (Below(4) > 0) Try(StepKind::kVectorize, stage, {loops.back()});
    for (int loop : loops) {
      if (Below(4) > 0) Try(StepKind::kTensorize, stage, {loop});
    }
    if (Below(8) == 0) Try(StepKind::kPitch, stage, {Size()});
    const int hint = Below(8);
    if (hint == 0) Try(StepKind::kStream, stage, {});
    for (int tensor : ir::Producers(StageOf(stage))) {
      if (hint >= 6 && !target_.is_gpu()) Try(StepKind::kPreload, stage, {tensor});
    }
    if (Below(3) == 0) Try(StepKind::kParallel, stage, {Below(2) == 0 ? loops[0] : Pick(loops)});
    for (int n = Below(3); n > 0; --n) Try(StepKind::kUnroll, stage, {Pick(loops)});
    if (Below(8) == 0)
      Try(StepKind::kPrefetch, stage, {Pick(ir::Producers(StageOf(stage))), Pick(loops), Size()});
  }

  schedule::Schedule schedule_;
  const target::Target& target_;
  std::mt19937_64& random_;
  const double most_points_;
};

}  // namespace

schedule::Schedule RandomSchedule(const ir::Program& program, const target::Target& target,
                                  std::mt19937_64& random) {
  return Drawer(program, target, random).Run();
}

}  // namespace hone
