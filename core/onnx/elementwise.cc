// Arithmetic, comparisons, logic and casts.
#include "core/onnx/elementwise.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "core/onnx/operators.h"

namespace hone::onnx {
namespace {

using Pairwise = absl::FunctionRef<Expr(const Expr&, const Expr&)>;

Value Combine(const Call& call, Type type, const Value& a, const Value& b, Pairwise element) {
  Require(a.type == b.type, "its operands have different types, %s and %s", Name(a.type),
          Name(b.type));
  return call.build.Map(type, BroadcastShape(a.shape, b.shape),
                        [&](const Index& i) { return element(a.Broadcast(i), b.Broadcast(i)); });
}

Results Binary(const Call& call, Pairwise element) {
  return {Combine(call, call[0].type, call[0], call[1], element)};
}

Value Combine(const Call& call, Op op, const Value& a, const Value& b) {
  const bool compares = op >= Op::kEqual && op <= Op::kLessEqual;
  return Combine(call, compares ? Type::kBool : a.type, a, b,
                 [op](const Expr& x, const Expr& y) { return Make(op, {x, y}); });
}

template <Op kOp>
Results OfOne(const Call& call) {
  return Unary(call, call[0], [](const Expr& x) { return Apply(kOp, x); });
}

template <Op kOp>
Results OfTwo(const Call& call) {
  return {Combine(call, kOp, call[0], call[1])};
}

template <Op kOp>
Results OfTwoSwapped(const Call& call) {
  return {Combine(call, kOp, call[1], call[0])};
}

Value CombineAll(const Call& call, Op op) {
  Value result = call[0];
  for (int n = 1; n < std::ssize(call.inputs); ++n) result = Combine(call, op, result, call[n]);
  return result;
}

template <Op kOp>
Results OfMany(const Call& call) {
  return {CombineAll(call, kOp)};
}

template <Expr (*kElement)(const Expr&)>
Results OfFloat(const Call& call) {
  return Unary(call, call.Floats(0), kElement);
}

Results Mean(const Call& call) {
  const auto count = static_cast<double>(call.inputs.size());
  return Unary(call, CombineAll(call, Op::kAdd), [&](const Expr& sum) { return sum / count; });
}

// Where rounding a quotient toward zero, as ONNX does, differs from rounding it down.
Expr RoundsUp(const Expr& a, const Expr& b) {
  const Expr zero = Zero(a->type);
  return And(NotEqual(a % b, zero), NotEqual(Less(a, zero), Less(b, zero)));
}

Results Divide(const Call& call) {
  return Binary(call, [](const Expr& a, const Expr& b) {
    return IsSigned(a->type) ? a / b + Cast(a->type, RoundsUp(a, b)) : a / b;
  });
}

Expr WithSignOf(const Expr& sign, const Expr& size) {
  return Select(Less(sign, Zero(sign->type)), Apply(Op::kNegate, size), size);
}

Results Modulo(const Call& call) {
  const bool truncates = call.Flag("fmod");
  Require(truncates || !IsFloat(call[0].type), "floats need fmod = 1");
  return Binary(call, [&](const Expr& a, const Expr& b) {
    if (!IsFloat(a->type))
      return truncates && IsSigned(a->type) ? Select(RoundsUp(a, b), a % b - b, a % b) : a % b;
    // In f64 this is exact for narrower floats whose quotient is under 2^29.
    const Expr x = Cast(Type::kF64, Apply(Op::kAbs, a));
    const Expr y = Cast(Type::kF64, Apply(Op::kAbs, b));
    return WithSignOf(a, Select(Less(x, y), x, x - Apply(Op::kFloor, x / y) * y));
  });
}

Expr WholePower(const Expr& x, int exponent) {
  if (exponent <= 1) return exponent == 0 ? Number(x->type, 1) : x;
  const Expr root = WholePower(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

Results Power(const Call& call) {
  constexpr double kMostMultiplied = 8;
  const Value& base = call[0];
  const Value& exponent = call[1];
  return {
      call.build.Map(base.type, BroadcastShape(base.shape, exponent.shape), [&](const Index& i) {
        const Expr x = base.Broadcast(i);
        const Expr y = exponent.Broadcast(i);
        const bool real = IsFloat(base.type);
        if (y->op == Op::kConstant) {
          const double power = ir::ToReal(Convert(y->type, Type::kF64, y->bits));
          const double size = std::abs(power);
          const bool whole = size <= kMostMultiplied && size == std::floor(size);
          if (real ? whole || size == 0.5 : whole && power >= 0) {
            const Expr raised = whole ? WholePower(x, static_cast<int>(size)) : Apply(Op::kSqrt, x);
            return power < 0 ? 1.0 / raised : raised;
          }
        }
        const Type type = real ? x->type : Type::kF64;
        Expr raised = Make(Op::kPow, {Cast(type, x), Cast(type, y)});
        if (real || IsFloat(y->type)) return raised;
        // A device's pow may fall just short of a whole number.
        return Select(Less(y, Zero(y->type)), raised, Apply(Op::kRound, raised));
      })};
}

Results BitShift(const Call& call) {
  Require(call.Says("direction"), "its attribute direction is missing");
  const bool left = call.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return {Combine(call, left ? Op::kShiftLeft : Op::kShiftRight, call[0], call[1])};
}

Results BitwiseNot(const Call& call) {
  return Unary(call, call[0], [](const Expr& x) {
    return Make(Op::kBitXor, {x, Literal(x->type, Convert(Type::kI64, x->type, -1))});
  });
}

Results Sign(const Call& call) {
  return Unary(call, call[0], [](const Expr& x) {
    const Expr zero = Zero(x->type);
    return Select(Less(zero, x), Number(x->type, 1), Select(Less(x, zero), Number(x->type, -1), x));
  });
}

Expr Reciprocal(const Expr& x) { return 1.0 / x; }
Expr Tangent(const Expr& x) { return Apply(Op::kSin, x) / Apply(Op::kCos, x); }

Expr Cosh(const Expr& x) {
  // By way of exp(|x| / 2), which overflows no sooner than the result.
  const Expr root = Apply(Op::kExp, Apply(Op::kAbs, x) * 0.5);
  return 0.5 * root * root + 0.5 / root / root;
}

Expr Sinh(const Expr& x) { return Apply(Op::kTanh, x) * Cosh(x); }

Expr Asinh(const Expr& x) {
  const Expr size = Apply(Op::kAbs, x);
  const Expr inverse = 1.0 / size;
  const Expr rest = size / (inverse + Apply(Op::kSqrt, inverse * inverse + 1.0));
  return WithSignOf(x, LogOnePlus(size + rest));
}

Expr Acosh(const Expr& x) {
  return LogOnePlus(x - 1.0 + Apply(Op::kSqrt, x - 1.0) * Apply(Op::kSqrt, x + 1.0));
}

Expr Atanh(const Expr& x) { return 0.5 * (LogOnePlus(x) - LogOnePlus(Apply(Op::kNegate, x))); }

// The IR has no inverse tangent. A rational guess is within 0.005, and each step cubes the error.
Value InverseTangent(const Call& call, const Value& x) {
  Builder& build = call.build;
  const Type type = Computed(x.type);
  const auto is_steep = [&](const Index& i) {
    return Less(Number(type, 1), Apply(Op::kAbs, x(i)));
  };
  const Value slope = build.Map(
      type, x.shape, [&](const Index& i) { return Select(is_steep(i), 1.0 / x(i), x(i)); });
  Value angle = build.Map(
      type, x.shape, [&](const Index& i) { return slope(i) / (1.0 + 0.28 * slope(i) * slope(i)); });
  for (int step = 0; step < (type == Type::kF64 ? 2 : 1); ++step) {
    angle = build.Map(type, x.shape, [&](const Index& i) {
      const Expr tangent = Tangent(angle(i));
      return angle(i) + (slope(i) - tangent) / (1.0 + slope(i) * tangent);
    });
  }
  return build.Map(x.type, x.shape, [&](const Index& i) {
    const Expr right_angle = WithSignOf(x(i), Number(type, std::numbers::pi / 2));
    return Select(is_steep(i), right_angle - angle(i), angle(i));
  });
}

Results Atan(const Call& call) { return {InverseTangent(call, call.Floats(0))}; }

// Twice the inverse tangent of `half_tangent`.
Results FromHalfAngle(const Call& call, Expr (*half_tangent)(const Expr&)) {
  const Value& x = call.Floats(0);
  const Value half =
      InverseTangent(call, call.build.Map(Computed(x.type), x.shape,
                                          [&](const Index& i) { return half_tangent(x(i)); }));
  return {call.build.Map(x.type, x.shape, [&](const Index& i) { return half(i) * 2.0; })};
}

Results Asin(const Call& call) {
  return FromHalfAngle(
      call, [](const Expr& x) { return x / (1.0 + Apply(Op::kSqrt, (1.0 - x) * (1.0 + x))); });
}

Results Acos(const Call& call) {
  return FromHalfAngle(call, [](const Expr& x) { return Apply(Op::kSqrt, (1.0 - x) / (1.0 + x)); });
}

Results IsNan(const Call& call) {
  const Value& x = call.Floats(0);
  return {
      call.build.Map(Type::kBool, x.shape, [&](const Index& i) { return NotEqual(x(i), x(i)); })};
}

Results IsInfinite(const Call& call) {
  const Value& x = call.Floats(0);
  const Type type = Computed(x.type);
  return {call.build.Map(Type::kBool, x.shape, [&](const Index& i) {
    const Expr no = ir::Boolean(false);
    return Or(call.Flag("detect_negative", true) ? Equal(x(i), Literal(type, Lowest(type))) : no,
              call.Flag("detect_positive", true) ? Equal(x(i), Literal(type, Highest(type))) : no);
  })};
}

Results Where(const Call& call) {
  const Shape shape = BroadcastShape(call[0].shape, BroadcastShape(call[1].shape, call[2].shape));
  return {call.build.Map(call[1].type, shape, [&](const Index& i) {
    return Select(call[0].Broadcast(i), call[1].Broadcast(i), call[2].Broadcast(i));
  })};
}

Results CastTo(const Call& call) {
  return {call.build.Convert(TypeOfCode(call.Integer("to")), call[0])};
}

Results CastLike(const Call& call) { return {call.build.Convert(call[1].type, call[0])}; }

}  // namespace

Results Unary(const Call& call, const Value& x, absl::FunctionRef<Expr(const Expr&)> element) {
  return {call.build.Map(x.type, x.shape, [&](const Index& i) { return element(x(i)); })};
}

Expr LogOnePlus(const Expr& x) {
  // The quotient undoes the rounding of the sum.
  const Expr sum = 1.0 + x;
  const Expr kept = sum - 1.0;
  const Expr log = Apply(Op::kLog, sum);
  return Select(Equal(kept, Zero(x->type)), x, Select(Equal(kept, x), log, log * (x / kept)));
}

Expr Logistic(const Expr& x) { return 1.0 / (1.0 + Apply(Op::kExp, Apply(Op::kNegate, x))); }

Operators ElementwiseOperators() {
  using enum Op;
  static constexpr Operator kRows[] = {
      {"Abs", OfOne<kAbs>},
      {"Acos", Acos},
      {"Acosh", OfFloat<Acosh>},
      {"Add", OfTwo<kAdd>, 2},
      {"And", OfTwo<kAnd>, 2},
      {"Asin", Asin},
      {"Asinh", OfFloat<Asinh>},
      {"Atan", Atan},
      {"Atanh", OfFloat<Atanh>},
      {"BitShift", BitShift, 2, "direction"},
      {"BitwiseAnd", OfTwo<kBitAnd>, 2},
      {"BitwiseNot", BitwiseNot},
      {"BitwiseOr", OfTwo<kBitOr>, 2},
      {"BitwiseXor", OfTwo<kBitXor>, 2},
      {"Cast", CastTo, 1, "round_mode saturate to"},
      {"CastLike", CastLike, 2, "round_mode saturate"},
      {"Ceil", OfOne<kCeil>},
      {"Cos", OfOne<kCos>},
      {"Cosh", OfFloat<Cosh>},
      {"Div", Divide, 2},
      {"Equal", OfTwo<kEqual>, 2},
      {"Erf", OfOne<kErf>},
      {"Exp", OfOne<kExp>},
      {"Floor", OfOne<kFloor>},
      {"Greater", OfTwoSwapped<kLess>, 2},
      {"GreaterOrEqual", OfTwoSwapped<kLessEqual>, 2},
      {"IsInf", IsInfinite, 1, "detect_negative detect_positive"},
      {"IsNaN", IsNan},
      {"Less", OfTwo<kLess>, 2},
      {"LessOrEqual", OfTwo<kLessEqual>, 2},
      {"Log", OfOne<kLog>},
      {"Max", OfMany<kMax>, kAnyCount},
      {"Mean", Mean, kAnyCount},
      {"Min", OfMany<kMin>, kAnyCount},
      {"Mod", Modulo, 2, "fmod", "Floats lose digits as the quotient grows past 2^29"},
      {"Mul", OfTwo<kMul>, 2},
      {"Neg", OfOne<kNegate>},
      {"Not", OfOne<kNot>},
      {"Or", OfTwo<kOr>, 2},
      {"Pow", Power, 2, "", "Integers are exact up to 2^53"},
      {"Reciprocal", OfFloat<Reciprocal>},
      {"Round", OfOne<kRound>},
      {"Sign", Sign},
      {"Sin", OfOne<kSin>},
      {"Sinh", OfFloat<Sinh>},
      {"Sqrt", OfOne<kSqrt>},
      {"Sub", OfTwo<kSub>, 2},
      {"Sum", OfMany<kAdd>, kAnyCount},
      {"Tan", OfFloat<Tangent>},
      {"Tanh", OfOne<kTanh>},
      {"Where", Where, 3},
      {"Xor", OfTwo<kNotEqual>, 2},
  };
  return kRows;
}

}  // namespace hone::onnx
