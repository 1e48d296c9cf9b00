// Finds the sums that `online_softmax` applies to.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace hone::schedule {

// A sum over j of exp(x[j] - top) times other factors, where top is the greatest x[j].
struct SoftmaxSum {
  int top;               // The stage of the maximum.
  std::vector<int> row;  // For each of its axes, the sum's; -1 if it has one element.
  ir::Expr term;         // With a kPartial for the exponential, and no division by the total.
  bool normalized;       // Whether each term was divided by the total of the exponentials.
  bool is_total;         // Whether it is that total.
};

// The error says what `stage` lacks.
absl::StatusOr<SoftmaxSum> FindSoftmaxSum(const ir::Program& program, int stage);

}  // namespace hone::schedule
