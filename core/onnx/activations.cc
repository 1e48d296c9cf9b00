// Activation functions.
#include <numbers>

#include "core/onnx/elementwise.h"
#include "core/onnx/operators.h"

namespace hone::onnx {
namespace {

// x where it is positive, and else `tail(x)`, which is 0 at 0. A comparison would say that the last
// bit of x can make the result leap, and so rule out Winograd's algorithm ahead of it.
Expr WithTail(const Expr& x, absl::FunctionRef<Expr(const Expr&)> tail) {
  return Max(x, Zero(x->type)) + tail(Min(x, Zero(x->type)));
}
Expr UnitClamp(const Expr& x) { return Clamp(x, Zero(x->type), Number(x->type, 1)); }

Expr SoftplusOf(const Expr& x) {
  return Max(x, Zero(x->type)) +
         LogOnePlus(Apply(Op::kExp, Apply(Op::kNegate, Apply(Op::kAbs, x))));
}

Expr GeluOf(const Expr& x, bool by_tanh) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Expr step = by_tanh ? Apply(Op::kTanh, kRootOfTwoOverPi * (x + 0.044715 * x * x * x))
                            : Apply(Op::kErf, x * (std::numbers::sqrt2 / 2));
  return 0.5 * x * (1.0 + step);
}

Results Relu(const Call& call) {
  return Unary(call, call[0], [](const Expr& x) { return Max(x, Zero(x->type)); });
}

Results Clip(const Call& call) {
  return Unary(call, call[0], [&](Expr x) {
    if (call.Says("min")) x = Max(x, Number(x->type, call.Real("min", 0)));
    if (call.Has(1)) x = Max(x, call[1].Only());
    if (call.Says("max")) x = Min(x, Number(x->type, call.Real("max", 0)));
    return call.Has(2) ? Min(x, call[2].Only()) : x;
  });
}

Results LeakyRelu(const Call& call) {
  return Unary(call, call.Floats(0), [&](const Expr& x) {
    return WithTail(x, [&](const Expr& low) { return low * call.Real("alpha", 0.01F); });
  });
}

Results PRelu(const Call& call) {
  const Value& x = call[0];
  CheckBroadcast(call[1].shape, x.shape);
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    return WithTail(x(i), [&](const Expr& low) { return low * call[1].Broadcast(i); });
  })};
}

Results ThresholdedRelu(const Call& call) {
  return Unary(call, call.Floats(0), [&](const Expr& x) {
    return Select(Less(Number(x->type, call.Real("alpha", 1)), x), x, Zero(x->type));
  });
}

Results Elu(const Call& call) {
  return Unary(call, call.Floats(0), [&](const Expr& x) {
    return WithTail(
        x, [&](const Expr& low) { return call.Real("alpha", 1) * (Apply(Op::kExp, low) - 1.0); });
  });
}

Results Selu(const Call& call) {
  const double alpha = call.Real("alpha", 1.67326319217681884765625);
  const double gamma = call.Real("gamma", 1.05070102214813232421875);
  return Unary(call, call.Floats(0), [&](const Expr& x) {
    return gamma *
           WithTail(x, [&](const Expr& low) { return alpha * (Apply(Op::kExp, low) - 1.0); });
  });
}

Results Celu(const Call& call) {
  const double alpha = call.Real("alpha", 1);
  return Unary(call, call.Floats(0), [&](const Expr& x) {
    return WithTail(x,
                    [&](const Expr& low) { return alpha * (Apply(Op::kExp, low / alpha) - 1.0); });
  });
}

Results Sigmoid(const Call& call) { return Unary(call, call.Floats(0), Logistic); }

Results HardSigmoid(const Call& call) {
  return Unary(call, call.Floats(0), [&](const Expr& x) {
    return UnitClamp(x * call.Real("alpha", 0.2F) + call.Real("beta", 0.5));
  });
}

Results HardSwish(const Call& call) {
  return Unary(call, call.Floats(0),
               [](const Expr& x) { return x * UnitClamp(x * (1.0 / 6) + 0.5); });
}

Results SwishWith(const Call& call, double alpha) {
  return Unary(call, call.Floats(0),
               [&](const Expr& x) { return x * Logistic(alpha == 1 ? x : x * alpha); });
}

Results Swish(const Call& call) { return SwishWith(call, call.Real("alpha", 1)); }
Results QuickGelu(const Call& call) { return SwishWith(call, call.Real("alpha", 1.702F)); }
Results Softplus(const Call& call) { return Unary(call, call.Floats(0), SoftplusOf); }

Results Softsign(const Call& call) {
  return Unary(call, call.Floats(0), [](const Expr& x) { return x / (1.0 + Apply(Op::kAbs, x)); });
}

Results Mish(const Call& call) {
  return Unary(call, call.Floats(0),
               [](const Expr& x) { return x * Apply(Op::kTanh, SoftplusOf(x)); });
}

Results Shrink(const Call& call) {
  const double bias = call.Real("bias", 0);
  const double threshold = call.Real("lambd", 0.5);
  return Unary(call, call[0], [&](const Expr& element) {
    const Expr x = IsFloat(element->type) ? element : Cast(Type::kF64, element);
    return Select(Less(x, Number(x->type, -threshold)), x + bias,
                  Select(Less(Number(x->type, threshold), x), x - bias, Zero(x->type)));
  });
}

// With the bias that is input 1, if there is one.
Results BiasedGelu(const Call& call, bool by_tanh) {
  const Value& x = call.Floats(0);
  Value sum = x;
  if (call.Has(1)) {
    CheckBroadcast(call[1].shape, x.shape);
    sum = call.build.Map(Computed(x.type), x.shape,
                         [&](const Index& i) { return x(i) + call[1].Broadcast(i); });
  }
  return {call.build.Map(x.type, x.shape, [&](const Index& i) { return GeluOf(sum(i), by_tanh); })};
}

Results Gelu(const Call& call) {
  return BiasedGelu(call, call.Choice("approximate", {"none", "tanh"}) == "tanh");
}

Results FastGelu(const Call& call) { return BiasedGelu(call, true); }

Results Dropout(const Call& call) {
  const bool trains = call.Has(2) && call.KnownInteger(2) != 0;
  Require(!trains || (call.Has(1) && call.KnownReals(1) == std::vector<double>{0}),
          "training mode is not supported");
  const Type mask = call.opset < 10 ? call[0].type : Type::kBool;
  return {call[0], {mask, call[0].shape, -1, call[0].size() != 0 ? Number(mask, 1) : Expr()}};
}

}  // namespace

Operators ActivationOperators() {
  static constexpr Operator kRows[] = {
      {"Celu", Celu, 1, "alpha"},
      {"Clip", Clip, 3, "max min"},
      {"Dropout", Dropout, 3, "ratio seed", "Inference only", 7},
      {"Elu", Elu, 1, "alpha"},
      {"Gelu", Gelu, 1, "approximate"},
      {"HardSigmoid", HardSigmoid, 1, "alpha beta"},
      {"HardSwish", HardSwish},
      {"LeakyRelu", LeakyRelu, 1, "alpha"},
      {"Mish", Mish},
      {"PRelu", PRelu, 2, "", "", 7},
      {"Relu", Relu},
      {"Selu", Selu, 1, "alpha gamma", "", 6},
      {"Shrink", Shrink, 1, "bias lambd"},
      {"Sigmoid", Sigmoid},
      {"Softplus", Softplus},
      {"Softsign", Softsign},
      {"Swish", Swish, 1, "alpha"},
      {"ThresholdedRelu", ThresholdedRelu, 1, "alpha"},
      {"com.microsoft.BiasGelu", Gelu, 2},
      {"com.microsoft.FastGelu", FastGelu, 2},
      {"com.microsoft.Gelu", Gelu},
      {"com.microsoft.QuickGelu", QuickGelu, 1, "alpha"},
  };
  return kRows;
}

}  // namespace hone::onnx
