// What is known about indices at one place in a program, and what follows from it.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "core/ir/expr.h"
#include "core/ir/linear.h"

namespace hone::ir {

// Both ends included. The default is all of i64.
struct Interval {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  // Whether the values are small enough to add and subtract with no overflow.
  bool modest() const { return min > -(int64_t{1} << 60) && max < int64_t{1} << 60; }
  bool within(int64_t low, int64_t high) const { return min >= low && max <= high; }
  auto operator<=>(const Interval&) const = default;
};

// Every answer is sound, overflow included, and none is complete. Copy one to enter a scope.
class Facts {
 public:
  // From here on, `variable` is in [0, extent), whatever was known of it before.
  void Bind(int variable, const Expr& extent);

  // From here on, `variable` is `value`.
  void Fix(int variable, int64_t value);

  // From here on, `condition` holds. Only comparisons of i64s and their conjunctions (or negated
  // disjunctions) teach anything.
  void Assume(const Expr& condition);

  // The values that an integer or bool expression may take. A u64 is seen as the i64 of its bits.
  Interval Bounds(const Expr& expr) const;
  Interval Bounds(const Linear& sum) const;

  // An expression with the same value: index arithmetic in normal form, with the divisions,
  // comparisons and choices that the facts decide folded away. Float arithmetic is left as it is.
  Expr Simplify(const Expr& expr) const;

  bool Proves(const Expr& condition) const { return IsTrue(Simplify(condition)); }

 private:
  struct Reach;

  void AssumeNonNegative(Linear sum);
  Interval Bounds(const Expr& expr, Reach reach) const;
  Interval Bounds(const Linear& sum, Reach reach) const;
  Interval UndividedBounds(const Linear& sum, Reach reach) const;
  Interval ShiftedBounds(const Linear& sum, Reach reach) const;
  Interval BoundsBySides(const Linear& sum, Reach reach) const;
  Interval AtomBounds(const Expr& atom, Reach reach) const;
  Interval TermwiseBounds(const Linear& sum) const;
  Interval TermwiseBounds(const Linear& sum, Reach reach) const;
  int64_t LowerBound(const Linear& sum, int effort, Reach reach) const;

  // Open dimension n goes by the id ~n.
  Interval& Entry(int variable);

  using Range = std::pair<int, Interval>;
  std::vector<Range> variables_;  // In order of id.
  std::vector<Linear> non_negative_;
};

}  // namespace hone::ir
