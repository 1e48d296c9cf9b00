#include "core/ir/arithmetic.h"

#include <algorithm>
#include <limits>

#include "core/ir/linear.h"

namespace hone::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename T>
bool Compare(Op op, T a, T b) {
  if (op == Op::kEqual) return a == b;
  if (op == Op::kNotEqual) return a != b;
  return op == Op::kLess ? a < b : a <= b;
}

double ApplyReal(Op op, double a, double b) {
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return a / b;
    case Op::kMin:
      return a < b || std::isnan(a) || (a == b && std::signbit(a)) ? a : b;
    case Op::kMax:
      return a > b || std::isnan(a) || (a == b && !std::signbit(a)) ? a : b;
    case Op::kPow:
      return std::pow(a, b);
    case Op::kNegate:
      return -a;
    case Op::kAbs:
      return std::fabs(a);
    case Op::kExp:
      return std::exp(a);
    case Op::kLog:
      return std::log(a);
    case Op::kSqrt:
      return std::sqrt(a);
    case Op::kErf:
      return std::erf(a);
    case Op::kTanh:
      return std::tanh(a);
    case Op::kFloor:
      return std::floor(a);
    case Op::kCeil:
      return std::ceil(a);
    case Op::kRound:
      return std::nearbyint(a);
    case Op::kSin:
      return std::sin(a);
    default:
      return std::cos(a);
  }
}

// The result is yet to be wrapped.
uint64_t ApplyInteger(Op op, Type type, uint64_t a, uint64_t b) {
  const bool is_signed = IsSigned(type);
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return is_signed || b == 0 ? FloorDiv(signed_a, signed_b) : a / b;
    case Op::kMod:
      return is_signed || b == 0 ? FloorMod(signed_a, signed_b) : a % b;
    case Op::kMin:
      return is_signed ? std::min(signed_a, signed_b) : std::min(a, b);
    case Op::kMax:
      return is_signed ? std::max(signed_a, signed_b) : std::max(a, b);
    case Op::kBitAnd:
    case Op::kAnd:
      return a & b;
    case Op::kBitOr:
    case Op::kOr:
      return a | b;
    case Op::kBitXor:
      return a ^ b;
    case Op::kShiftLeft:
      return b < Bits(type) ? a << b : 0;
    case Op::kShiftRight:
      if (is_signed) return signed_a >> std::min<uint64_t>(b, 63);
      return b < Bits(type) ? a >> b : 0;
    case Op::kNot:
      return a == 0;
    case Op::kNegate:
      return -a;
    default:
      return is_signed && signed_a < 0 ? -a : a;
  }
}

Scalar Truncate(Type type, double value) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Lowest(type))) return Lowest(type);
  if (value >= static_cast<double>(static_cast<uint64_t>(Highest(type)))) return Highest(type);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

// Straight to `type`, since rounding to f64 first could move a tie.
template <typename T>
double IntegerToReal(Type type, T value) {
  return type == Type::kF64 ? static_cast<double>(value) : RoundTo(type, static_cast<float>(value));
}

}  // namespace

uint16_t EncodeHalf(Type type, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  if (std::isnan(value)) return sign | (type == Type::kF16 ? 0x7e00 : 0x7fc0);
  if (type == Type::kBF16) return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  const float size = std::fabs(value);
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(size * 0x1p24F));
  const uint32_t rebiased = (bits & 0x7fffffff) - ((127 - 15) << 23);
  return sign | (rebiased + 0xfff + ((rebiased >> 13) & 1)) >> 13;
}

float DecodeHalf(Type type, uint16_t bits) {
  const uint32_t wide = bits;
  if (type == Type::kBF16) return std::bit_cast<float>(wide << 16);
  const uint32_t moved = (wide & 0x8000) << 16 | (wide & 0x7fff) << 13;
  if ((wide & 0x7c00) == 0x7c00) return std::bit_cast<float>(moved | 0x7f800000);
  return std::bit_cast<float>(moved) * 0x1p112F;
}

Scalar Lowest(Type type) {
  if (IsFloat(type)) return FromReal(-kInfinity);
  return IsSigned(type) ? -Highest(type) - 1 : 0;
}

Scalar Highest(Type type) {
  if (IsFloat(type)) return FromReal(kInfinity);
  if (type == Type::kBool) return 1;
  return static_cast<Scalar>(~uint64_t{0} >> (64 - Bits(type) + IsSigned(type)));
}

Scalar Convert(Type from, Type to, Scalar value) {
  if (to == Type::kBool) return IsFloat(from) ? ToReal(value) != 0 : value != 0;
  if (!IsFloat(to)) return IsFloat(from) ? Truncate(to, ToReal(value)) : Wrap(to, value);
  if (IsFloat(from)) return FromReal(RoundTo(to, ToReal(value)));
  return FromReal(from == Type::kU64 ? IntegerToReal(to, static_cast<uint64_t>(value))
                                     : IntegerToReal(to, value));
}

Scalar Apply(Op op, Type type, Scalar a, Scalar b) {
  if (op >= Op::kEqual && op <= Op::kLessEqual) {
    if (IsFloat(type)) return Compare(op, ToReal(a), ToReal(b));
    return type == Type::kU64 ? Compare<uint64_t>(op, a, b) : Compare(op, a, b);
  }
  // A double has more than twice an f32's digits, so rounding + - * / and sqrt twice is exact.
  if (IsFloat(type)) return FromReal(RoundTo(type, ApplyReal(op, ToReal(a), ToReal(b))));
  return Wrap(type, static_cast<int64_t>(ApplyInteger(op, type, a, b)));
}

}  // namespace hone::ir
