// A reduction seen as a batch of matrix products, as the `matrix` step rewrites it.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace hone::schedule {

// (axis / divisor) % extent: one of a stage's own axes, or one of two parts of it. An open axis
// is one part, with room for its largest size.
struct AxisPart {
  int axis;
  int64_t divisor;
  int64_t extent;
};

// What the term reads for a row or for a column, whatever the other is.
struct MatrixOperand {
  ir::Expr value;  // Variable n is the n-th part: the batch's, the rows', the columns'. Then come
                   // the reduction's axes.
  bool of_columns;
};

struct MatrixForm {
  // Each runs over its parts in row-major order. The columns have the later axes.
  std::vector<AxisPart> batch;
  std::vector<AxisPart> rows;
  std::vector<AxisPart> columns;
  std::vector<int64_t> terms;  // The largest extents of the reduction.

  std::vector<MatrixOperand> operands;
  std::vector<ir::Expr> values;  // The stage's, where a kPartial's `id` stands for an operand.
  bool pads_terms;               // Whether terms whose operands are zero change nothing.
};

int64_t ExtentOf(const std::vector<AxisPart>& parts);

// The error says why `stage` has no such form.
absl::StatusOr<MatrixForm> FindMatrixForm(const ir::Stage& stage);

}  // namespace hone::schedule
