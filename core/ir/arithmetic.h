// What each operation gives for single values. The language folds constants with this, and the
// interpreter runs on it; the lowering must not use it, since it is checked against it.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/ir/expr.h"

namespace hone::ir {

// A value of any type, held as Node::bits holds a constant.
using Scalar = int64_t;

inline double ToReal(Scalar value) { return std::bit_cast<double>(value); }
inline Scalar FromReal(double value) { return std::bit_cast<Scalar>(value); }

// The stored form of an f16 or bf16, rounded to nearest even, and its value.
uint16_t EncodeHalf(Type type, float value);
float DecodeHalf(Type type, uint16_t bits);

// `value` rounded to a float type; to a 16-bit one by way of f32.
inline double RoundTo(Type type, double value) {
  if (type == Type::kF64) return value;
  const auto single = static_cast<float>(value);
  return type == Type::kF32 ? single : DecodeHalf(type, EncodeHalf(type, single));
}

// The ends of a type's range. A float's are the infinities.
Scalar Lowest(Type type);
Scalar Highest(Type type);

Scalar Convert(Type from, Type to, Scalar value);

// Any of kAdd to kCos, on operands of `type`. An operation with one operand ignores `b`.
Scalar Apply(Op op, Type type, Scalar a, Scalar b);

}  // namespace hone::ir
