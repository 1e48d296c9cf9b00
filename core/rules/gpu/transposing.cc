// The family for an element-wise stage whose largest operand runs along another axis than it does.
#include <algorithm>

#include "core/rules/gpu/family.h"
#include "core/rules/gpu/steps.h"

namespace hone::rules {
namespace {

constexpr int64_t kMaxElementsInThread = 32;

class TransposingFamily : public GpuFamily {
 public:
  TransposingFamily(const Pattern& stage, int down, const target::Target& target)
      : GpuFamily(target),
        stage_(stage),
        read_(*LargestRead(stage)),
        down_(down),
        along_(InnermostAxis(stage)) {
    AddPowers("rows", 8, 128, stage.extents[down_]);
    AddPowers("columns", 8, 128, stage.extents[along_]);
    AddPowers("run", 1, target::kWidestAccess / std::max(read_.bytes, stage.write.bytes));
    AddPowers("threads", 64, 256);
  }

  double Cycles(Values point) const override {
    const auto [rows, columns, run, threads] = std::tuple(point[0], point[1], point[2], point[3]);
    const int64_t each = rows * columns / threads;
    if (each < run || each > kMaxElementsInThread || run > std::min(rows, columns))
      return kImpossible;
    Launch launch{.threads = threads,
                  .shared_bytes = (rows + 4.0) * columns * read_.bytes,
                  .registers = 1.0 * each};
    Sharing sharing{.block = std::vector<int64_t>(stage_.rank, 1)};
    sharing.thread = sharing.block;
    sharing.block[down_] = rows;
    sharing.block[along_] = columns;
    for (int axis = 0; axis < stage_.rank; ++axis)
      launch.blocks *= ir::CeilDiv(stage_.extents[axis], sharing.block[axis]);
    Pattern writing = stage_;
    Pattern reading = stage_;
    reading.operations.clear();
    reading.reads = {read_};
    std::erase_if(writing.reads, [&](const Access& read) { return read.tensor == read_.tensor; });
    for (const auto& [pattern, axis] : {std::pair(&reading, down_), {&writing, along_}}) {
      sharing.vector = sharing.across = axis;
      sharing.run = sharing.thread[axis] = RunWithin(stage_.extents[axis], run);
      sharing.thread[down_ + along_ - axis] = each / sharing.run;
      AddWork(*pattern, sharing, pattern == &writing, launch);
    }
    launch.instructions += 2.0 * each;
    return LaunchCycles(launch, target_);
  }

  void Write(Values point, Recorder& recorder) const override {
    const auto [run, threads] = std::pair(point[2], point[3]);
    const int id = stage_.stage;
    const int copy = recorder.Rewrite(StepKind::kCacheRead, id, {read_.tensor});
    Loops tiles = Sequence(stage_.rank);
    Loops tile;
    for (const auto& [axis, size] : {std::pair(down_, point[0]), {along_, point[1]}}) {
      const Loops parts = Cut(recorder, id, axis, {size});
      tiles[axis] = parts[0];
      tile.push_back(parts[1]);
    }
    recorder.Reorder(id, tiles + tile);
    const int blocks = recorder.Fuse(id, tiles);
    Bind(recorder, id, {blocks}, schedule::Level::kBlock);
    Deal(recorder, id, tile, threads, RunWithin(stage_.extents[along_], run));
    recorder.ComputeAt(copy, schedule::Place{id, blocks});
    Deal(recorder, copy, Sequence(recorder.program().stages[copy].rank()), threads,
         RunWithin(stage_.extents[down_], run));
    // With an odd number of words in a row, neighbouring rows start in different banks.
    recorder.Apply(StepKind::kPitch, copy, {std::max(4 / read_.bytes, 1)});
  }

 private:
  const Pattern stage_;
  const Access read_;
  const int down_;
  const int along_;
};

}  // namespace

std::unique_ptr<const Part> Transposing(const Group& group, const target::Target& target) {
  const Pattern& stage = group.main;
  const Access* read = LargestRead(stage);
  const int along = InnermostAxis(stage);
  if (stage.reduces() || read == nullptr || along < 0 || !read->alone || read->guarded ||
      read->elements != stage.write.elements || stage.operations.size() > 64)
    return nullptr;
  int down = -1;
  for (int axis = 0; axis < stage.rank; ++axis) {
    if (stage.extents[axis] == 1) continue;
    if (read->motions[axis].dimension < 0) return nullptr;
    if (read->motions[axis].stride == 1) down = axis;
  }
  if (down < 0 || down == along) return nullptr;
  return std::make_unique<TransposingFamily>(stage, down, target);
}

}  // namespace hone::rules
