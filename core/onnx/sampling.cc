// Sampling an image at positions that are data.
#include "core/onnx/operators.h"

namespace hone::onnx {
namespace {

// `x` reflected into [low, high], at both ends as often as it takes.
Expr Reflected(const Expr& x, double low, double high) {
  if (low == high) return Zero(x->type);
  const double period = 2 * (high - low);
  const Expr phase = x - low - Apply(Op::kFloor, (x - low) / period) * period;
  return Min(phase, period - phase) + low;
}

// Keys's cubic, with a = -0.75.
Expr CubicWeight(const Expr& x) {
  return Select(LessEqual(x, Number(x->type, 1)), (1.25 * x - 2.25) * x * x + 1.0,
                ((x - 5.0) * x + 8.0) * x * -0.75 + 3.0);
}

Results GridSample(const Call& call) {
  const Value& x = call.Floats(0, 3);
  const Value& grid = call.Floats(1);
  Builder& build = call.build;
  const int space = x.rank() - 2;
  if (grid.rank() != x.rank() || grid.shape[0] != x.shape[0] || grid.shape.back() != space)
    Refuse("a grid of shape %s does not fit an image of shape %s", Text(grid.shape), Text(x.shape));
  const std::string_view filter =
      call.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.Choice("padding_mode", {"zeros", "border", "reflection"});
  const int64_t taps = filter == "nearest" ? 1 : filter.ends_with("linear") ? 2 : 4;
  const double margin = call.Flag("align_corners") ? 0 : 0.5;
  const Type type = Computed(x.type);

  // For each axis, and each point and tap: where it reads, and with what weight.
  const Shape points = Part(grid.shape, 0, space + 1);
  std::vector<Value> sources;
  std::vector<Value> weights;
  for (int axis = 0; axis < space; ++axis) {
    const auto last = static_cast<double>(x.shape[2 + axis].Fixed("image's size") - 1);
    const auto reflected = [&](const Expr& position) {
      return padding == "reflection" ? Reflected(position, -margin, last + margin) : position;
    };
    const Value centre = build.Map(type, points, [&](const Index& i) {
      const Expr unit = Cast(type, grid(Chain(i, {space - 1 - axis})));
      const Expr position = ((unit + 1.0) * (last + 2 * margin) - 2 * margin) * 0.5;
      return taps == 1 ? Apply(Op::kRound, reflected(position)) : position;
    });
    const auto tap = [&](const Index& i) {
      return Apply(Op::kFloor, centre(From(i, 1))) + Cast(type, i[0] - (taps - 1) / 2);
    };
    sources.push_back(build.Map(Type::kI64, Join({taps}, points), [&](const Index& i) {
      const double beyond = padding == "zeros" ? 1 : 0;
      const Expr source = Apply(Op::kRound, taps == 1 ? tap(i) : reflected(tap(i)));
      return Clamp(source, Number(type, -beyond), Number(type, last + beyond));
    }));
    weights.push_back(build.Map(type, Join({taps}, points), [&](const Index& i) {
      const Expr distance = Apply(Op::kAbs, centre(From(i, 1)) - tap(i));
      return taps == 1 ? Number(type, 1) : taps == 2 ? 1.0 - distance : CubicWeight(distance);
    }));
  }
  const auto term = [&](const Index& i, const Index& k) {
    Index source = Part(i, 0, 2);
    Expr weight;
    for (int axis = 0; axis < space; ++axis) {
      const Index at = Chain({k[axis], i[0]}, From(i, 2));
      source.push_back(sources[axis](at));
      weight = axis == 0 ? weights[axis](at) : weight * weights[axis](at);
    }
    return x.Padded(source, Zero(type)) * weight;
  };
  const Shape shape = Join(Part(x.shape, 0, 2), From(points, 1));
  return {build.Convert(x.type, build.Reduce(Op::kAdd, type, shape, Shape(space, taps), term))};
}

Results AffineGrid(const Call& call) {
  const Shape size = call.Sizes(1);
  CheckShape(size);
  Require(size.size() == 4 || size.size() == 5, "its size must have 4 or 5 extents");
  const int space = static_cast<int>(size.size()) - 2;
  const Value& theta = call.Shaped(0, {size[0], space, space + 1});
  const Type type = Computed(call.Floats(0).type);
  const bool aligned = call.Flag("align_corners");
  const Shape shape = Join(Join({size[0]}, From(size, 2)), {space});
  return {call.build.Map(theta.type, shape, [&](const Index& i) {
    Expr sum = theta({i[0], i.back(), space});
    for (int axis = 0; axis < space; ++axis) {
      const auto extent = static_cast<double>(size[2 + axis].Fixed("grid's size"));
      const Expr position = Cast(type, i[1 + axis]);
      const Expr unit = aligned ? position * (2 / std::max(extent - 1, 1.0)) - 1.0
                                : (position * 2.0 + 1.0) / extent - 1.0;
      sum = sum + theta({i[0], i.back(), space - 1 - axis}) * unit;
    }
    return sum;
  })};
}

}  // namespace

Operators SamplingOperators() {
  static constexpr Operator kRows[] = {
      {"AffineGrid", AffineGrid, 2, "align_corners"},
      {"GridSample", GridSample, 2, "align_corners mode padding_mode"},
  };
  return kRows;
}

}  // namespace hone::onnx
