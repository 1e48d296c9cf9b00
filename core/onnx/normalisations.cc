// Softmax and the normalisations.
#include <algorithm>

#include "core/onnx/operators.h"
#include "core/onnx/rows.h"
#include "core/onnx/views.h"

namespace hone::onnx {
namespace {

// Before opset 13, a row is the axis and all that follow it.
std::vector<int64_t> SoftmaxAxes(const Call& call) {
  const int rank = call[0].rank();
  const int axis = Position(call.Integer("axis", call.opset < 13 ? 1 : -1), rank);
  return Span(axis, call.opset < 13 ? rank : axis + 1);
}

Results Softmax(const Call& call) {
  return {SoftmaxOf(call.build, call.Floats(0), SoftmaxAxes(call))};
}

Results LogSoftmax(const Call& call) {
  return {LogSoftmaxOf(call.build, call.Floats(0), SoftmaxAxes(call))};
}

Results Hardmax(const Call& call) {
  const Value& x = call.Floats(0);
  const std::vector<int64_t> axes = SoftmaxAxes(call);
  const int begin = static_cast<int>(axes.front());
  const int end = static_cast<int>(axes.back()) + 1;
  const Shape row = Part(x.shape, begin, end);
  const Rows rows(call.build, x.shape, axes);
  const Value first = call.build.Search(
      true, rows.shape(), rows.length(),
      [&](const Index& i, const Index& k) { return x(rows.At(i, IndexAt(k[0], row))); });
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    return Equal(first(rows.Of(i)), Offset(Part(i, begin, end), row));
  })};
}

double Epsilon(const Call& call) { return call.Real("epsilon", 1e-5F); }

// The mean and the variance of each row.
struct Moments {
  Moments(const Rows& rows, const Value& x)
      : mean(rows.Mean(x.type, x)), variance(rows.Mean(x.type, [&](const Index& i) {
          const Expr deviation = x(i) - mean(rows.Of(i));
          return deviation * deviation;
        })) {}

  Expr Standardised(const Expr& element, const Index& row, double epsilon) const {
    return (element - mean(row)) / Apply(Op::kSqrt, variance(row) + epsilon);
  }

  Value mean;
  Value variance;
};

// `y` times input 1, plus input 2 if there is one. They may be of another precision than `y`.
Expr ScaleAndShift(const Call& call, const Expr& y, const Index& at) {
  const Expr scaled = y * Cast(y->type, call[1].Broadcast(at));
  return call.Has(2) ? scaled + Cast(y->type, call[2].Broadcast(at)) : scaled;
}

// The axes of a layer's rows.
std::vector<int64_t> LayerAxes(const Call& call) {
  const Value& x = call.Floats(0);
  CheckBroadcast(call[1].shape, x.shape);
  if (call.Has(2)) CheckBroadcast(call[2].shape, x.shape);
  return Span(Position(call.Integer("axis", -1), x.rank()), x.rank());
}

Results LayerNormalization(const Call& call) {
  const Value& x = call[0];
  const std::vector<int64_t> axes = LayerAxes(call);
  const Rows rows(call.build, x.shape, axes);
  const Moments moments(rows, x);
  const Value y = call.build.Map(x.type, x.shape, [&](const Index& i) {
    return ScaleAndShift(call, moments.Standardised(x(i), rows.Of(i), Epsilon(call)), i);
  });
  if (call.output_count == 1) return {y};
  const Type stash = TypeOfCode(call.Integer("stash_type", 1));
  const Shape kept = Rows(call.build, x.shape, axes, true).shape();
  return {y, call.build.Map(stash, kept, [&](const Index& i) { return moments.mean(rows.Of(i)); }),
          call.build.Map(stash, kept, [&](const Index& i) {
            return 1.0 / Apply(Op::kSqrt, moments.variance(rows.Of(i)) + Epsilon(call));
          })};
}

Results RmsNormalization(const Call& call) {
  const Value& x = call[0];
  const Rows rows(call.build, x.shape, LayerAxes(call));
  const Value power = rows.Mean(x.type, [&](const Index& i) { return x(i) * x(i); });
  return {call.build.Map(call[1].type, x.shape, [&](const Index& i) {
    return ScaleAndShift(call, x(i) / Apply(Op::kSqrt, power(rows.Of(i)) + Epsilon(call)), i);
  })};
}

Results InstanceNormalization(const Call& call) {
  const Value& x = call.Floats(0, 2);
  for (int input : {1, 2}) call.Shaped(input, {x.shape[1]});
  const Rows rows(call.build, x.shape, Span(2, x.rank()));
  const Moments moments(rows, x);
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    return ScaleAndShift(call, moments.Standardised(x(i), rows.Of(i), Epsilon(call)), {i[1]});
  })};
}

Results GroupNormalization(const Call& call) {
  const Value& x = call.Floats(0, 2);
  const int64_t groups = call.Integer("num_groups");
  Require(groups > 0 && x.shape[1].Fixed("count of channels") % groups == 0,
          "its groups do not divide its channels");
  const Size width = x.shape[1] / groups;
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  const bool by_group = call.opset < 21 && call[1].size() == groups;
  for (int input : {1, 2}) call.Shaped(input, {by_group ? groups : x.shape[1]});
  const Value grouped =
      Reshaped(call.build, x, Join({x.shape[0], groups, width}, From(x.shape, 2)));
  const Moments moments(Rows(call.build, grouped.shape, Span(2, grouped.rank())), grouped);
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    const Expr group = i[1] / width;
    return ScaleAndShift(call, moments.Standardised(x(i), {i[0], group}, Epsilon(call)),
                         {by_group ? group : i[1]});
  })};
}

Results BatchNormalization(const Call& call) {
  const Value& x = call.Floats(0, 2);
  Require(!call.Flag("training_mode") && call.output_count == 1, "training mode is not supported");
  const Type type = Computed(x.type);
  const Shape channels = call.Flag("spatial", true) ? Shape{x.shape[1]} : From(x.shape, 1);
  const auto operand = [&](int input, const Index& c) {
    return Cast(type, call.Shaped(input, channels)(c));
  };
  const Value scale = call.build.Map(type, channels, [&](const Index& c) {
    return operand(1, c) / Apply(Op::kSqrt, operand(4, c) + Epsilon(call));
  });
  const Value shift = call.build.Map(
      type, channels, [&](const Index& c) { return operand(2, c) - operand(3, c) * scale(c); });
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    const Index c = Part(i, 1, 1 + scale.rank());
    return x(i) * scale(c) + shift(c);
  })};
}

Results MeanVarianceNormalization(const Call& call) {
  const Value& x = call.Floats(0);
  const Rows rows(call.build, x.shape, call.Integers("axes", {0, 2, 3}));
  const Moments moments(rows, x);
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    const Index row = rows.Of(i);
    return (x(i) - moments.mean(row)) / (Apply(Op::kSqrt, moments.variance(row)) + 1e-9);
  })};
}

Results LpNormalization(const Call& call) {
  const Value& x = call.Floats(0);
  const int64_t order = call.Integer("p", 2);
  Require(order == 1 || order == 2, "its p must be 1 or 2");
  const Rows rows(call.build, x.shape, {call.Integer("axis", -1)});
  const Value sum = rows.Reduce(Op::kAdd, x.type, [&](const Index& i) {
    return order == 1 ? Apply(Op::kAbs, x(i)) : x(i) * x(i);
  });
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    const Expr total = sum(rows.Of(i));
    const Expr zero = Zero(sum.type);
    return Select(Equal(total, zero), zero, x(i) / (order == 1 ? total : Apply(Op::kSqrt, total)));
  })};
}

Results LocalResponseNormalization(const Call& call) {
  const Value& x = call.Floats(0, 2);
  const int64_t size = call.Integer("size");
  Require(size > 0 && size <= kMaxStep, "its size is out of range");
  const Value sum =
      call.build.Reduce(Op::kAdd, x.type, x.shape, {size}, [&](const Index& i, const Index& k) {
        const Expr near =
            x.Padded(With(i, 1, i[1] + k[0] - (size - 1) / 2), Zero(Computed(x.type)));
        return near * near;
      });
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    const Expr base = call.Real("bias", 1) + call.Real("alpha", 1e-4F) / size * sum(i);
    return x(i) / Make(Op::kPow, {base, Number(sum.type, call.Real("beta", 0.75))});
  })};
}

}  // namespace

Operators NormalisationOperators() {
  static constexpr Operator kRows[] = {
      {"BatchNormalization", BatchNormalization, 5, "epsilon momentum spatial training_mode",
       "Inference only", 7},
      {"GroupNormalization", GroupNormalization, 3, "epsilon num_groups stash_type"},
      {"Hardmax", Hardmax, 1, "axis"},
      {"InstanceNormalization", InstanceNormalization, 3, "epsilon"},
      {"LRN", LocalResponseNormalization, 1, "alpha beta bias size"},
      {"LayerNormalization", LayerNormalization, 3, "axis epsilon stash_type"},
      {"LogSoftmax", LogSoftmax, 1, "axis"},
      {"LpNormalization", LpNormalization, 1, "axis p"},
      {"MeanVarianceNormalization", MeanVarianceNormalization, 1, "axes"},
      {"RMSNormalization", RmsNormalization, 2, "axis epsilon stash_type"},
      {"Softmax", Softmax, 1, "axis"},
  };
  return kRows;
}

}  // namespace hone::onnx
