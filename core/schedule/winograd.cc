#include "core/schedule/winograd.h"

#include <algorithm>
#include <cmath>

#include "core/ir/sizes.h"
#include "core/schedule/rewrites.h"
#include "core/schedule/schedule.h"
#include "core/schedule/transforms.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Variable;
using Ids = std::vector<int>;  // Of variables.

// The rounding error of a sum grows as the root of its terms, and the transforms' own counts for
// this many more. At the limit, the worst of a million outputs has about a third of the bound.
constexpr double kTransformTerms = 32;
constexpr double kMaxErrorGrowth = 330;
// A squashed sum has no such room: its error may be only this many times the direct sum's.
constexpr double kMaxOverDirect = 1.5;

constexpr std::string_view kPoint = ".point";
constexpr std::string_view kPlace = ".place";
constexpr std::string_view kRun = ".run";

Ids operator+(Ids a, const Ids& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// All the stages draw their axes from one set of variables: the convolution's, and some more.
class Builder {
 public:
  Builder(const ir::Stage& stage, const Convolution& convolution, absl::Span<const int64_t> tiles,
          int first)
      : stage_(stage), convolution_(convolution), type_(stage.values[0]->type), first_(first) {
    for (int variable = 0; variable < stage.variable_count(); ++variable)
      axes_.push_back(stage.axis(variable));
    axes_.resize(convolution.group + 1);
    axes_[convolution.group] = {axes_[convolution.feature].name + ".group", convolution.groups};
    axes_[convolution.feature].extent = convolution.features;
    axes_[convolution.channel].extent = convolution.channels;
    for (size_t n = 0; n < tiles.size(); ++n) AddWindow(convolution.windows[n], tiles[n]);
    for (int axis : convolution.batch)
      (ir::Uses(convolution.filter, axis) ? apart_ : batch_).push_back(axis);
    apart_.push_back(convolution.group);
  }

  Replacement Run() && {
    Ids points;
    Ids grid;
    for (const Tiled& window : windows_) {
      points.push_back(window.point);
      grid.insert(grid.end(), {window.tile, window.run});
    }
    const Expr data = TransformData(points, grid);
    const Expr weights = TransformFilter(points);
    const Expr product = Add(".product", points + apart_ + batch_ + grid + Ids{feature()},
                             data * weights, convolution_.channel);
    const Expr outputs = TransformProduct(product);

    std::vector<Expr> own = ir::Variables(0, static_cast<int>(axes_.size()));
    own[convolution_.group] = Variable(feature()) / convolution_.features;
    own[feature()] = Variable(feature()) % convolution_.features;
    for (const Tiled& window : windows_) {
      const Expr position = Variable(window.axis) / window.phases;
      own[window.phase] = Variable(window.axis) % window.phases;
      own[window.run] = position % window.dilation;
      own[window.place] = position / window.dilation % window.size;
      own[window.tile] = position / window.dilation / window.size;
    }
    result_.value = ir::FactsOf(stage_).Simplify(ir::Substitute(outputs, own));
    return std::move(result_);
  }

 private:
  // A position is (tile * size + place) * dilation + run.
  struct Tiled : Window {
    int64_t size;
    Transforms transforms;
    int tile;
    int place;
    int run;
    int point;
    int term;  // Counts the data under a tile.
  };

  int feature() const { return convolution_.feature; }

  void AddWindow(const Window& window, int64_t size) {
    const std::string name = axes_[window.axis].name;
    const auto add = [&](std::string_view suffix, const Expr& extent) {
      axes_.push_back({name + std::string(suffix), extent});
      return static_cast<int>(axes_.size()) - 1;
    };
    const Expr count = TileCount(window, size);
    const int64_t points = size + window.taps - 1;
    windows_.push_back({window, size, Transforms(size, window.taps), add(".tile", count),
                        add(kPlace, size), add(kRun, window.dilation), add(kPoint, points),
                        add(".term", points)});
    axes_[window.phase] = {name + ".phase", window.phases};
    axes_[window.axis].extent =
        ir::Facts().Simplify((count * size + window.taps - 1) * window.dilation);
    axes_[window.tap].extent = window.taps;
    apart_.push_back(window.phase);
  }

  Expr Push(ir::Stage stage, std::vector<Expr> indices) {
    stage.types = {type_};
    result_.stages.push_back(std::move(stage));
    return ir::Read(type_, first_ + static_cast<int>(result_.stages.size()) - 1,
                    std::move(indices));
  }

  // Adds a stage with the variables of `shape` that have several values, and returns a read of it
  // at those.
  Expr Add(const char* suffix, const Ids& shape, const Expr& value, int summed = -1) {
    ir::Stage stage{.name = stage_.name + suffix};
    std::vector<Expr> own(axes_.size(), 0);
    std::vector<Expr> indices;
    for (int variable : shape) {
      if (ir::Largest(axes_[variable].extent) == 1) continue;
      own[variable] = Variable(stage.rank());
      stage.axes.push_back(axes_[variable]);
      indices.push_back(Variable(variable));
    }
    if (summed >= 0) {
      own[summed] = Variable(stage.rank());
      stage.reduction = {{axes_[summed]}, stage_.reduction->identity, stage_.reduction->combiner};
      // Adding to minus zero changes nothing, so a transform's first addition is dropped.
      if (summed != convolution_.channel) stage.reduction->identity = {ir::Real(type_, -0.0)};
    }
    stage.values = {ir::Substitute(value, own)};
    return Push(std::move(stage), std::move(indices));
  }

  Expr Table(const Transforms::Matrix& matrix, int row, int column) {
    ir::Stage table{.name = stage_.name + ".table",
                    .role = ir::Role::kTable,
                    .axes = {{"d0", axes_[row].extent}, {"d1", axes_[column].extent}}};
    for (const std::vector<double>& values : matrix) {
      for (double value : values) table.table.push_back(ir::Real(type_, value));
    }
    return Push(std::move(table), {Variable(row), Variable(column)});
  }

  Expr TransformData(const Ids& points, const Ids& grid) {
    Ids places;
    for (const Tiled& window : windows_) places.push_back(window.axis);
    const Ids channel = {convolution_.channel};
    Expr data = Add(".data", apart_ + batch_ + places + channel, convolution_.data);
    for (int n = 0; n < windows_.size(); ++n) {
      const Tiled& window = windows_[n];
      const Expr position =
          (Variable(window.tile) * window.size + Variable(window.term)) * window.dilation +
          Variable(window.run);
      const Ids shape = Ids(points.begin(), points.begin() + n + 1) + apart_ + batch_ +
                        Ids(grid.begin(), grid.begin() + 2 * n + 2) +
                        Ids(places.begin() + n + 1, places.end()) + channel;
      const Expr table = Table(window.transforms.data, window.point, window.term);
      data = Add(".in", shape, table * ir::Substitute(data, window.axis, position), window.term);
    }
    return data;
  }

  Expr TransformFilter(const Ids& points) {
    Ids taps;
    for (const Tiled& window : windows_) taps.push_back(window.tap);
    const Ids rest = {convolution_.channel, feature()};
    Expr weights = Add(".filter", apart_ + taps + rest, convolution_.filter);
    for (int n = 0; n < windows_.size(); ++n) {
      const int tap = std::exchange(taps[n], points[n]);
      const Expr table = Table(windows_[n].transforms.filter, points[n], tap);
      weights = Add(".weights", apart_ + taps + rest, table * weights, tap);
    }
    return weights;
  }

  // The last stage is laid out so that a step along a window is the same stride everywhere.
  Expr TransformProduct(Expr outputs) {
    Ids shape = convolution_.batch;
    for (const Tiled& window : windows_)
      shape.insert(shape.end(), {window.tile, window.point, window.run, window.phase});
    shape.insert(shape.end(), {convolution_.group, feature()});
    for (const Tiled& window : windows_) {
      std::ranges::replace(shape, window.point, window.place);
      const Expr table = Table(window.transforms.output, window.place, window.point);
      outputs = Add(".out", shape, table * outputs, window.point);
    }
    return outputs;
  }

  const ir::Stage& stage_;
  const Convolution& convolution_;
  const ir::Type type_;
  const int first_;
  std::vector<ir::Axis> axes_;  // For each variable.
  std::vector<Tiled> windows_;
  Ids apart_;  // Each of their values has a filter of its own.
  Ids batch_;  // All their values share one.
  Replacement result_;
};

}  // namespace

absl::Status CheckTiles(const Convolution& convolution, absl::Span<const int64_t> tiles) {
  if (tiles.size() != convolution.windows.size())
    return Refusal("it has ", convolution.windows.size(), " windows, and each needs a tile size");
  int64_t terms = std::min(convolution.channels, kMaxChain);
  double growth = std::sqrt(terms + kTransformTerms);
  for (size_t n = 0; n < tiles.size(); ++n) {
    const int64_t taps = convolution.windows[n].taps;
    const int64_t largest = kMaxPoints + 1 - taps;
    if (tiles[n] < 2 || tiles[n] > largest)
      return Refusal("a window of ", taps, " taps takes tiles of 2 to ", largest);
    growth *= Transforms(tiles[n], taps).ErrorGrowth();
    terms = std::min(terms * taps, kMaxChain);
  }
  const double limit = convolution.squashed ? kMaxOverDirect * std::sqrt(terms) : kMaxErrorGrowth;
  return growth <= limit ? absl::OkStatus()
                         : Refusal("tiles that large would lose too much accuracy");
}

Expr TileCount(const Window& window, int64_t tile) {
  return ir::PiecesOf(window.positions, tile * window.dilation);
}

Replacement MakeWinograd(const ir::Stage& stage, const Convolution& convolution,
                         absl::Span<const int64_t> tiles, int first) {
  return Builder(stage, convolution, tiles, first).Run();
}

bool IsWithinTile(const ir::Axis& axis) {
  return axis.name.ends_with(kPoint) || axis.name.ends_with(kPlace) || axis.name.ends_with(kRun);
}

}  // namespace hone::schedule
