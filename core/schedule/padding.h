// What the `pad` step would make of a stage's padded reads of one tensor.
#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/ir/program.h"

namespace hone::schedule {

struct Padding {
  // The kPad nodes that it replaces: those with the first constant fill, at indices that do not
  // depend on data.
  absl::flat_hash_set<ir::Expr> pads;
  ir::Expr fill;
  std::vector<ir::Interval> box;  // The indices that the copy covers.
};

Padding FindPadding(const ir::Stage& stage, int tensor);

}  // namespace hone::schedule
