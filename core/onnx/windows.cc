// Convolution and pooling.
#include "core/onnx/windows.h"

#include "core/onnx/operators.h"
#include "core/onnx/rows.h"

namespace hone::onnx {
namespace {

std::string_view AutoPad(const Call& call) {
  return call.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// The count of groups, once the filter is seen to fit the image.
int64_t CheckFilter(const Call& call, const Value& image, const Value& filter, bool transposed) {
  const int64_t groups = call.Integer("group", 1);
  const bool fits = image.rank() >= 3 && filter.rank() == image.rank() && groups > 0 &&
                    filter.size() != 0 && filter.shape[0] % groups == 0 &&
                    image.shape[1] == (transposed ? filter.shape[0] : filter.shape[1] * groups);
  if (!fits) {
    Refuse("a filter of shape %s in %d groups does not fit an image of shape %s",
           Text(filter.shape), groups, Text(image.shape));
  }
  const std::vector<int64_t> kernel = Fixed(From(filter.shape, 2), "filter's size");
  Require(call.Integers("kernel_shape", kernel) == kernel, "its kernel_shape is not its filter's");
  return groups;
}

Results AddBias(const Call& call, const Value& sum) {
  const Type type = call[0].type;
  if (!call.Has(2)) return {call.build.Convert(type, sum)};
  const Value& bias = call.Shaped(2, {sum.shape[1]});
  return {call.build.Map(type, sum.shape, [&](const Index& i) { return sum(i) + bias({i[1]}); })};
}

Results Conv(const Call& call) {
  const Type type = Computed(call.Floats(0).type);
  return AddBias(call, Convolve(call, type, call[0], call[1], Zero(type),
                                [](const Expr& x, const Expr& w) { return x * w; }));
}

Results ConvTranspose(const Call& call) {
  const Value& x = call.Floats(0);
  const Value& filter = call[1];
  const int64_t groups = CheckFilter(call, x, filter, true);
  const int rank = x.rank() - 2;
  const std::vector<int64_t> strides = call.Steps("strides", rank, 1);
  const std::vector<int64_t> dilations = call.Steps("dilations", rank, 1);
  const std::vector<int64_t> extra = call.Steps("output_padding", rank, 0);
  Shape pads = AsShape(call.Steps("pads", 2 * rank, 0));
  Shape wanted = AsShape(call.Integers("output_shape"));
  if (std::ssize(wanted) == x.rank()) wanted = From(wanted, 2);
  Require(wanted.empty() || std::ssize(wanted) == rank, "its output_shape has the wrong rank");
  CheckShape(wanted);
  const std::string_view mode = AutoPad(call);

  const Size channels = x.shape[1] / groups;
  const Size features = filter.shape[1];
  Shape shape = {x.shape[0], features * groups};
  Shape taps = {channels};
  for (int n = 0; n < rank; ++n) {
    const Size size = filter.shape[2 + n];
    const Size full = (x.shape[2 + n] - 1) * strides[n] + (size - 1) * dilations[n] + 1 + extra[n];
    Size extent = full - pads[n] - pads[rank + n];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      extent = wanted.empty() ? x.shape[2 + n] * strides[n] : wanted[n];
      const Size total = Max(full - extent, 0);
      pads[n] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    shape.push_back(extent);
    taps.push_back(dilations[n] == 1 ? DivideUp(size, strides[n]) : size);
  }
  const auto term = [&](const Index& i, const Index& k) {
    const Expr channel = i[1] / features * channels + k[0];
    Index source = {i[0], channel};
    Index tap = {channel, i[1] % features};
    Expr lands = ir::Boolean(true);
    for (int n = 0; n < rank; ++n) {
      const Expr position = i[2 + n] + pads[n];
      if (dilations[n] == 1) {  // Only the taps of this position's phase are visited.
        source.push_back(position / strides[n] - k[1 + n]);
        tap.push_back(position % strides[n] + k[1 + n] * strides[n]);
      } else {
        const Expr spread = position - k[1 + n] * dilations[n];
        source.push_back(spread / strides[n]);
        tap.push_back(k[1 + n]);
        lands = And(lands, Equal(spread % strides[n], 0));
      }
    }
    const Expr zero = Zero(Computed(x.type));
    return Select(lands, x.Padded(source, zero), zero) * filter.Padded(tap, zero);
  };
  return AddBias(call, call.build.Reduce(Op::kAdd, x.type, shape, taps, term));
}

Window PoolWindow(const Call& call) {
  const Value& x = call.Ranked(0, 3);
  Require(Count(From(x.shape, 2)) != 0, "its image is empty");
  Require(call.Says("kernel_shape"), "its attribute kernel_shape is missing");
  return {call, x.shape, AsShape(call.Steps("kernel_shape", x.rank() - 2, 1))};
}

// Reduces `term` of each element under the window.
Value Pool(const Call& call, const Window& window, Op op,
           absl::FunctionRef<Expr(const Expr&)> term = std::identity()) {
  const Value& x = call[0];
  const Shape shape = Join(Part(x.shape, 0, 2), window.result);
  return call.build.Reduce(op, x.type, shape, window.kernel, [&](const Index& i, const Index& k) {
    const Expr fill = IdentityOf(op, Computed(x.type));
    return term(x.Padded(Chain(Part(i, 0, 2), window.Source(i, k)), fill));
  });
}

Results MaxPool(const Call& call) {
  const Value& x = call[0];
  const Window window = PoolWindow(call);
  const Value top = Pool(call, window, Op::kMax);
  Results results = {call.build.Convert(x.type, top)};
  if (call.output_count == 1) return results;

  const Shape space = From(x.shape, 2);
  const Value first = call.build.Reduce(
      Op::kMin, Type::kI64, top.shape, window.kernel, [&](const Index& i, const Index& k) {
        const Index source = window.Source(i, k);
        Expr inside = ir::Boolean(true);
        for (size_t n = 0; n < space.size(); ++n)
          inside = And(inside, Within(source[n], 0, space[n]));
        const Expr element = x.Padded(Chain(Part(i, 0, 2), source), Zero(top.type));
        const Expr wins = And(inside, Not(Less(element, top(i))));
        return Select(wins, Offset(source, space), Count(space) - 1);
      });
  results.push_back(call.build.Map(Type::kI64, top.shape, [&](const Index& i) {
    Expr place = first(i);
    if (call.Flag("storage_order")) {
      const Index at = IndexAt(place, space);
      place = Offset({at.rbegin(), at.rend()}, {space.rbegin(), space.rend()});
    }
    return (i[0] * x.shape[1] + i[1]) * Count(space) + place;
  }));
  return results;
}

Results AveragePool(const Call& call) {
  const Value& x = call.Floats(0);
  const Window window = PoolWindow(call);
  const Value sum = Pool(call, window, Op::kAdd);
  const bool with_pads = call.Flag("count_include_pad");
  const Value count = call.build.Reduce(
      Op::kAdd, x.type, window.result, window.kernel, [&](const Index& i, const Index& k) {
        const Index source = window.Source(Chain({0, 0}, i), k);
        Expr counts = ir::Boolean(true);
        for (size_t n = 0; n < source.size(); ++n) {
          counts = And(counts, Within(source[n], with_pads ? 0 - window.before[n] : 0,
                                      x.shape[2 + n] + (with_pads ? window.after[n] : 0)));
        }
        return Cast(sum.type, counts);
      });
  return {call.build.Map(x.type, sum.shape,
                         [&](const Index& i) { return sum(i) / count(From(i, 2)); })};
}

double NormOrder(const Call& call) {
  const int64_t order = call.Integer("p", 2);
  Require(order > 0, "its p must be positive");
  return static_cast<double>(order);
}

Expr SizeToPower(const Expr& x, double power) {
  if (power == 2) return x * x;
  if (power == 0.5) return Apply(Op::kSqrt, x);
  const Expr size = Apply(Op::kAbs, x);
  return power == 1 ? size : Make(Op::kPow, {size, Number(x->type, power)});
}

Results NormFromSum(const Call& call, const Value& sum) {
  return {call.build.Map(call.Floats(0).type, sum.shape,
                         [&](const Index& i) { return SizeToPower(sum(i), 1 / NormOrder(call)); })};
}

Results LpPool(const Call& call) {
  return NormFromSum(call, Pool(call, PoolWindow(call), Op::kAdd,
                                [&](const Expr& x) { return SizeToPower(x, NormOrder(call)); }));
}

Rows Planes(const Call& call) {
  const Value& x = call.Floats(0, 2);
  return {call.build, x.shape, Span(2, x.rank()), true};
}

Results GlobalAveragePool(const Call& call) {
  return {call.build.Convert(call[0].type, Planes(call).Mean(call[0].type, call[0]))};
}

Results GlobalMaxPool(const Call& call) {
  return {call.build.Convert(call[0].type, Planes(call).Reduce(Op::kMax, call[0].type, call[0]))};
}

Results GlobalLpPool(const Call& call) {
  return NormFromSum(call, Planes(call).Reduce(Op::kAdd, call[0].type, [&](const Index& i) {
    return SizeToPower(call[0](i), NormOrder(call));
  }));
}

}  // namespace

Window::Window(const Call& call, const Shape& image, const Shape& kernel) : kernel(kernel) {
  const int rank = static_cast<int>(kernel.size());
  strides = call.Steps("strides", rank, 1);
  dilations = call.Steps("dilations", rank, 1);
  const std::string_view mode = AutoPad(call);
  const Shape pads =
      mode == "NOTSET" ? AsShape(call.Steps("pads", 2 * rank, 0)) : Shape(2 * rank, 0);
  before = Part(pads, 0, rank);
  after = From(pads, rank);
  for (int n = 0; n < rank; ++n) {
    const Size& extent = image[2 + n];
    const Size reach = (kernel[n] - 1) * dilations[n] + 1;
    if (mode.starts_with("SAME")) {
      const Size total = Max(reach - 1 - (extent - 1) % strides[n], 0);
      before[n] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      after[n] = total - before[n];
    }
    const Size room = extent + before[n] + after[n] - reach;
    const bool rounds_up = call.Flag("ceil_mode");
    Size last = rounds_up ? DivideUp(room, strides[n]) : room / strides[n];
    // The last window is dropped if it starts in the padding at the end.
    if (rounds_up && !AtMost(after[n] + strides[n], reach))
      last = Max(last - 1, Min(last, (extent + before[n] - 1) / strides[n]));
    if (!AtMost(0, last)) {
      Refuse("its window of %s is larger than its padded image, of %s", Text(reach),
             Text(room + reach));
    }
    result.push_back(last + 1);
  }
}

Index Window::Source(const Index& at, const Index& tap) const {
  Index source;
  for (size_t n = 0; n < kernel.size(); ++n)
    source.push_back(at[2 + n] * strides[n] + tap[n] * dilations[n] - before[n]);
  return source;
}

Value Convolve(const Call& call, Type type, const Value& image, const Value& filter,
               const Expr& fill, absl::FunctionRef<Expr(const Expr& x, const Expr& w)> term) {
  const Size features = filter.shape.empty() ? 0 : filter.shape[0];
  const Size per_group = features / CheckFilter(call, image, filter, false);
  const Window window(call, image.shape, From(filter.shape, 2));
  return call.build.Reduce(
      Op::kAdd, type, Join({image.shape[0], features}, window.result), From(filter.shape, 1),
      [&](const Index& i, const Index& k) {
        const Expr channel = i[1] / per_group * filter.shape[1] + k[0];
        return term(image.Padded(Chain({i[0], channel}, window.Source(i, From(k, 1))), fill),
                    filter(Chain({i[1]}, k)));
      });
}

Operators WindowOperators() {
  static constexpr Operator kRows[] = {
      {"AveragePool", AveragePool, 1,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"Conv", Conv, 3, "auto_pad dilations group kernel_shape pads strides"},
      {"ConvTranspose", ConvTranspose, 3,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
      {"GlobalAveragePool", GlobalAveragePool},
      {"GlobalLpPool", GlobalLpPool, 1, "p"},
      {"GlobalMaxPool", GlobalMaxPool},
      {"LpPool", LpPool, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", MaxPool, 1,
       "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
  };
  return kRows;
}

}  // namespace hone::onnx
