// How far right code may stray from the reference.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/reference/memory.h"
#include "core/reference/range.h"

namespace hone::reference {

// Evaluates elements over ranges instead of values. Reordered sums and approximated functions open
// a range; a comparison, a rounding or a cast that a range straddles goes both ways. The program
// and the inputs, which must fit it, must outlive this.
class Latitude {
 public:
  Latitude(const ir::Program& program, absl::Span<const TensorView> inputs);

  // The values that one element of a computed stage may take. Asking again costs nothing.
  Range Element(int stage, int64_t offset) { return memo_.Demand(stage, offset, 0); }

 private:
  using Ranges = Memo<Range>::Values;
  struct Frame;

  Ranges Compute(int id, int64_t offset);
  bool ForEachTerm(Frame& frame, int variable, bool certain, absl::FunctionRef<void(bool)> visit);
  template <typename Accumulator>
  bool Accumulate(Frame& frame);
  bool Fold(Frame& frame);
  Range Evaluate(const ir::Expr& expr, const Frame& frame);
  Range Read(const ir::Expr& read, const Frame& frame, const ir::Expr* fill);

  const ir::Program& program_;
  Memory memory_;
  Memo<Range> memo_;
};

}  // namespace hone::reference
