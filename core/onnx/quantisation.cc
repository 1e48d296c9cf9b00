// Quantised tensors and their products.
#include "core/onnx/operators.h"
#include "core/onnx/products.h"
#include "core/onnx/rows.h"
#include "core/onnx/views.h"
#include "core/onnx/windows.h"

namespace hone::onnx {
namespace {

// Input `input`, which is a zero point for `type`, or zero.
Value ZeroPoint(const Call& call, int input, Type type) {
  Require(IsInteger(type), "quantised tensors of type %s are not supported", Name(type));
  if (!call.Has(input)) return {type, {}, -1, Zero(type)};
  Require(call[input].type == type, "its input %d must be %s", input, Name(type));
  return call[input];
}

// The scale or zero point for element `i` of input 0: the tensor's, a slice's or a block's.
Expr ParameterAt(const Call& call, const Value& parameter, const Index& i) {
  if (parameter.size() == 1) return parameter.Only();
  const Shape& shape = call[0].shape;
  const int axis = Position(call.Integer("axis", 1), call[0].rank());
  const int64_t block = call.Integer("block_size", 0);
  const Shape wanted =
      block > 0 ? With(shape, axis, DivideUp(shape[axis], block)) : Shape{shape[axis]};
  if (parameter.shape != wanted)
    Refuse("its scale and zero point must have shape %s, not %s", Text(wanted),
           Text(parameter.shape));
  return parameter(block > 0 ? With(i, axis, i[axis] / block) : Index{i[axis]});
}

// A value that `type` holds, as a float.
Expr Quantised(Type type, const Expr& scaled, const Expr& zero_point) {
  const Type real = scaled->type;
  const auto end = [&](ir::Scalar value) { return Cast(real, Literal(type, value)); };
  return Clamp(Apply(Op::kRound, scaled) + Cast(real, zero_point), end(Lowest(type)),
               end(Highest(type)));
}

Expr Widened(const Expr& x) { return Cast(Type::kI32, x); }

Expr Centred(const Expr& x, const Expr& zero_point) {
  return AsInteger(zero_point) == 0 ? Widened(x) : Widened(x) - Widened(zero_point);
}

Type OutputType(const Call& call, Type fallback) {
  return call.Flag("output_dtype") ? TypeOfCode(call.Integer("output_dtype")) : fallback;
}

Results QuantizeLinear(const Call& call) {
  const Value& x = call[0];
  const Value& scale = call.Floats(1);
  const Value zero = ZeroPoint(call, 2, OutputType(call, call.Has(2) ? call[2].type : Type::kU8));
  const Type precision =
      call.Flag("precision") ? TypeOfCode(call.Integer("precision")) : scale.type;
  Require(IsFloat(precision), "its precision must be a float type");
  return {call.build.Map(zero.type, x.shape, [&](const Index& i) {
    const Type real = Computed(precision);
    const Expr scaled = Cast(real, x(i)) / Cast(real, ParameterAt(call, scale, i));
    return Quantised(zero.type, ConvertTo(real, ConvertTo(precision, scaled)),
                     ParameterAt(call, zero, i));
  })};
}

Results DequantizeLinear(const Call& call) {
  const Value& x = call[0];
  const Value& scale = call.Floats(1);
  const Value zero = ZeroPoint(call, 2, x.type);
  return {call.build.Map(OutputType(call, scale.type), x.shape, [&](const Index& i) {
    return Cast(Computed(scale.type), Centred(x(i), ParameterAt(call, zero, i))) *
           ParameterAt(call, scale, i);
  })};
}

Results DynamicQuantizeLinear(const Call& call) {
  const Value& x = call.Floats(0);
  Builder& build = call.build;
  const Rows all(build, x.shape, Span(0, x.rank()));
  const Value low = all.Reduce(Op::kMin, x.type, x);
  const Value high = all.Reduce(Op::kMax, x.type, x);
  const Expr nothing = Zero(low.type);
  const Value scale = build.Map(low.type, {}, [&](const Index&) {
    const Expr range = Max(high({}), nothing) - Min(low({}), nothing);
    return Select(Equal(range, nothing), Number(low.type, 1), range / 255.0);
  });
  const Value zero = build.Map(Type::kU8, {}, [&](const Index&) {
    return Quantised(Type::kU8, nothing - Min(low({}), nothing) / scale({}), nothing);
  });
  const auto element = [&](const Index& i) {
    return Quantised(Type::kU8, x(i) / scale({}), zero({}));
  };
  return {build.Map(Type::kU8, x.shape, element), scale, zero};
}

// A scale or a zero point of the left operand of a product, shaped to broadcast to the result.
Value ForEachRow(const Call& call, const Value& parameter) {
  if (parameter.size() == 1) return Reshaped(call.build, parameter, {});
  return parameter.rank() == 1 ? Reshaped(call.build, parameter, {parameter.shape[0], 1})
                               : parameter;
}

// The same for the right operand.
Value ForEachColumn(const Call& call, const Value& parameter) {
  return parameter.size() == 1 ? Reshaped(call.build, parameter, {}) : parameter;
}

// The zero points are applied to the sums, so that the terms stay products of narrow integers.
Value IntegerProduct(const Call& call, const Value& a, const Value& b, int a_zero_input,
                     int b_zero_input) {
  Builder& build = call.build;
  const Value a_zero = ForEachRow(call, ZeroPoint(call, a_zero_input, a.type));
  const Value b_zero = ForEachColumn(call, ZeroPoint(call, b_zero_input, b.type));
  const MatrixProduct product(a.shape, b.shape);
  Value sum = build.Reduce(Op::kAdd, Type::kI32, product.shape(), {product.depth()},
                           [&](const Index& i, const Index& k) {
                             return Widened(a.Broadcast(product.Left(i, k[0]))) *
                                    Widened(b.Broadcast(product.Right(i, k[0])));
                           });
  if (a_zero.Is(0) && b_zero.Is(0)) return sum;

  Require((a.rank() > 1 && b.rank() > 1) || (a_zero.size() == 1 && b_zero.size() == 1),
          "a product with a vector takes one zero point for each operand");
  CheckBroadcast(a_zero.shape, With(a.shape, a.rank() - 1, 1));
  CheckBroadcast(b_zero.shape, With(b.shape, std::max(b.rank() - 2, 0), 1));
  const auto total = [&](const Value& x, int axis) {
    return Rows(build, x.shape, {axis}, true).Reduce(Op::kAdd, Type::kI32, [&](const Index& i) {
      return Widened(x(i));
    });
  };
  const Value a_total = total(a, a.rank() - 1);
  const Value b_total = total(b, std::max(b.rank() - 2, 0));
  return build.Map(Type::kI32, sum.shape, [&](const Index& i) {
    const Index row = product.Left(i, 0);
    const Index column = product.Right(i, 0);
    const Expr row_zero = Widened(a_zero.Broadcast(row));
    const Expr column_zero = Widened(b_zero.Broadcast(column));
    Expr result = sum(i);
    if (!a_zero.Is(0)) {
      const Expr centred = b_total.Broadcast(column) - Widened(product.depth()) * column_zero;
      result = result - row_zero * (b_zero.Is(0) ? b_total.Broadcast(column) : centred);
    }
    return b_zero.Is(0) ? result : result - column_zero * a_total.Broadcast(row);
  });
}

// The element for `feature` of a tensor that has one for each, or one for all.
Expr OfFeature(const Value& parameter, const Value& filter, const Expr& feature) {
  if (parameter.size() == 1) return parameter.Only();
  if (parameter.shape != Shape{filter.shape[0]}) {
    Refuse("a scale or a zero point does not fit its filter: %s against %s", Text(parameter.shape),
           Text(filter.shape));
  }
  return parameter({feature});
}

// The image is padded with its zero point, which is then taken out of the sums.
Value IntegerConvolution(const Call& call, const Value& x, const Value& given, int x_zero_input,
                         int filter_zero_input) {
  Builder& build = call.build;
  const Value x_zero = ZeroPoint(call, x_zero_input, x.type);
  const Value filter_zero = ZeroPoint(call, filter_zero_input, given.type);
  Require(given.rank() >= 3, "its filter must have a rank of at least 3");
  const Value filter =
      filter_zero.Is(0) ? given : build.Map(Type::kI32, given.shape, [&](const Index& i) {
        return Centred(given(i), OfFeature(filter_zero, given, i[0]));
      });
  Value sum = Convolve(call, Type::kI32, x, filter, x_zero.Only(),
                       [](const Expr& a, const Expr& b) { return Widened(a) * Widened(b); });
  if (x_zero.Is(0)) return sum;
  const Value total =
      Rows(build, filter.shape, Span(1, filter.rank()))
          .Reduce(Op::kAdd, Type::kI32, [&](const Index& i) { return Widened(filter(i)); });
  return build.Map(Type::kI32, sum.shape,
                   [&](const Index& i) { return sum(i) - Widened(x_zero.Only()) * total({i[1]}); });
}

Results MatMulInteger(const Call& call) { return {IntegerProduct(call, call[0], call[1], 2, 3)}; }
Results ConvInteger(const Call& call) { return {IntegerConvolution(call, call[0], call[1], 2, 3)}; }

// By the result's scale and zero point, which are inputs 6 and 7.
Results Requantise(const Call& call, const Shape& shape, Element sum, const Shape& scales,
                   Element scale) {
  const Value zero = ZeroPoint(call, 7, call[7].type);
  const Value factor = call.build.Map(
      Type::kF32, scales, [&](const Index& i) { return scale(i) / call.Floats(6).Only(); });
  return {call.build.Map(zero.type, shape, [&](const Index& i) {
    return Quantised(zero.type, Cast(Type::kF32, sum(i)) * factor.Broadcast(i), zero.Only());
  })};
}

Results QLinearMatMul(const Call& call) {
  const Value sum = IntegerProduct(call, call[0], call[3], 2, 5);
  const Value a_scale = ForEachRow(call, call[1]);
  const Value b_scale = ForEachColumn(call, call[4]);
  const Shape scales = BroadcastShape(a_scale.shape, b_scale.shape);
  CheckBroadcast(scales, sum.shape);
  return Requantise(call, sum.shape, sum, scales,
                    [&](const Index& i) { return a_scale.Broadcast(i) * b_scale.Broadcast(i); });
}

Results QLinearConv(const Call& call) {
  const Value sum = IntegerConvolution(call, call[0], call[3], 2, 5);
  const auto biased = [&](const Index& i) {
    return call.Has(8) ? sum(i) + call.Shaped(8, {sum.shape[1]})({i[1]}) : sum(i);
  };
  return Requantise(
      call, sum.shape, biased, With(Shape(sum.rank(), 1), 1, sum.shape[1]),
      [&](const Index& i) { return call[1].Only() * OfFeature(call[4], call[3], i[1]); });
}

}  // namespace

Operators QuantisationOperators() {
  constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";
  static constexpr Operator kRows[] = {
      {"ConvInteger", ConvInteger, 4, kConv},
      {"DequantizeLinear", DequantizeLinear, 3, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", DynamicQuantizeLinear},
      {"MatMulInteger", MatMulInteger, 4},
      {"QLinearConv", QLinearConv, 9, kConv},
      {"QLinearMatMul", QLinearMatMul, 8},
      {"QuantizeLinear", QuantizeLinear, 3, "axis block_size output_dtype precision saturate"},
  };
  return kRows;
}

}  // namespace hone::onnx
