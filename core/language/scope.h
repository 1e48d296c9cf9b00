// The indices and the guards around one place in a stage, and what they prove about an index.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ir/facts.h"
#include "core/language/syntax.h"

namespace hone::language {

// The prover is given no larger expression, so that compiling takes time in proportion to size.
inline constexpr int kMaxProofSize = 512;

bool DependsOnData(const ir::Expr& expr);

class Scope {
 public:
  struct Entry {
    const Syntax* binding;  // Null for a guard.
    ir::Expr expr;          // The index's extent, or the guard.
    ir::Expr box;           // A size: the extent's Ceiling, and at least 1.
  };

  void Bind(const Syntax* binding, const ir::Expr& extent);
  void Assume(const ir::Expr& guard);

  const std::vector<Entry>& entries() const { return entries_; }  // Outermost first.
  const ir::Facts& facts() const { return facts_; }

  ir::Expr Simplify(const ir::Expr& expr) const;
  ir::Interval Bounds(const ir::Expr& index) const;

  // Whether `index` is proved to be in [0, extent), for a size `extent`.
  bool IsInside(const ir::Expr& index, const ir::Expr& extent) const;

  // A size (ir::IsSize) that `index` never exceeds.
  ir::Expr Ceiling(const ir::Expr& index) const;

  // ir::MapArgs, but each operand comes with the scope that it is evaluated in, and one that
  // is never evaluated is dropped.
  ir::Expr MapArgs(const ir::Expr& expr,
                   absl::FunctionRef<ir::Expr(const ir::Expr&, const Scope&)> change) const;

 private:
  ir::Expr AtomCeiling(const ir::Expr& atom) const;

  std::vector<Entry> entries_;
  ir::Facts facts_;
};

}  // namespace hone::language
