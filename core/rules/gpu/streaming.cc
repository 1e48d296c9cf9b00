// The family in which threads do not cooperate: element-wise stages, windows, and the fallback.
#include <algorithm>

#include "core/rules/gpu/family.h"
#include "core/rules/gpu/steps.h"

namespace hone::rules {
namespace {

using schedule::Level;

// A reduction of up to this many instructions is unrolled whole, and a longer one by kTurn terms.
constexpr double kShortReduction = 1024;
constexpr int64_t kTurn = 4;

class StreamingFamily : public GpuFamily {
 public:
  StreamingFamily(Group group, const target::Target& target)
      : GpuFamily(target),
        group_(std::move(group)),
        along_(InnermostAxis(group_.main)),
        down_(ReusingAxis(group_.main, along_)),
        weight_(1 + TotalWeight(group_.main.operations)) {
    const Pattern& main = group_.main;
    int narrowest = main.write.bytes;
    for (const Access& read : main.reads) narrowest = std::min(narrowest, read.bytes);
    const bool tiles = main.varying == 0 && along_ >= 0 && weight_ < kShortReduction / 4;
    const int64_t elements = main.write.elements;
    AddPowers("run", 1, tiles && !HasOpenRows(main, along_) ? target::kWidestAccess / narrowest : 1,
              main.reduces() && tiles ? main.extents[along_] : elements);
    AddPowers("copies", 1, tiles ? 8 : 1,
              !main.reduces() ? elements
              : down_ < 0     ? 1
                              : main.extents[down_]);
    AddPowers("threads", target::kWarp, 256, elements);
  }

  double Cycles(Values point) const override {
    const auto [run, copies, threads] = std::tuple(point[0], point[1], point[2]);
    const Pattern& main = group_.main;
    Sharing sharing{main.extents, main.extents, along_, run, along_};
    std::fill_n(sharing.thread.begin(), main.rank, 1);
    if (along_ >= 0) sharing.thread[along_] = run * (main.reduces() ? 1 : copies);
    if (main.reduces() && down_ >= 0) sharing.thread[down_] = copies;
    double tiles = 1;
    for (int axis = main.rank - 1; axis >= 0; --axis) {
      const double steps = static_cast<double>(main.extents[axis]) / sharing.thread[axis];
      sharing.block[axis] = sharing.thread[axis] * static_cast<int64_t>(std::clamp(
                                                       threads / tiles, 1.0, std::max(steps, 1.0)));
      tiles *= main.reduces() ? std::ceil(steps) : steps;
    }
    Launch launch{.blocks = std::ceil(tiles / threads), .threads = threads};
    launch.registers = run * copies * (main.components + 1) * std::ceil(main.widest / 4.0);
    AddWork(main, sharing, !group_.epilogue, launch);
    if (group_.epilogue) {
      const int along = along_ < 0 ? -1 : group_.last_axes[along_];
      AddWork(*group_.epilogue,
              {InLastStage(group_, sharing.thread), InLastStage(group_, sharing.block), along, run,
               along},
              true, launch);
    }
    return LaunchCycles(launch, target_);
  }

  void Write(Values point, Recorder& recorder) const override {
    const auto [run, copies, threads] = std::tuple(point[0], point[1], point[2]);
    const int last = group_.last().stage;
    Loops outer = Sequence(group_.last().rank);
    if (!group_.main.reduces()) {
      const Loops parts = Cut(recorder, last, recorder.Fuse(last, outer), {copies, threads, run});
      Bind(recorder, last, {parts[0]}, Level::kBlock);
      Unroll(recorder, last, {parts[1]});
      Bind(recorder, last, {parts[2]}, Level::kThread);
      recorder.Mark(StepKind::kVectorize, last, parts[3]);
      return;
    }
    Loops tile;
    for (const auto& [axis, size] : {std::pair(down_, copies), {along_, run}}) {
      tile.push_back(kNoLoop);
      if (size == 1) continue;
      int& loop = outer[group_.last_axes[axis]];
      const Loops parts = Cut(recorder, last, loop, {size});
      std::tie(loop, tile.back()) = std::pair(parts[0], parts[1]);
    }
    recorder.Reorder(last, outer + tile);
    const Loops parts = Cut(recorder, last, recorder.Fuse(last, outer), {threads});
    Bind(recorder, last, {parts[0]}, Level::kBlock);
    Bind(recorder, last, {parts[1]}, Level::kThread);
    if (group_.epilogue) {
      Unroll(recorder, last, {tile[0]});
      recorder.Mark(StepKind::kVectorize, last, tile[1]);
      if (parts[1] != kNoLoop)
        recorder.ComputeAt(group_.main.stage, schedule::Place{last, parts[1]});
      tile = {copies > 1 ? down_ : kNoLoop, run > 1 ? along_ : kNoLoop};
      outer = Sequence(group_.main.rank);
      std::erase_if(outer, [&](int axis) { return std::ranges::count(tile, axis) > 0; });
    }
    WriteTerms(recorder, group_.epilogue ? outer : Loops(), tile, run * copies);
  }

 private:
  void WriteTerms(Recorder& recorder, const Loops& outer, const Loops& tile, int64_t points) const {
    const Pattern& main = group_.main;
    Loops terms = TermsOf(recorder, main.stage);
    Loops unrolled;
    double size = static_cast<double>(points) * (weight_ + main.reads.size());
    for (int n = static_cast<int>(terms.size()) - 1; n >= 0 && main.varying == 0; --n) {
      if (size * main.extents[terms[n]] <= kShortReduction) {
        size *= main.extents[unrolled.emplace_back(terms[n])];
        continue;
      }
      if (unrolled.empty() && size * kTurn <= kShortReduction) {
        const Loops parts = Cut(recorder, main.stage, terms[n], {kTurn});
        terms[n] = parts[0];
        terms.push_back(unrolled.emplace_back(parts[1]));
      }
      break;
    }
    recorder.Reorder(main.stage, outer + terms + tile);
    Unroll(recorder, main.stage, unrolled + Loops{tile[0]});
    recorder.Mark(StepKind::kVectorize, main.stage, tile[1]);
  }

  const Group group_;
  const int along_;
  const int down_;
  const double weight_;
};

}  // namespace

std::unique_ptr<const Part> Streaming(const Group& group, const target::Target& target) {
  return std::make_unique<StreamingFamily>(group, target);
}

}  // namespace hone::rules
