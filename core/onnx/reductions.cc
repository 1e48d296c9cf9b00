// Reductions along axes, searches and running sums.
#include "core/onnx/operators.h"
#include "core/onnx/rows.h"

namespace hone::onnx {
namespace {

Rows ReducedRows(const Call& call, int axes_input_since = 18) {
  std::vector<int64_t> axes = call.Axes(1, axes_input_since).value_or(Span(0, 0));
  if (axes.empty() && !call.Flag("noop_with_empty_axes")) axes = Span(0, call[0].rank());
  return {call.build, call[0].shape, axes, call.Flag("keepdims", true)};
}

template <Op kOp>
Results ReduceBy(const Call& call) {
  const Value& x = call[0];
  const Rows rows = ReducedRows(call, kOp == Op::kAdd ? 13 : 18);
  return {call.build.Convert(x.type, rows.Reduce(kOp, x.type, x))};
}

Results ReduceMean(const Call& call) {
  return {call.build.Convert(call[0].type, ReducedRows(call).Mean(call[0].type, call[0]))};
}

Results ReduceL1(const Call& call) {
  const Value& x = call[0];
  const auto size = [&](const Index& i) { return Apply(Op::kAbs, x(i)); };
  return {call.build.Convert(x.type, ReducedRows(call).Reduce(Op::kAdd, x.type, size))};
}

Value SumOfSquares(const Call& call) {
  const Value& x = call[0];
  return ReducedRows(call).Reduce(Op::kAdd, x.type, [&](const Index& i) { return x(i) * x(i); });
}

// A function of reals, applied to a sum that may be of integers.
Results OfSum(const Call& call, Op op, const Value& sum) {
  return {call.build.Map(call[0].type, sum.shape, [&](const Index& i) {
    return Apply(op, IsFloat(sum.type) ? sum(i) : Cast(Type::kF64, sum(i)));
  })};
}

Results ReduceSumSquare(const Call& call) {
  return {call.build.Convert(call[0].type, SumOfSquares(call))};
}

Results ReduceL2(const Call& call) { return OfSum(call, Op::kSqrt, SumOfSquares(call)); }

Results ReduceLogSum(const Call& call) {
  return OfSum(call, Op::kLog, ReducedRows(call).Reduce(Op::kAdd, call[0].type, call[0]));
}

Results ReduceLogSumExp(const Call& call) {
  const Value& x = call.Floats(0);
  const Rows rows = ReducedRows(call);
  const Exponentials powers(call.build, rows, x);
  return {call.build.Map(x.type, rows.shape(), [&](const Index& i) {
    const Expr top = powers.top(i);
    const Expr infinite = Equal(Apply(Op::kAbs, top), IdentityOf(Op::kMin, top->type));
    return Select(infinite, top, top + Apply(Op::kLog, powers.total(i)));
  })};
}

Results ArgExtreme(const Call& call, bool greatest) {
  const Value& x = call[0];
  const Rows rows(call.build, x.shape, {call.Integer("axis", 0)}, call.Flag("keepdims", true));
  const bool backwards = call.Flag("select_last_index");
  const Size last = rows.length() - 1;
  const Value found =
      call.build.Search(greatest, rows.shape(), rows.length(), [&](const Index& i, const Index& k) {
        return x(rows.At(i, {backwards ? last - k[0] : k[0]}));
      });
  if (!backwards) return {found};
  return {call.build.Map(Type::kI64, found.shape, [&](const Index& i) { return last - found(i); })};
}

Results ArgMax(const Call& call) { return ArgExtreme(call, true); }
Results ArgMin(const Call& call) { return ArgExtreme(call, false); }

template <Op kOp>
Results Cumulative(const Call& call) {
  const Value& x = call[0];
  const int axis = Position(call.KnownInteger(1), x.rank());
  const Op order = call.Flag("exclusive") ? Op::kLess : Op::kLessEqual;
  const bool reverse = call.Flag("reverse");
  const auto term = [&](const Index& i, const Index& k) {
    const Expr counts = reverse ? Make(order, {i[axis], k[0]}) : Make(order, {k[0], i[axis]});
    return Select(counts, x(With(i, axis, k[0])), IdentityOf(kOp, Computed(x.type)));
  };
  return {
      call.build.Convert(x.type, call.build.Reduce(kOp, x.type, x.shape, {x.shape[axis]}, term))};
}

// An element's rank is the count of those that come before it. NaN is the greatest.
Results TopK(const Call& call) {
  const Value& x = call[0];
  Builder& build = call.build;
  const int axis = Position(call.Integer("axis", -1), x.rank());
  const Size extent = x.shape[axis];
  const Size count = call.opset < 10 ? call.Integer("k") : call.OneSize(1);
  Require(AtMost(0, count) && AtMost(count, extent), "its k is %s, and its axis has %s",
          Text(count), Text(extent));
  const bool largest = call.Flag("largest", true);
  const auto below = [](const Expr& a, const Expr& b) {
    return IsFloat(a->type) ? Or(Less(a, b), And(Equal(a, a), NotEqual(b, b))) : Less(a, b);
  };
  const Value ranks =
      build.Reduce(Op::kAdd, Type::kI64, x.shape, {extent}, [&](const Index& i, const Index& k) {
        const Expr other = x(With(i, axis, k[0]));
        const Expr better = largest ? below(x(i), other) : below(other, x(i));
        const Expr worse = largest ? below(other, x(i)) : below(x(i), other);
        return Cast(Type::kI64, Or(better, And(Not(worse), Less(k[0], i[axis]))));
      });
  const Value indices =
      build.Reduce(Op::kMax, Type::kI64, With(x.shape, axis, count), {extent},
                   [&](const Index& i, const Index& k) {
                     return Select(Equal(ranks(With(i, axis, k[0])), i[axis]), k[0], 0);
                   });
  const auto element = [&](const Index& i) {
    return x(With(i, axis, Clamp(indices(i), 0, extent - 1)));
  };
  return {build.Map(x.type, indices.shape, element), indices};
}

}  // namespace

Operators ReductionOperators() {
  constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
  constexpr std::string_view kQuadratic = "Time grows with the square of the axis";
  static constexpr Operator kRows[] = {
      {"ArgMax", ArgMax, 1, "axis keepdims select_last_index"},
      {"ArgMin", ArgMin, 1, "axis keepdims select_last_index"},
      {"CumProd", Cumulative<Op::kMul>, 2, "exclusive reverse", kQuadratic},
      {"CumSum", Cumulative<Op::kAdd>, 2, "exclusive reverse", kQuadratic},
      {"ReduceL1", ReduceL1, 2, kReduce},
      {"ReduceL2", ReduceL2, 2, kReduce},
      {"ReduceLogSum", ReduceLogSum, 2, kReduce},
      {"ReduceLogSumExp", ReduceLogSumExp, 2, kReduce},
      {"ReduceMax", ReduceBy<Op::kMax>, 2, kReduce},
      {"ReduceMean", ReduceMean, 2, kReduce},
      {"ReduceMin", ReduceBy<Op::kMin>, 2, kReduce},
      {"ReduceProd", ReduceBy<Op::kMul>, 2, kReduce},
      {"ReduceSum", ReduceBy<Op::kAdd>, 2, kReduce},
      {"ReduceSumSquare", ReduceSumSquare, 2, kReduce},
      {"TopK", TopK, 2, "axis k largest sorted", kQuadratic},
  };
  return kRows;
}

}  // namespace hone::onnx
