#include "core/reference/range.h"

#include <algorithm>
#include <cfloat>

#include "absl/container/inlined_vector.h"

namespace hone::reference {
namespace {

using ir::Op;
using ir::Scalar;
using ir::Type;

// The relative error allowed to an approximated function, in epsilons: twice what is promised.
constexpr Number kFunctionError = 8;

// An integer range with no more values than this is tried at every one.
constexpr Number kFewValues = 16;

struct FloatLimits {
  Number epsilon;
  Number smallest;  // Normal.
  Number largest;
};

FloatLimits LimitsOf(Type type) {
  if (type == Type::kF64) return {DBL_EPSILON, DBL_MIN, DBL_MAX};
  return {FLT_EPSILON, FLT_MIN, FLT_MAX};
}

bool Before(Number a, Number b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }

Scalar ToScalar(Type type, Number value) {
  if (IsFloat(type)) return ir::FromReal(static_cast<double>(value));
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

bool IsFew(Type type, const Range& range) {
  return !IsFloat(type) && range.high - range.low < kFewValues;
}

// The values at which an operation that is monotonic on each side of zero takes its extremes.
absl::InlinedVector<Number, 5> TurningPoints(Type type, const Range& range) {
  absl::InlinedVector<Number, 5> points;
  if (range.nan) points.push_back(std::numeric_limits<Number>::quiet_NaN());
  if (!range.has_numbers()) return points;
  points.push_back(range.low);
  if (!Before(range.low, range.high)) return points;
  points.push_back(range.high);
  if (IsFew(type, range)) {
    for (int step = 1; range.low + step < range.high; ++step) points.push_back(range.low + step);
    return points;
  }
  for (const Number zero : {-0.0L, 0.0L}) {
    if (Before(range.low, zero) && Before(zero, range.high)) points.push_back(zero);
  }
  return points;
}

Range Widen(Type type, Range range, Number relative, Number absolute) {
  const auto move = [&](Number end, Number direction) -> Number {
    if (std::isinf(end)) return end;
    return RoundTo(type,
                   static_cast<double>(end + direction * (std::fabs(end) * relative + absolute)));
  };
  return {move(range.low, -1), move(range.high, 1), range.nan};
}

// Whether an integer operation gave `result` without wrapping, on a stretch where it is monotonic.
bool IsMonotonic(Op op, Number a, Number b, Number result, const Range& b_range) {
  switch (op) {
    case Op::kAdd:
      return result == a + b;
    case Op::kSub:
      return result == a - b;
    case Op::kMul:
      return result == a * b;
    case Op::kNegate:
      return result == -a;
    case Op::kAbs:
      return result == std::fabs(a);
    case Op::kDiv:
    case Op::kShiftRight:
      return b_range.low > 0;
    default:
      return op == Op::kMin || op == Op::kMax || op >= Op::kEqual;
  }
}

Range Combine(Op op, Type type, const Range& a, const Range& b, bool same) {
  const Type result_type = op >= Op::kEqual && op <= Op::kLessEqual ? Type::kBool : type;
  const bool exhaustive = IsFew(type, a) && IsFew(type, b);
  Range result;
  const auto b_points = TurningPoints(type, b);
  for (const Number& x : TurningPoints(type, a)) {
    for (const Number y : same ? absl::MakeConstSpan(&x, 1) : absl::MakeConstSpan(b_points)) {
      const Number value =
          ToNumber(result_type, ir::Apply(op, type, ToScalar(type, x), ToScalar(type, y)));
      if (!IsFloat(type) && !exhaustive && !IsMonotonic(op, x, y, value, b))
        return Range::All(type);
      result.Include(value);
    }
  }
  if ((op == Op::kEqual || op == Op::kNotEqual) && a.has_numbers() && b.has_numbers() &&
      a.low <= b.high && b.low <= a.high)
    result.Include(op == Op::kEqual ? 1 : 0);
  if (!IsFloat(result_type) || !result.has_numbers()) return result;

  const FloatLimits limits = LimitsOf(type);
  const Number error = kFunctionError * limits.epsilon;
  switch (op) {
    case Op::kMin:
    case Op::kMax:  // Either zero may win a tie.
      if (a.contains(0) && b.contains(0)) result.Include(Range{-0.0L, 0.0L});
      return result;
    case Op::kSin:
    case Op::kCos:
      result = Widen(type, result, error, a.high - a.low + limits.epsilon);
      return {std::max(result.low, -1 - error), std::min(result.high, 1 + error), result.nan};
    case Op::kExp:
      result = Widen(type, result, error, limits.smallest);
      result.low = std::max<Number>(result.low, 0);
      return result;
    case Op::kPow:
      if (a.low < 0 && b.low < b.high) return Range::All(type);
      [[fallthrough]];
    case Op::kLog:
    case Op::kErf:
    case Op::kTanh:
      return Widen(type, result, error, limits.smallest);
    default:
      return result;
  }
}

Number FiniteSize(const Range& range) {
  const auto size = [](Number end) { return std::isinf(end) ? 0 : std::fabs(end); };
  return std::max(size(range.low), size(range.high));
}

}  // namespace

Number ToNumber(Type type, Scalar value) {
  if (IsFloat(type)) return ir::ToReal(value);
  return type == Type::kU64 ? static_cast<Number>(static_cast<uint64_t>(value))
                            : static_cast<Number>(value);
}

Range Range::Of(Type type, Scalar value) {
  const Number number = ToNumber(type, value);
  return std::isnan(number) ? Range{.nan = true} : Range{number, number};
}

Range Range::All(Type type) {
  return {ToNumber(type, Lowest(type)), ToNumber(type, Highest(type)), IsFloat(type)};
}

void Range::Include(Number value) {
  nan |= std::isnan(value);
  if (Before(value, low)) low = value;
  if (Before(high, value)) high = value;
}

void Range::Include(const Range& other) {
  nan |= other.nan;
  if (!other.has_numbers()) return;
  Include(other.low);
  Include(other.high);
}

Range Convert(Type from, Type to, const Range& value) {
  const bool may_wrap = IsInteger(from) && IsInteger(to) && !IsFew(from, value);
  Range result;
  for (const Number point : TurningPoints(from, value)) {
    const Number converted = ToNumber(to, ir::Convert(from, to, ToScalar(from, point)));
    if (may_wrap && converted != point) return Range::All(to);
    result.Include(converted);
  }
  return result;
}

Range Apply(Op op, Type type, const Range& a, const Range& b) {
  return Combine(op, type, a, b, /*same=*/false);
}

Range Apply(Op op, Type type, const Range& a) { return Combine(op, type, a, a, /*same=*/true); }

void SumRange::Add(const Range& term) {
  ++count_;
  may_be_nan_ |= term.nan;
  is_nan_ |= !term.has_numbers();
  if (!term.has_numbers()) return;
  if (std::isinf(term.low)) infinities_.Include(term.low);
  if (std::isinf(term.high)) infinities_.Include(term.high);
  low_ += term.low;
  high_ += term.high;
  magnitude_ += FiniteSize(term);
  if (std::isfinite(low_)) peak_ = std::max(peak_, std::fabs(low_));
}

Range SumRange::Result() const {
  if (is_nan_) return {.nan = true};
  const FloatLimits limits = LimitsOf(type_);
  const bool both_infinities = infinities_.low < infinities_.high;
  if (both_infinities && std::isnan(low_) && std::isnan(high_)) return {.nan = true};
  if (both_infinities || magnitude_ > limits.largest) return Range::All(type_);

  // Each addition errs by half an epsilon of its result. Blocking keeps the chain of additions
  // behind any term short; the partial sums of one block are about as large as those seen here,
  // or, where the terms' signs follow a pattern, nearer the sum of the terms' sizes.
  const auto count = static_cast<Number>(count_);
  const Number error =
      limits.epsilon / 2 *
      (std::min<Number>(count + 1, 32) * magnitude_ + std::min<Number>(count, 512) * peak_);
  const Number underflow = magnitude_ > 0 ? count * limits.smallest * limits.epsilon : 0;
  return Widen(type_, {low_ == 0 ? -0.0L : low_, high_, may_be_nan_}, 0, error + underflow);
}

void ProductRange::Add(const Range& factor) {
  ++count_;
  product_ = Apply(Op::kMul, type_, product_, factor);
  infinite_ |= factor.contains(kInfinity) || factor.contains(-kInfinity);
  growth_ *= std::max<Number>(FiniteSize(factor), 1);
  const Number least =
      factor.contains(0) ? 0 : std::min(std::fabs(factor.low), std::fabs(factor.high));
  decay_ *= std::min<Number>(least, 1);
}

Range ProductRange::Result() const {
  const FloatLimits limits = LimitsOf(type_);
  if (growth_ > limits.largest / 2) return Range::All(type_);
  const bool may_underflow = decay_ < limits.smallest * 2;
  if (may_underflow && infinite_) return Range::All(type_);
  return Widen(type_, product_, static_cast<Number>(count_) * limits.epsilon,
               may_underflow ? growth_ * limits.smallest : 0);
}

}  // namespace hone::reference
