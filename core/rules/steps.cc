#include "core/rules/steps.h"

#include <algorithm>

#include "core/rules/operands.h"

namespace hone::rules {
namespace {

using schedule::Place;

// An epilogue is unrolled over the tile if that comes to no more instructions.
constexpr double kUnrolledEpilogue = 160;
constexpr int64_t kUnrolledSlice = 3;  // Turns of the reduction's innermost loop.

// The loop of each of the main stage's variables that is yet to be placed, in one of the group's
// two stages, and how long it runs.
struct Remaining {
  int stage;
  Loops loops;
  Geometry::Sizes extents;
};

class StepWriter {
 public:
  StepWriter(Recorder& recorder, const Group& group, const Geometry& geometry, const Host& host,
             int threads)
      : recorder_(recorder),
        group_(group),
        main_(group.main),
        geometry_(geometry),
        form_(geometry.form),
        threads_(threads),
        host_(host),
        task_(host.place),
        places_{host.place, host.place, host.place, host.place, kNoLoop, host.run} {}

  std::optional<Place> Run(Loops last_loops) {
    const int count = static_cast<int>(main_.extents.size());
    Remaining last{group_.last().stage, Sequence(count), geometry_.extents};
    for (int axis = 0; axis < main_.rank; ++axis) {
      last.loops[axis] = group_.last_axes[axis] < 0
                             ? kNoLoop
                             : std::exchange(last_loops[group_.last_axes[axis]], kNoLoop);
    }
    if (form_.merged > 0) {
      const auto end = last.loops.begin() + form_.column + 1;
      const int fused = recorder_.Fuse(last.stage, {end - form_.merged - 1, end});
      std::fill(end - form_.merged - 1, end, kNoLoop);
      last.loops[form_.column] = fused;
      if (group_.epilogue) Flatten(recorder_, main_.stage, form_.column, form_.merged);
      for (const Group& sibling : group_.siblings)
        Flatten(recorder_, sibling.main.stage, form_.column, form_.merged);
    }

    // The epilogue's axes that the reduction lacks have one element.
    const Loops tasks = last_loops + Tasks(last);
    if (!group_.epilogue) {
      Kernel(last, tasks, {}, true);
      StageOperands(recorder_, main_, geometry_, places_, threads_);
      return places_.block;
    }
    const bool by_tile = geometry_.depth < 0;
    const std::optional<Place> place = Epilogue(last, tasks, by_tile);
    const Places around = places_;
    const auto write = [&](const Pattern& reduction) {
      places_ = around;
      Remaining own{reduction.stage, Sequence(count), last.extents};
      Loops single;
      for (int axis = 0; axis < main_.rank; ++axis) {
        if (own.extents[axis] == 1) single.push_back(std::exchange(own.loops[axis], kNoLoop));
      }
      Kernel(own, {}, single, !by_tile);
      recorder_.ComputeAt(reduction.stage, place);
      StageOperands(recorder_, reduction, geometry_, places_, threads_);
    };
    for (const Group& sibling : group_.siblings) write(sibling.main);
    write(main_);
    return places_.block;
  }

 private:
  // Splits off the loop over pieces of `size` along `variable`.
  int Outer(Remaining& rest, int variable, int64_t size) {
    if (variable < 0) return kNoLoop;
    const auto [outer, inner] =
        recorder_.Split(rest.stage, rest.loops[variable], rest.extents[variable], size);
    rest.loops[variable] = inner;
    rest.extents[variable] = std::min(rest.extents[variable], size);
    return outer;
  }

  // The axes of a block, in the order of its loops.
  std::array<int, 4> BlockAxes() const {
    if (geometry_.tiling.rows_outer != 0)
      return {form_.outer_row, form_.row, form_.outer_column, form_.column};
    return {form_.outer_column, form_.column, form_.outer_row, form_.row};
  }

  Loops Tasks(Remaining& rest) {
    const std::array<int, 4> inner = BlockAxes();
    Loops loops;
    for (int axis = 0; axis < main_.rank; ++axis) {
      if (std::ranges::count(inner, axis) == 0) loops.push_back(Outer(rest, axis, 1));
    }
    for (int axis : inner) {
      if (axis >= 0) loops.push_back(Outer(rest, axis, geometry_.block[axis]));
    }
    return loops;
  }

  Loops Tiles(Remaining& rest) {
    Loops loops;
    for (int axis : BlockAxes()) loops.push_back(Outer(rest, axis, geometry_.TileAlong(axis)));
    return loops;
  }

  // Once the stage's loops are in order: turns `tasks` into the one loop that threads share.
  void OpenTasks(int stage, Loops tasks) {
    std::erase(tasks, kNoLoop);
    if (tasks.empty()) return;
    const int loop = geometry_.parallel ? ShareOut(recorder_, stage, recorder_.Fuse(stage, tasks),
                                                   geometry_.tasks, threads_)
                                        : tasks.back();
    task_ = places_.block = places_.row = places_.column = Place{stage, loop};
  }

  // Notes where a panel of rows and one of columns start, and returns the place of one tile.
  std::optional<Place> OpenTiles(int stage, const Loops& tiles) {
    std::optional<Place> place = places_.block;
    const std::array<int, 4> axes = BlockAxes();
    for (int n = 0; n < tiles.size(); ++n) {
      if (tiles[n] != kNoLoop) place = Place{stage, tiles[n]};
      if (axes[n] >= 0 && axes[n] == form_.row) places_.row = place;
      if (axes[n] >= 0 && axes[n] == form_.column) places_.column = place;
    }
    return place;
  }

  // The main stage's loops, inside `tasks` and `single`.
  void Kernel(Remaining& rest, const Loops& tasks, const Loops& single, bool with_tiles) {
    const int stage = rest.stage;
    const int depth = geometry_.depth < 0
                          ? kNoLoop
                          : Outer(rest, geometry_.depth, geometry_.block[geometry_.depth]);
    const Loops tiles = with_tiles ? Tiles(rest) : Loops();
    Loops serial;
    Loops unrolled;
    for (int variable = main_.rank; variable < rest.loops.size(); ++variable) {
      // An extent that varies may be longer than its estimate.
      if ((main_.varying & Bit(variable)) != 0)
        rest.extents[variable] = std::numeric_limits<int64_t>::max();
      const bool is_short = host_.slices && variable == geometry_.depth && UnrollsSlice(geometry_);
      (is_short ? unrolled : serial).push_back(Outer(rest, variable, geometry_.tile[variable]));
      if (variable != form_.along && variable != geometry_.grouped)
        unrolled.push_back(rest.loops[variable]);
    }
    int terms = geometry_.grouped < 0 ? kNoLoop : rest.loops[geometry_.grouped];
    if (geometry_.grouped >= 0 && form_.along >= 0) {
      std::tie(rest.loops[form_.along], terms) =
          recorder_.Split(stage, terms, rest.extents[form_.along], geometry_.terms);
    }
    unrolled.push_back(terms);
    // The inner loop's operands stay in registers, so it should be the shorter one.
    const int64_t column = form_.along >= 0 ? 1 : geometry_.lanes;
    const int64_t rows = geometry_.TileAlong(form_.row);
    const bool rows_inner =
        main_.reduces() && rows > 1 && rows < geometry_.TileAlong(form_.column) / column;
    if (rows_inner) unrolled.push_back(Outer(rest, form_.column, column));
    for (int axis : {form_.row, form_.along >= 0 ? form_.column : -1}) {
      if (axis >= 0) unrolled.push_back(rest.loops[axis]);
    }
    const int vector = geometry_.vector() < 0 ? kNoLoop : rest.loops[geometry_.vector()];
    recorder_.Reorder(stage,
                      tasks + single + Loops{depth} + tiles + serial + unrolled + Loops{vector});
    OpenTasks(stage, tasks);
    if (depth != kNoLoop) places_.block = places_.row = places_.column = Place{stage, depth};
    if (host_.slices) places_.band = places_.block;
    if (with_tiles) OpenTiles(stage, tiles);
    for (int loop : unrolled)
      recorder_.Mark(loop == terms && vector != kNoLoop ? StepKind::kTensorize : StepKind::kUnroll,
                     stage, loop);
    recorder_.Mark(StepKind::kVectorize, stage, vector);
    std::erase(serial, kNoLoop);
    if (!serial.empty()) places_.innermost = serial.back();
  }

  // The last stage's loops. Returns where the main stage is to be computed: for each tile, or, if
  // it goes over the reduction in blocks, for each task.
  std::optional<Place> Epilogue(Remaining& rest, const Loops& tasks, bool by_tile) {
    const Loops tiles = by_tile ? Tiles(rest) : Loops();
    Remaining inside = rest;
    Loops axes = Sequence(main_.rank);
    std::erase_if(axes, [&](int axis) { return inside.loops[axis] == kNoLoop; });
    std::ranges::sort(axes, {}, [&](int axis) { return group_.last_axes[axis]; });
    Loops loops;
    double copies = 1;
    for (int axis : axes) {
      const int64_t size = axis != axes.back() ? 1
                           : by_tile           ? inside.extents[axis]
                                               : 2 * geometry_.lanes;
      copies *= axis == axes.back() ? ir::CeilDiv(size, geometry_.lanes) : inside.extents[axis];
      loops.push_back(Outer(inside, axis, size));
    }
    const int vector = axes.empty() ? kNoLoop : inside.loops[axes.back()];
    recorder_.Reorder(rest.stage, tasks + tiles + loops + Loops{vector});
    OpenTasks(rest.stage, tasks);
    if (by_tile && copies * Weight(recorder_.program().stages[rest.stage]) <= kUnrolledEpilogue) {
      for (int loop : loops) recorder_.Mark(StepKind::kUnroll, rest.stage, loop);
    }
    recorder_.Mark(StepKind::kVectorize, rest.stage, vector);
    return by_tile ? OpenTiles(rest.stage, tiles) : task_;
  }

  Recorder& recorder_;
  const Group& group_;
  const Pattern& main_;
  const Geometry& geometry_;
  const Form& form_;
  const int threads_;
  const Host host_;
  std::optional<Place> task_;
  Places places_;
};

}  // namespace

bool UnrollsSlice(const Geometry& geometry) {
  return geometry.depth == geometry.form.along &&
         geometry.block[geometry.depth] <= kUnrolledSlice * geometry.tile[geometry.depth];
}

std::optional<Place> WriteSteps(Recorder& recorder, const Group& group, const Geometry& geometry,
                                Loops loops, const Host& host, int threads) {
  return StepWriter(recorder, group, geometry, host, threads).Run(std::move(loops));
}

}  // namespace hone::rules
