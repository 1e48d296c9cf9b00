// The interpreter's core: the exact values of elements.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/arithmetic.h"
#include "core/reference/memory.h"

namespace hone::reference {

// A failed check is OutOfRange, and a plain read that is out of range is Internal. The program and
// the inputs, which must fit it, must outlive the evaluator.
class Evaluator {
 public:
  // Fails with ResourceExhausted rather than evaluate many more than `max_work` expression nodes.
  Evaluator(const ir::Program& program, absl::Span<const TensorView> inputs,
            int64_t max_work = std::numeric_limits<int64_t>::max());

  // Every output, a stage at a time.
  absl::StatusOr<std::vector<Tensor>> Outputs();

  // One element of a computed stage, from only the elements that it needs.
  absl::StatusOr<ir::Scalar> Element(int stage, int64_t offset);

  // The expression nodes evaluated so far, roughly.
  int64_t work() const { return work_; }

 private:
  using Values = Memo<ir::Scalar>::Values;
  struct Frame;

  void Fill(int id);
  Values Compute(int id, int64_t offset);
  void Fold(Frame& frame, int variable);
  ir::Scalar Evaluate(const ir::Expr& expr, const Frame& frame);
  ir::Scalar Operate(const ir::Expr& expr, const Frame& frame);
  ir::Scalar Read(const ir::Expr& read, const Frame& frame, const ir::Expr* fill);
  void Spend(int64_t work);

  const ir::Program& program_;
  Memory memory_;
  Memo<ir::Scalar> memo_;
  int64_t max_work_;
  int64_t work_ = 0;
};

}  // namespace hone::reference
