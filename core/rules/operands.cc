#include "core/rules/operands.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace hone::rules {
namespace {

using schedule::Place;

// A copy of fewer elements is not worth waking the other threads.
constexpr int64_t kParallelCopy = 1 << 13;

class Stager {
 public:
  Stager(Recorder& recorder, const Pattern& pattern, const Geometry& geometry, const Places& places,
         int threads)
      : recorder_(recorder),
        main_(pattern),
        geometry_(geometry),
        form_(geometry.form),
        places_(places),
        threads_(threads) {}

  void Run() {
    if (geometry_.tiling.stream != 0) recorder_.Apply(StepKind::kStream, main_.stage, {});
    absl::flat_hash_set<int> done;
    for (const Access& read : main_.reads) {
      const auto [staging, variable] = geometry_.PackingOf(read);
      const Staging padding = geometry_.PaddingOf(read);
      const bool streams = form_.column >= 0 &&
                           read.motions[form_.column].stride.value_or(0) != 0 &&
                           read.by_term().stride != 0 && read.alone &&
                           std::ranges::all_of(read.motions, [](const Motion& motion) {
                             return motion.stride || motion.period > 1;
                           });
      const bool prefetches =
          streams && geometry_.tiling.prefetch > 0 && places_.innermost != kNoLoop;
      if ((staging == kInPlace && padding == kInPlace && !prefetches &&
           !geometry_.Preloads(read)) ||
          !done.insert(read.tensor).second)
        continue;
      int tensor = read.tensor;
      std::optional<Place> whole = read.nearby ? places_.band : places_.run;
      if (read.constant) whole.reset();
      const std::optional<Place> panel =
          geometry_.Moves(read, form_.column) && variable != form_.row ? places_.column
                                                                       : places_.row;
      const std::optional<Place> place = staging == kWhole || padding == kWhole ? whole
                                         : staging == kForEachPanel             ? panel
                                                                                : places_.block;
      if (padding != kInPlace) tensor = recorder_.Rewrite(StepKind::kPad, main_.stage, {tensor});
      if (staging != kInPlace && form_.merged > 0 && geometry_.Moves(read, form_.column)) {
        tensor = recorder_.Rewrite(StepKind::kCacheRead, main_.stage, {tensor});
        Flatten(recorder_, tensor, read.motions[form_.column].dimension, form_.merged);
      }
      if (staging != kInPlace) {
        tensor = Pack(read, tensor, variable, place);
      } else if (padding != kInPlace) {
        Copy(tensor, Sequence(recorder_.program().stages[tensor].rank()), place);
      }
      if (geometry_.Preloads(read)) recorder_.Apply(StepKind::kPreload, main_.stage, {tensor});
      if (prefetches && recorder_.program().stages[tensor].types.size() == 1) {
        const int64_t distance = std::max<int64_t>(
            geometry_.tiling.prefetch / (form_.along < 0 ? geometry_.tile[read.innermost] : 1), 1);
        recorder_.Apply(StepKind::kPrefetch, main_.stage, {tensor, places_.innermost, distance});
      }
    }
  }

 private:
  // Lays the operand out in the order that the tiles read it.
  // `source` is its tensor, or a padded copy of that; `variable` is the tile's, or -1.
  int Pack(const Access& read, int source, int variable, std::optional<Place> place) {
    const int tiled = variable < 0 ? -1 : read.motions[variable].dimension;
    const auto [grouped, word] = geometry_.WordOf(read);
    const int rank = static_cast<int>(read.motions[0].slopes.size());
    // A dimension goes by the innermost of the reduction's variables that moves it.
    const auto depth_of = [&](int dimension) {
      int depth = dimension == tiled ? 0 : -1;
      for (int other = main_.rank; other < read.motions.size(); ++other) {
        if (read.motions[other].slopes[dimension] > 0) depth = other + 1;
      }
      return depth;
    };
    Loops dimensions = Sequence(rank);
    if (tiled >= 0) {
      std::ranges::sort(dimensions, {},
                        [&](int dimension) { return std::pair(depth_of(dimension), dimension); });
    }
    // A lane's terms go side by side, unless they are already.
    const bool interleaves =
        grouped >= 0 && grouped != tiled && (tiled >= 0 || grouped != rank - 1);
    const auto part = [&](int dimension) {
      return dimension == tiled                    ? geometry_.tile[variable]
             : dimension == grouped && interleaves ? word
                                                   : 1;
    };
    std::vector<int64_t> args = {source};
    for (int dimension : dimensions) args.insert(args.end(), {dimension, part(dimension), 0});
    const int64_t phases = tiled < 0 ? geometry_.PhasesOf(read) : 1;
    if (phases > 1) {
      args.back() = phases;
      args.insert(args.end(), {rank - 1, phases, 0});
    }
    if (tiled >= 0) args.insert(args.end(), {tiled, 1, part(tiled)});
    if (interleaves) args.insert(args.end(), {grouped, 1, part(grouped)});
    const int packed = recorder_.Rewrite(StepKind::kPack, main_.stage, args);
    if (source != read.tensor) recorder_.Apply(StepKind::kInline, source, {});
    if (geometry_.Widens(read)) recorder_.Apply(StepKind::kWiden, packed, {});

    // Where the tile's axis is contiguous in the source too, the copy reads it from start to end.
    Loops order = Sequence(rank + (tiled >= 0));
    const bool contiguous = tiled < 0 || read.motions[variable].stride == 1;
    if (contiguous && !read.constant)
      std::ranges::sort(order.begin(), order.end() - 1, {},
                        [&](int loop) { return dimensions[loop]; });
    const bool transposes = !contiguous && !read.constant && !interleaves;
    // A border takes a mask, which only a load along the source's rows can have.
    if (transposes && read.guarded) std::swap(order[rank - 1], order[rank]);
    int unrolled = interleaves ? static_cast<int>(order.size()) : kNoLoop;
    if (phases > 1) unrolled = std::exchange(order.back(), rank);
    Copy(packed, order, place, transposes, unrolled);
    return packed;
  }

  // Schedules a stage that only moves data. One that `transposes` works on squares; else `square`
  // may name a short loop to unroll.
  void Copy(int stage, Loops order, std::optional<Place> place, bool transposes = false,
            int square = kNoLoop) {
    const std::vector<int64_t> shape = ir::Shape(recorder_.program().stages[stage]);
    if (order.empty() || stage == main_.stage) return;
    const int last = order.back();
    order.pop_back();
    Loops shared;
    int64_t count = 1;
    for (int loop : order) {
      if (count >= kPiecesPerThread * threads_ || (transposes && loop == order.back())) break;
      shared.push_back(loop);
      count *= shape[loop];
    }
    if (transposes)
      std::tie(order.back(), square) =
          recorder_.Split(stage, order.back(), shape[order.back()], geometry_.lanes);
    const int64_t size = square != kNoLoop                    ? geometry_.lanes
                         : shape[last] <= 8 * geometry_.lanes ? shape[last]
                                                              : 2 * geometry_.lanes;
    const auto [vectors, lanes] = recorder_.Split(stage, last, shape[last], size);
    recorder_.Reorder(stage, order + Loops{vectors, square, lanes});
    if (!place && threads_ > 1 && count > 1 &&
        ir::ElementCount(recorder_.program().stages[stage]) >= kParallelCopy) {
      ShareOut(recorder_, stage, recorder_.Fuse(stage, shared), count, threads_);
    }
    recorder_.Mark(StepKind::kUnroll, stage, square);
    recorder_.Mark(StepKind::kVectorize, stage, lanes);
    recorder_.ComputeAt(stage, place);
  }

  Recorder& recorder_;
  const Pattern& main_;
  const Geometry& geometry_;
  const Form& form_;
  const Places& places_;
  const int threads_;
};

}  // namespace

void Flatten(Recorder& recorder, int stage, int axis, int count) {
  for (int outer = axis - count; outer < axis; ++outer)
    recorder.Apply(StepKind::kFlatten, stage, {outer});
}

void StageOperands(Recorder& recorder, const Pattern& pattern, const Geometry& geometry,
                   const Places& places, int threads) {
  Stager(recorder, pattern, geometry, places, threads).Run();
}

}  // namespace hone::rules
