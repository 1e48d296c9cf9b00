#include "core/rules/winograd_space.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/ir/sizes.h"
#include "core/rules/estimate.h"
#include "core/rules/family.h"
#include "core/rules/winograd_tiling.h"
#include "core/schedule/transforms.h"
#include "core/schedule/winograd.h"

namespace hone::rules {
namespace {

using ir::Op;
using ir::Variable;
using schedule::Convolution;

// With fewer channels or features, the transforms cost more than the product saves.
constexpr int64_t kMinChannels = 8;
constexpr int64_t kMaxBand = 512;
constexpr int64_t kUsualTile = 4;
// In cycles: turning one vector round on its way in or out, and a turn of a transform's loop.
constexpr double kTurnCycles = 5;
constexpr double kTransformLoop = 2.5;

// The product, as the estimate is to see it: a batch of matrix products with constant weights.
enum ProductVariable : uint8_t { kPoint, kTile, kFeature, kChannel };
enum ProductStage : uint8_t { kData, kWeights, kProduct };
Group ProductGroup(const ir::Stage& sum, const Convolution& convolution) {
  const ir::Type type = sum.values[0]->type;
  const ir::Axis points{"point", 1 << 20};
  const ir::Axis tiles{"tile", kMaxBand * kMaxBand};
  const ir::Axis features{"feature", convolution.features};
  const ir::Axis channels{"channel", convolution.channels};
  ir::Program program;
  program.stages = {
      {.types = {type}, .axes = {points, tiles, channels}},
      {.types = {type}, .axes = {points, features, channels}},
      {.types = {type},
       .axes = {points, tiles, features},
       .values = {ir::Read(type, kData, {Variable(kPoint), Variable(kTile), Variable(kChannel)}) *
                  ir::Read(type, kWeights,
                           {Variable(kPoint), Variable(kFeature), Variable(kChannel)})},
       .reduction = {{{channels}, sum.reduction->identity, sum.reduction->combiner}}}};
  return {.main = Pattern(program, {false, true, false}, kProduct), .last_axes = Sequence(3)};
}

// Of one vector through `matrix`, whose entries of 0 are free and each row's first nearly so.
double TransformCycles(const schedule::Transforms::Matrix& matrix) {
  double terms = 0;
  for (const std::vector<double>& row : matrix)
    terms += static_cast<double>(row.size() - std::ranges::count(row, 0));
  const auto rows = static_cast<double>(matrix.size());
  return kTransformLoop + std::max(rows, (terms - rows / 2) / 2);
}

class WinogradPart : public Part {
 public:
  WinogradPart(const ir::Stage& sum, Group group, Convolution convolution, target::Target target,
               int threads, const Memory& memory)
      : group_(std::move(group)),
        convolution_(std::move(convolution)),
        product_(ProductGroup(sum, convolution_)),
        target_(std::move(target)),
        threads_(threads),
        memory_(memory),
        parameters_{{"band", {}},
                    {"shared", {0, 1}},
                    {"panels", {1, 2, 4}},
                    {"rows", UpTo(14)},
                    {"columns", UpTo(4)},
                    {"unroll", {1, 2, 4}},
                    {"prefetch", {0, 16, 64}}} {
    int64_t tiles = 1;
    for (int axis : convolution_.batch) tiles *= group_.main.extents[axis];
    for (const schedule::Window& window : convolution_.windows) {
      tiles *= window.dilation * ir::Largest(schedule::TileCount(window, 2));
      Parameter& size = parameters_.emplace_back(
          Parameter{absl::StrCat("tile", parameters_.size() - kTiles),
                    UpTo(std::clamp<int64_t>(ir::Largest(window.positions), 2,
                                             schedule::kMaxPoints + 1 - window.taps))});
      size.values.erase(size.values.begin());
      std::vector<Costs>& costs = costs_.emplace_back();
      for (int64_t value : size.values) {
        const schedule::Transforms transforms(value, window.taps);
        costs.push_back({TransformCycles(transforms.data), TransformCycles(transforms.output)});
      }
    }
    parameters_[kBand].values = Ladder(std::min(tiles, kMaxBand));
    FindSizes({});
    if (memory.one_layout) KeepToOneLayout();
    FindStarts();
  }

  std::vector<Parameter> Parameters(const std::string& prefix) const override {
    std::vector<Parameter> parameters = parameters_;
    for (Parameter& parameter : parameters) parameter.name.insert(0, prefix);
    return parameters;
  }

  double Cycles(Values point) const override {
    const WinogradTiling tiling = TilingOf(point);
    if (std::ranges::count(sizes_, tiling.tiles) == 0) return HUGE_VAL;
    const WinogradGeometry g(group_, convolution_, tiling, target_);
    const Pattern& main = group_.main;
    if (main.open == 0) return CyclesOf(tiling, g);
    // The mean of a few sizes, each repeated to make up the largest.
    constexpr std::array kPlaces = {0.1, 0.35, 0.6, 0.9};
    double cycles = 0;
    for (const double place : kPlaces) {
      std::vector<int64_t> extents = main.extents;
      double repeats = 1;
      for (const WinogradGeometry::Strip& strip : g.strips) {
        const double most = main.extents[strip.axis];
        extents[strip.axis] = std::llround(most * std::pow(main.least[strip.axis] / most, place));
        repeats *= most / extents[strip.axis];
      }
      cycles += repeats * CyclesOf(tiling, g.At(extents)) / kPlaces.size();
    }
    return cycles;
  }

  void Write(Values point, Recorder& recorder) const override {
    WriteWinograd(recorder, group_, convolution_, TilingOf(point), target_, threads_);
  }

  Point Best() const override {
    return std::ranges::min(starts_, {}, [&](const Point& one) { return Cycles(one); });
  }

  std::vector<Point> Alternatives(const Point& /*best*/) const override { return starts_; }

 private:
  enum Position : uint8_t { kBand, kShared, kPanels, kRows, kColumns, kUnroll, kPrefetch, kTiles };
  struct Costs {
    double in;
    double out;
  };

  double CyclesOf(const WinogradTiling& tiling, const WinogradGeometry& g) const {
    const int bytes = group_.main.write.bytes;
    const auto vectors = [&](int64_t elements) { return ir::CeilDiv(elements, g.lanes); };

    // For one tile and one vector of channels or features: what passes, and the transforms' cycles.
    double points = 1;
    double outputs = 1;
    double copied = 1;
    double phases = 1;
    double in = 0;
    double out = 0;
    for (size_t n = 0; n < tiling.tiles.size(); ++n) {
      const schedule::Window& window = convolution_.windows[n];
      const int64_t size = tiling.tiles[n];
      const int64_t count = size + window.taps - 1;
      const WinogradGeometry::Strip& strip = g.strips[g.strips.size() - tiling.tiles.size() + n];
      in = in * count + points * costs_[n][size - 2].in;
      out = out * count + outputs * costs_[n][size - 2].out;
      points *= count;
      outputs *= size;
      copied *= size + (window.taps - 1.0) / (tiling.shared != 0 ? strip.steps : strip.band);
      phases *= window.phases;
    }
    double tiles = phases;  // In a band.
    double fill = 1;        // The mean band's share of that.
    for (const WinogradGeometry::Strip& strip : g.strips) {
      tiles *= strip.band * strip.runs;
      fill *= static_cast<double>(strip.steps) / ir::RoundUp(strip.steps, strip.band);
    }

    const double data_bytes = tiles * points * convolution_.channels * bytes;
    const double product_bytes = tiles * points * g.block * bytes;
    const double weight_bytes = phases * points * convolution_.groups * convolution_.channels *
                                convolution_.features * bytes;
    const double blocks = static_cast<double>(convolution_.features) / g.block;
    const auto distance = [&](int tensor) {
      const double near =
          product_bytes * (1 + static_cast<double>(convolution_.channels) / tiles * phases);
      if (tensor == kProduct) return near;
      if (tensor == kData) return near + data_bytes;
      if (memory_.cold_constants && (g.bands <= threads_ || 4 * weight_bytes > target_.l3_bytes))
        return kUncached;
      return (weight_bytes + memory_.bytes) / (tiling.shared != 0 && g.bands == 1 ? threads_ : 1);
    };
    const Geometry slab = ProductGeometry(tiling, g, points * tiles / (g.rows * g.slabs));
    double product = Estimate(product_, slab, 1, target_, distance).cycles;
    if (g.slabs > 1) {
      const auto again = [&](int tensor) {
        return tensor == kWeights ? 2.0 * convolution_.channels * g.panel * bytes
                                  : distance(tensor);
      };
      product += (g.slabs - 1) * Estimate(product_, slab, 1, target_, again).cycles;
    }
    double epilogue = 0;
    for (const Operation& operation : group_.last().operations)
      epilogue += group_.epilogue ? operation.weight / 2 : 0;
    const double block = product +
                         tiles * vectors(g.block) * (out + outputs * (kTurnCycles + epilogue)) +
                         product_bytes * CyclesPerByte(product_bytes, target_);
    const double data =
        tiles * vectors(convolution_.channels) *
            (in + copied * kTurnCycles *
                      (convolution_.channels > group_.main.extents[convolution_.channel] ? 3 : 1)) +
        data_bytes * CyclesPerByte(data_bytes * (tiling.shared != 0 ? g.bands : 1), target_);
    // A short last band has no code of its own, and takes as long as a whole one.
    const auto share = [&](double each, double tasks) {
      return threads_ > 1 && tasks > 1 ? Shared(each, tasks, threads_) : each * tasks;
    };
    // Later bands find the weights in a cache, but the first do not.
    const double first = memory_.cold_constants && g.bands > threads_
                             ? kUnhidden * weight_bytes * CyclesPerByte(kUncached, target_)
                             : 0;
    if (tiling.shared == 0) return first + share(data + blocks * block, g.bands);
    const double lines = ir::CeilDiv(convolution_.channels, g.line);
    // Each thread then reads what the others wrote.
    return first + share(data * fill * g.bands / lines, lines) + data_bytes * g.bands * kHandOver +
           share(block, g.bands * std::ceil(blocks));
  }

  // Notes the allowed sizes of tile that end in `tail`.
  void FindSizes(Point tail) {
    const size_t left = convolution_.windows.size() - tail.size();
    if (left == 0) {
      if (schedule::CheckTiles(convolution_, tail).ok()) sizes_.push_back(std::move(tail));
      return;
    }
    tail.insert(tail.begin(), 0);
    for (int64_t size : parameters_[kTiles + left - 1].values) {
      tail[0] = size;
      FindSizes(tail);
    }
  }

  // Leaves one size of tile and one width of panel, which suit most sizes of the data.
  void KeepToOneLayout() {
    std::erase_if(sizes_, [](const Point& tiles) { return std::ranges::max(tiles) > kUsualTile; });
    sizes_ = {std::ranges::max(sizes_, {}, [](const Point& tiles) {
      return std::ranges::fold_left(tiles, int64_t{1}, std::multiplies<>());
    })};
    for (const auto [n, size] : std::views::enumerate(sizes_[0]))
      parameters_[kTiles + n].values = {size};
    parameters_[kColumns].values = {SharedColumns(target_)};
  }

  // The best with and without sharing, for each size of tile.
  void FindStarts() {
    for (const std::vector<int64_t>& tiles : sizes_) {
      if (std::ranges::max(tiles) > 2 * std::ranges::min(tiles)) continue;
      for (int64_t shared : {0, 1}) {
        std::vector<Point> found;
        for (int64_t columns : parameters_[kColumns].values) {
          if (columns == 1) continue;
          Point& point =
              found.emplace_back(Point{parameters_[kBand].values.back(), shared, 1,
                                       target_.vector_registers * 3 / 4 / columns, columns, 1, 0});
          point.insert(point.end(), tiles.begin(), tiles.end());
          Descend(point);
        }
        starts_.push_back(
            std::ranges::min(found, {}, [&](const Point& one) { return Cycles(one); }));
      }
    }
  }

  WinogradTiling TilingOf(Values point) const {
    return {.tiles = {point.begin() + kTiles, point.end()},
            .band = point[kBand],
            .shared = point[kShared],
            .panels = point[kPanels],
            .product = {.rows = point[kRows],
                        .columns = point[kColumns],
                        .unroll = point[kUnroll],
                        .packs = 1,
                        .prefetch = point[kPrefetch],
                        .preload = memory_.cold_constants}};
  }

  Geometry ProductGeometry(const WinogradTiling& tiling, const WinogradGeometry& g,
                           double count) const {
    const Site site{{std::llround(count), g.rows, g.block, convolution_.channels}, 1};
    return {product_, {.row = kTile, .column = kFeature}, tiling.product, site, target_};
  }

  void Descend(Point& point) const {
    double least = Cycles(point);
    for (int n : {kBand, kRows, kPanels, kUnroll, kBand, kRows}) {
      Point other = point;
      for (int64_t value : parameters_[n].values) {
        other[n] = value;
        if (const double cycles = Cycles(other); cycles < least)
          std::tie(least, point[n]) = std::pair(cycles, value);
      }
    }
  }

  const Group group_;
  const Convolution convolution_;
  const Group product_;
  const target::Target target_;
  const int threads_;
  const Memory memory_;
  std::vector<Parameter> parameters_;
  std::vector<std::vector<Costs>> costs_;    // For each window, and each size of tile from 2.
  std::vector<std::vector<int64_t>> sizes_;  // The tiles that are accurate enough.
  std::vector<Point> starts_;
};

}  // namespace

std::unique_ptr<const Part> WinogradSpace(const ir::Program& program, const Group& group,
                                          const target::Target& target, int threads,
                                          const Memory& memory) {
  const ir::Stage& sum = program.stages[group.main.stage];
  absl::StatusOr<Convolution> convolution = schedule::FindConvolution(program, group.main.stage);
  if (!convolution.ok() || std::min(convolution->channels, convolution->features) < kMinChannels)
    return nullptr;
  const auto varies = [&](const ir::Expr& node) {
    return node->op == Op::kRead && std::ranges::any_of(group.main.reads, [&](const Access& read) {
             return read.tensor == node->id && !read.constant;
           });
  };
  const std::vector<int64_t> smallest(convolution->windows.size(), 2);
  if (ir::Contains(convolution->filter, varies) || !ir::Contains(convolution->data, varies) ||
      !schedule::CheckTiles(*convolution, smallest).ok())
    return nullptr;
  return std::make_unique<WinogradPart>(sum, group, *std::move(convolution), target, threads,
                                        memory);
}

}  // namespace hone::rules
