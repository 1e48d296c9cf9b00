// What the rewrites have in common.
#pragma once

#include "absl/status/status.h"
#include "core/ir/program.h"

namespace hone::schedule {

// These refuse a stage with too many elements, and one with too large an expression.
absl::Status CheckSize(const ir::Stage& stage);
absl::Status CheckComplexity(const ir::Stage& stage);

}  // namespace hone::schedule
