// Index arithmetic in normal form: a constant plus multiples of terms that are not sums.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "core/ir/expr.h"

namespace hone::ir {

// The language's integer division and remainder.
int64_t FloorDiv(int64_t a, int64_t b);
int64_t FloorMod(int64_t a, int64_t b);
inline int64_t CeilDiv(int64_t a, int64_t b) { return FloorDiv(a - 1, b) + 1; }
inline int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// The product of two counts, or the largest i64.
int64_t SaturatingProduct(int64_t a, int64_t b);

// Coefficients wrap as i64 arithmetic does, so the form always equals its expression. A product
// with a size (IsSize) is multiplied out, into atoms whose Factors are in one order.
struct Linear {
  struct Term {
    Expr atom;
    int64_t coefficient;  // Never zero.
    bool operator==(const Term&) const = default;
  };

  Linear() = default;
  explicit Linear(const Expr& index);

  void Add(const Expr& index, int64_t scale);
  void Add(const Linear& other, int64_t scale);
  int64_t CoefficientOf(const Expr& atom) const;
  // The greatest common divisor of the coefficients; 0 with no terms.
  int64_t Divisor() const;
  // Equal forms give equal expressions, with the constant added last.
  Expr ToExpr() const;

  absl::InlinedVector<Term, 6> terms;  // Those of outer loops first.
  int64_t constant = 0;
};

// What an atom is the product of; itself, if it is none.
std::vector<Expr> Factors(const Expr& atom);

// How far `index` moves with each step of `variable`, if that is a constant.
std::optional<int64_t> Stride(const Expr& index, int variable);
// The same, if it is a size.
std::optional<Expr> OpenStride(const Expr& index, int variable);

}  // namespace hone::ir
