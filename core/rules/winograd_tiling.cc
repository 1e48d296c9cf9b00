#include "core/rules/winograd_tiling.h"

#include <algorithm>

#include "core/schedule/winograd.h"

namespace hone::rules {
namespace {

using schedule::Place;
using Strip = WinogradGeometry::Strip;

// The place of the innermost of `loops`, or `outer` if there is none.
std::optional<Place> Within(int stage, Loops loops, std::optional<Place> outer) {
  std::erase(loops, kNoLoop);
  return loops.empty() ? outer : Place{stage, loops.back()};
}

class WinogradWriter {
 public:
  WinogradWriter(Recorder& recorder, const Group& group, const schedule::Convolution& convolution,
                 const WinogradTiling& tiling, const target::Target& target, int threads)
      : recorder_(recorder),
        group_(group),
        convolution_(convolution),
        tiling_(tiling),
        g_(group, convolution, tiling, target),
        threads_(threads) {}

  void Run() {
    const int sum = group_.main.stage;
    recorder_.Apply(StepKind::kWinograd, sum, tiling_.tiles);
    if (!recorder_.ok()) return;
    const std::vector<int> outputs = Chain(StageOf(sum).values[0]->id);
    const int product = outputs.back();
    const std::vector<int> data = Chain(StageOf(product).values[0][0]->id);
    const std::vector<int> weights = Chain(StageOf(product).values[0][1]->id);
    if (group_.epilogue) recorder_.Apply(StepKind::kInline, sum, {});

    WriteOut();
    const std::optional<Place> tile = Transform(outputs[0], g_.block, row_);
    for (size_t n = 1; n + 1 < outputs.size(); ++n) Transform(outputs[n], g_.block, tile);
    Product(product, Weights(product, weights));
    Data(data);
  }

 private:
  const ir::Stage& StageOf(int id) const { return recorder_.program().stages[id]; }

  // The transforms that end in `last`, last first, and then the stage that they start from.
  std::vector<int> Chain(int last) const {
    std::vector<int> chain = {last};
    while (chain.size() <= convolution_.windows.size())
      chain.push_back(StageOf(chain.back()).values[0][1]->id);
    return chain;
  }

  // Makes `loops`, which run `count` times in all, the one loop that threads share.
  std::optional<Place> Tasks(int stage, const Loops& loops, int64_t count) {
    const int loop = recorder_.Fuse(stage, loops);
    const bool parallel = threads_ > 1 && count > 1;
    return Within(stage, {parallel ? ShareOut(recorder_, stage, loop, count, threads_) : loop}, {});
  }

  // Ends a copy whose source is contiguous along one of two loops and its result along the other,
  // in squares that shuffles turn round. Returns the loops, the unrolled and the vector one last.
  Loops Squares(int stage, std::pair<int, int64_t> unrolled, const Loops& between,
                std::pair<int, int64_t> vector, bool turns) {
    if (!turns) std::swap(unrolled, vector);
    const auto [down, rows] =
        recorder_.Split(stage, unrolled.first, unrolled.second, turns ? g_.lanes : 1);
    const auto [across, lanes] = recorder_.Split(stage, vector.first, vector.second, g_.lanes);
    return (turns ? Loops{down} + between : between + Loops{down}) + Loops{across, rows, lanes};
  }

  // Puts a stage's loops in order, with a vector innermost and `unrolled` loops just outside it.
  void Order(int stage, const Loops& loops, int unrolled) {
    recorder_.Reorder(stage, loops);
    for (auto loop = loops.end() - 1 - unrolled; loop != loops.end(); ++loop) {
      recorder_.Mark(loop + 1 == loops.end() ? StepKind::kVectorize : StepKind::kUnroll, stage,
                     *loop);
    }
  }

  // The group's last stage, whose loops hold all the others.
  void WriteOut() {
    const Pattern& last = group_.last();
    const int stage = last.stage;
    const auto own = [&](int axis) { return group_.last_axes[axis]; };
    Loops tasks = Sequence(last.rank);
    std::erase_if(tasks, [&](int axis) { return last.extents[axis] > 1; });
    for (int axis : g_.apart) tasks.push_back(own(axis));
    const int feature = own(convolution_.feature);
    const auto [groups, features] =
        recorder_.Split(stage, feature, last.extents[feature], convolution_.features);
    const auto [blocks, block] = recorder_.Split(stage, features, convolution_.features, g_.block);
    tasks.push_back(groups);

    Loops rows;
    Loops places;
    std::pair<int, int64_t> along;
    for (const Strip& strip : g_.strips) {
      const int64_t extent = last.extents[own(strip.axis)];
      along.second = std::min(extent, strip.unit * strip.band);
      std::tie(tasks.emplace_back(), along.first) =
          recorder_.Split(stage, own(strip.axis), extent, along.second);
      if (&strip == &g_.strips.back()) break;
      std::tie(rows.emplace_back(), places.emplace_back()) =
          recorder_.Split(stage, along.first, along.second, strip.unit);
    }
    const bool turns = last.write.motions[own(g_.strips.back().axis)].stride == 1;
    Order(stage,
          tasks + Loops{blocks} + rows + Squares(stage, {block, g_.block}, places, along, turns),
          1);
    if (tiling_.shared != 0) {
      block_ = Tasks(stage, tasks + Loops{blocks},
                     g_.bands * ir::CeilDiv(convolution_.features, g_.block));
    } else {
      band_ = Tasks(stage, tasks, g_.bands);
      block_ = Within(stage, {blocks}, band_);
    }
    row_ = Within(stage, rows, block_);
  }

  // A transform's loops over whole tiles, and those within one: all but the last axis, and the one
  // that it transforms.
  std::pair<Loops, Loops> Sides(int stage) const {
    const ir::Stage& own = StageOf(stage);
    std::pair<Loops, Loops> sides;
    for (int axis = 0; axis + 1 < own.rank(); ++axis) {
      if (axis != own.values[0][0][0]->id)
        (schedule::IsWithinTile(own.axes[axis]) ? sides.second : sides.first).push_back(axis);
    }
    return sides;
  }

  // The loops of one tile of a transform, over `extent` steps of `channels`.
  Loops TileLoops(int stage, int channels, int64_t extent) {
    const int term = StageOf(stage).rank();
    const int point = StageOf(stage).values[0][0][0]->id;
    const auto [vectors, lanes] = recorder_.Split(stage, channels, extent, g_.lanes);
    return Sides(stage).second + Loops{vectors, term, point, lanes};
  }

  // Returns the place of one tile.
  std::optional<Place> Transform(int stage, int64_t extent, std::optional<Place> place) {
    const Loops tiles = Sides(stage).first;
    Order(stage, tiles + TileLoops(stage, StageOf(stage).rank() - 1, extent), 2);
    recorder_.ComputeAt(stage, place);
    return Within(stage, tiles, place);
  }

  void Data(const std::vector<int>& chain) {
    const int stage = chain[0];
    const std::vector<int64_t> shape = ir::Shape(StageOf(stage));
    Loops outer = Sides(stage).first;
    const auto windows = absl::MakeConstSpan(g_.strips).last(convolution_.windows.size());
    const auto grid = outer.end() - std::ranges::count_if(
                                        windows, [](const Strip& one) { return one.steps > 1; });
    const Loops tiles(grid, outer.end());
    outer.erase(grid, outer.end());
    int64_t count = ir::CeilDiv(shape.back(), g_.line);
    for (int axis : outer) count *= shape[axis];
    const auto [lines, line] =
        recorder_.Split(stage, static_cast<int>(shape.size()) - 1, shape.back(), g_.line);
    outer.push_back(lines);
    Order(stage, outer + tiles + TileLoops(stage, line, g_.line), 2);
    const std::optional<Place> place =
        tiling_.shared != 0 ? Tasks(stage, outer, count) : Within(stage, outer, band_);
    recorder_.ComputeAt(stage, band_);
    for (size_t n = 1; n + 1 < chain.size(); ++n)
      Transform(chain[n], g_.line, Within(stage, tiles, place));

    const int copy = chain.back();
    const int rank = StageOf(copy).rank();
    const bool turns = std::ranges::none_of(group_.main.reads, [&](const Access& read) {
      return !read.constant && read.motions[convolution_.channel].stride == 1;
    });
    const Loops squares = Squares(copy, {rank - 1, g_.line}, Sequence(rank - 2),
                                  {rank - 2, ir::Shape(StageOf(copy))[rank - 2]}, turns);
    Order(copy, squares, 1);
    recorder_.ComputeAt(copy, place);
  }

  // Lays the weights out in the order that the product reads them, and returns that stage.
  int Weights(int product, const std::vector<int>& chain) {
    const int rank = StageOf(chain[0]).rank();
    std::vector<int64_t> args = {chain[0], rank - 1, g_.panel, 0};
    for (int axis = 0; axis + 1 < rank; ++axis) args.insert(args.end(), {axis, 1, 0});
    args.insert(args.end(), {rank - 1, 1, g_.panel});
    const int packed = recorder_.Rewrite(StepKind::kPack, product, args);

    Loops loops = Sequence(rank + 1);
    const auto channel = loops.end() - 2;
    std::rotate(channel - convolution_.windows.size(), channel, channel + 1);
    Order(packed, loops, 0);
    Tasks(packed, {0}, ir::CeilDiv(convolution_.features, g_.panel));
    const Place place{packed, rank - 1};
    for (size_t n = 0; n + 1 < chain.size(); ++n) Transform(chain[n], g_.panel, place);
    recorder_.Mark(StepKind::kVectorize, chain.back(), rank - 1);
    recorder_.ComputeAt(chain.back(), place);
    return packed;
  }

  void Product(int stage, int weights) {
    const Tiling& tiling = tiling_.product;
    const int feature = StageOf(stage).rank() - 1;
    Loops outer = Sequence(feature);
    const auto take = [&](size_t from, size_t to) {
      auto first = outer.end();
      for (const Strip& strip : absl::MakeConstSpan(g_.strips).subspan(from, to - from))
        first -= (strip.steps > 1) + (strip.runs > 1);
      const Loops taken(first, outer.end());
      outer.erase(first, outer.end());
      return taken;
    };
    const int merged = recorder_.Fuse(stage, take(g_.joined, g_.strips.size()));
    const Loops slabs = take(g_.cut, g_.joined);
    const auto [down, rows] = recorder_.Split(stage, merged, g_.rows, tiling.rows);
    const auto [panels, panel] = recorder_.Split(stage, feature, g_.block, g_.panel);
    const auto [terms, unrolled] =
        recorder_.Split(stage, feature + 1, convolution_.channels, tiling.unroll);
    // The inner loop's operands stay in registers, so it should be the shorter one.
    const auto [vectors, lanes] =
        recorder_.Split(stage, panel, g_.panel, tiling.rows < tiling.columns ? g_.lanes : g_.panel);
    Order(stage, outer + Loops{panels} + slabs + Loops{down, terms, unrolled, vectors, rows, lanes},
          3);
    if (tiling.preload != 0) recorder_.Apply(StepKind::kPreload, stage, {weights});
    if (tiling.prefetch > 0 && terms != kNoLoop) {
      recorder_.Apply(StepKind::kPrefetch, stage,
                      {weights, terms, ir::CeilDiv(tiling.prefetch, tiling.unroll)});
    }
    recorder_.ComputeAt(stage, block_);
  }

  Recorder& recorder_;
  const Group& group_;
  const schedule::Convolution& convolution_;
  const WinogradTiling& tiling_;
  const WinogradGeometry g_;
  const int threads_;
  // Where a band that has its own data, a block of features and a row of tiles start.
  std::optional<Place> band_;
  std::optional<Place> block_;
  std::optional<Place> row_;
};

}  // namespace

WinogradGeometry::WinogradGeometry(const Group& group, const schedule::Convolution& convolution,
                                   const WinogradTiling& tiling, const target::Target& target)
    : bands(convolution.groups),
      lanes(target.vector_bytes / group.main.write.bytes),
      line(std::min<int64_t>(target::kCacheLine / group.main.write.bytes, convolution.channels)),
      panel(std::min(tiling.product.columns * lanes, convolution.features)),
      block(std::min(tiling.panels * panel, convolution.features)) {
  for (int axis : convolution.batch) {
    if (ir::Uses(convolution.filter, axis)) {
      apart.push_back(axis);
      bands *= group.main.extents[axis];
    } else {
      strips.push_back({axis});
    }
  }
  for (size_t n = 0; n < tiling.tiles.size(); ++n) {
    const schedule::Window& window = convolution.windows[n];
    strips.push_back(
        {window.axis, tiling.tiles[n] * window.dilation * window.phases, window.dilation});
  }
  for (Strip& strip : strips) strip.steps = ir::CeilDiv(group.main.extents[strip.axis], strip.unit);
  for (cut = strips.size(); cut-- > 0;) {
    Strip& strip = strips[cut];
    const int64_t most = std::max<int64_t>(tiling.band / (slabs * rows * strip.runs), 1);
    strip.band = ir::CeilDiv(strip.steps, ir::CeilDiv(strip.steps, most));
    (joined > cut ? slabs : rows) *= strip.band * strip.runs;
    const bool last = strip.band < strip.steps || cut == 0;
    if (last || ir::CeilDiv(group.main.least[strip.axis], strip.unit) < strip.steps)
      joined = std::max(joined, cut);
    if (last) break;
  }
  for (const Strip& strip : strips) bands *= ir::CeilDiv(strip.steps, strip.band);
}

WinogradGeometry WinogradGeometry::At(absl::Span<const int64_t> extents) const {
  WinogradGeometry call = *this;
  for (size_t n = 0; n < strips.size(); ++n) {
    const Strip& most = strips[n];
    Strip& strip = call.strips[n];
    strip.steps = ir::CeilDiv(extents[strip.axis], strip.unit);
    strip.band = std::min(strip.band, strip.steps);
    int64_t& count = n < joined ? call.slabs : call.rows;
    count = count / most.band * strip.band;
    call.bands =
        call.bands / ir::CeilDiv(most.steps, most.band) * ir::CeilDiv(strip.steps, strip.band);
  }
  return call;
}

void WriteWinograd(Recorder& recorder, const Group& group, const schedule::Convolution& convolution,
                   const WinogradTiling& tiling, const target::Target& target, int threads) {
  WinogradWriter(recorder, group, convolution, tiling, target, threads).Run();
}

}  // namespace hone::rules
