// Interval arithmetic over the values that right code may compute.
#pragma once

#include <cstdint>
#include <limits>

#include "core/ir/arithmetic.h"

namespace hone::reference {

// Holds every value of every type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

inline constexpr Number kInfinity = std::numeric_limits<Number>::infinity();

Number ToNumber(ir::Type type, ir::Scalar value);

// The numbers from `low` to `high`, with -0 before +0, and perhaps NaN. The default holds nothing.
struct Range {
  static Range Of(ir::Type type, ir::Scalar value);
  static Range All(ir::Type type);

  void Include(Number value);
  void Include(const Range& other);
  bool has_numbers() const { return low <= high; }
  bool contains(Number value) const { return low <= value && value <= high; }

  Number low = kInfinity;
  Number high = -kInfinity;
  bool nan = false;
};

// These hold every result for operands within the ranges. Only the functions that generated code
// approximates (exp, log, erf, tanh, sin, cos, pow) turn single values into more than one.
Range Convert(ir::Type from, ir::Type to, const Range& value);
Range Apply(ir::Op op, ir::Type type, const Range& a, const Range& b);
// With one value as both operands, or as the only one.
Range Apply(ir::Op op, ir::Type type, const Range& a);

// What adding floats of `type` may give: in any order that is blocked, with or without fused
// multiplications.
class SumRange {
 public:
  explicit SumRange(ir::Type type) : type_(type) {}
  void Add(const Range& term);
  Range Result() const;

 private:
  ir::Type type_;
  int64_t count_ = 0;
  Number low_ = 0;  // Infinite if a term's is.
  Number high_ = 0;
  Number magnitude_ = 0;  // The sum of the finite terms' sizes.
  Number peak_ = 0;       // The largest size of a finite partial sum.
  bool may_be_nan_ = false;
  bool is_nan_ = false;
  Range infinities_;
};

// What multiplying floats of `type` in any order may give.
class ProductRange {
 public:
  explicit ProductRange(ir::Type type) : type_(type) {}
  void Add(const Range& factor);
  Range Result() const;

 private:
  ir::Type type_;
  int64_t count_ = 0;
  Range product_{1, 1};
  Number growth_ = 1;  // No partial product is larger,
  Number decay_ = 1;   // or smaller.
  bool infinite_ = false;
};

}  // namespace hone::reference
