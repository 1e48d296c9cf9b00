// Operators that make constants, or that only read or change a shape.
#include <algorithm>
#include <cmath>

#include "core/onnx/operators.h"
#include "core/onnx/symbols.h"
#include "core/onnx/views.h"

namespace hone::onnx {
namespace {

Results Identity(const Call& call) { return {call[0]}; }

Results Constant(const Call& call) {
  using enum Attribute::Kind;
  Require(call.attributes.size() == 1, "it must have one attribute");
  const Attribute& value = *call.attributes.begin()->second;
  if (value.kind == kTensor) return {call.build.Constant(value.tensor())};
  const bool real = value.kind == kReal || value.kind == kReals;
  Require(real || value.kind == kInteger || value.kind == kIntegers,
          "its value has the wrong type");
  std::vector<ir::Scalar> elements = value.integers;
  for (double number : value.reals) elements.push_back(ir::FromReal(number));
  const bool scalar = value.kind == kReal || value.kind == kInteger;
  return {call.build.Constant(real ? Type::kF32 : Type::kI64,
                              scalar ? Shape() : Shape{std::ssize(elements)}, elements)};
}

Results ConstantOfShape(const Call& call) {
  const Attribute* given = call.Find("value", Attribute::Kind::kTensor);
  const Value fill = given != nullptr ? call.build.Constant(given->tensor())
                                      : call.build.Constant(Type::kF32, {}, {0});
  return {call.build.Map(fill.type, call.Sizes(0), [&](const Index&) { return fill.Only(); })};
}

// The count of a range whose start, limit or step depends on the open dimensions.
Size OpenCount(const std::vector<Expr>& bounds) {
  Shape sizes;
  for (const Expr& bound : bounds) {
    const std::optional<Size> size = AsSize(bound);
    if (!size) RefuseOpen(bounds[0] + bounds[1] + bounds[2], "fraction");
    sizes.push_back(*size);
  }
  const int64_t step = sizes[2].Fixed("step");
  Require(step != 0 && step >= -kMaxElements && step <= kMaxElements, "its step is out of range");
  return Max(DivideUp(step > 0 ? sizes[1] - sizes[0] : sizes[0] - sizes[1], std::abs(step)), 0);
}

Size ClosedCount(const std::vector<Expr>& bounds) {
  const Type type = bounds[0]->type;
  const auto number = [&](int n) -> long double {
    return IsFloat(type) ? bounds[n]->real() : static_cast<long double>(bounds[n]->bits);
  };
  // Floats divide in f64, as they do in ONNX Runtime.
  const long double ratio = (number(1) - number(0)) / number(2);
  const long double count = std::ceil(IsFloat(type) ? static_cast<double>(ratio) : ratio);
  Require(number(2) != 0 && count <= kMaxElements, "its range is endless, or too long");
  return count > 0 ? static_cast<int64_t>(count) : 0;
}

Results Range(const Call& call) {
  const Type type = call[0].type;
  std::vector<Expr> bounds;  // The start, the limit and the step.
  for (int n = 0; n < 3; ++n) {
    Require(call[n].type == type && call[n].size() == 1, "its inputs must be scalars of one type");
    bounds.push_back(call.build.Symbols(call[n])[0]);
    Require(bounds[n]->op == Op::kConstant || HasDimension(bounds[n]),
            "an index for a shape is out of range");
  }
  const bool open = std::ranges::any_of(bounds, ir::HasDimension);
  return {
      call.build.Map(type, {open ? OpenCount(bounds) : ClosedCount(bounds)}, [&](const Index& i) {
        const Type computed = Computed(type);
        return Cast(computed, bounds[0]) + Cast(computed, i[0]) * Cast(computed, bounds[2]);
      })};
}

Results EyeLike(const Call& call) {
  Require(call[0].rank() == 2, "its input must be a matrix");
  const Type type = call.Says("dtype") ? TypeOfCode(call.Integer("dtype")) : call[0].type;
  return {call.build.Map(type, call[0].shape,
                         [&](const Index& i) { return Equal(i[1] - i[0], call.Integer("k", 0)); })};
}

Results ShapeOf(const Call& call) {
  const int64_t rank = call[0].rank();
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.Integer(name, fallback);
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int start = bound("start", 0);
  const Shape extents = Part(call[0].shape, start, std::max(start, bound("end", rank)));
  if (std::ranges::none_of(extents, &Size::open))
    return {call.build.Constant(Type::kI64, {extents.size()}, Fixed(extents, "shape"))};
  return {call.build.Map(Type::kI64, {extents.size()}, [&](const Index& i) {
    Expr extent = extents.back();
    for (int64_t n = std::ssize(extents) - 2; n >= 0; --n)
      extent = Select(Equal(i[0], n), extents[n], extent);
    return extent;
  })};
}

Results SizeOf(const Call& call) {
  return {call.build.Map(Type::kI64, {}, [&](const Index&) -> Expr { return call[0].size(); })};
}

// The extent that gives `others` as many elements as `shape`, if one does at every size.
std::optional<Size> MissingExtent(Shape shape, Shape others) {
  if (Count(others) == 0) return std::nullopt;
  // The normal form does not factorise, so equal extents cancel first.
  for (Size& extent : others) {
    if (const auto same = std::ranges::find(shape, extent); same != shape.end()) *same = extent = 1;
  }
  const Size quotient = Count(shape) / Count(others);
  return quotient * Count(others) == Count(shape) ? std::optional(quotient) : std::nullopt;
}

Results Reshape(const Call& call) {
  const Value& x = call[0];
  Shape shape = call.Sizes(1);
  for (int n = 0; n < std::ssize(shape); ++n) {
    if (shape[n] == 0 && !call.Flag("allowzero")) shape[n] = x.shape[Position(n, x.rank())];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    const Shape others = With(shape, static_cast<int>(open - shape.begin()), 1);
    CheckShape(others);
    const std::optional<Size> missing = MissingExtent(x.shape, others);
    if (!missing) Refuse("it cannot reshape %s to %s", Text(x.shape), Text(shape));
    *open = *missing;
  }
  return {Reshaped(call.build, x, shape)};
}

Results Flatten(const Call& call) {
  const Value& x = call[0];
  const int64_t given = call.Integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : Position(given, x.rank());
  return {Reshaped(call.build, x, {Count(Part(x.shape, 0, axis)), Count(From(x.shape, axis))})};
}

Results Squeeze(const Call& call) {
  const Value& x = call[0];
  const std::vector<int> axes = Positions(call.Axes(1, 13).value_or(Span(0, 0)), x.rank());
  Shape shape;
  for (int n = 0; n < x.rank(); ++n) {
    const bool dropped = axes.empty() ? x.shape[n] == 1 : std::ranges::contains(axes, n);
    Require(!dropped || x.shape[n] == 1, "axis %d has extent %s, not 1", n, Text(x.shape[n]));
    if (axes.empty() && x.shape[n].open() && x.shape[n].least() == 1)
      Refuse("it has no axes, and would drop %s only where that is 1", Text(x.shape[n]));
    if (!dropped) shape.push_back(x.shape[n]);
  }
  return {Reshaped(call.build, x, shape)};
}

Results Unsqueeze(const Call& call) {
  const auto given = call.Axes(1, 13);
  Require(given.has_value(), "its axes are missing");
  Shape shape(call[0].rank() + given->size(), 1);
  CheckShape(shape);
  const std::vector<int> axes = Positions(*given, static_cast<int>(shape.size()));
  for (int n = 0, source = 0; n < std::ssize(shape); ++n) {
    if (!std::ranges::contains(axes, n)) shape[n] = call[0].shape[source++];
  }
  return {Reshaped(call.build, call[0], shape)};
}

Results Expand(const Call& call) {
  const Value& x = call[0];
  const Shape shape = BroadcastShape(x.shape, call.Sizes(1));
  if (shape == x.shape) return {x};
  return {call.build.Map(x.type, shape, [&](const Index& i) { return x.Broadcast(i); })};
}

}  // namespace

Operators ShapeOperators() {
  static constexpr Operator kRows[] = {
      {"Constant", Constant, 0, "value value_float value_floats value_int value_ints"},
      {"ConstantOfShape", ConstantOfShape, 1, "value"},
      {"Expand", Expand, 2},
      {"EyeLike", EyeLike, 1, "dtype k"},
      {"Flatten", Flatten, 1, "axis"},
      {"Identity", Identity},
      {"Range", Range, 3},
      {"Reshape", Reshape, 2, "allowzero", "", 5},
      {"Shape", ShapeOf, 1, "end start"},
      {"Size", SizeOf},
      {"Squeeze", Squeeze, 2, "axes"},
      {"Unsqueeze", Unsqueeze, 2, "axes"},
  };
  return kRows;
}

}  // namespace hone::onnx
