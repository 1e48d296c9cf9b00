// Loops are planned for the largest sizes. These say how much of one a smaller size leaves idle,
// where the guard that shows it is not linear in the loop, as after a `fuse`.
#pragma once

#include <optional>

#include "absl/types/span.h"
#include "core/lower/plan.h"

namespace hone::lower {

// At least `slack`, and free of the `inner` loops; none unless it only falls as they run.
std::optional<ir::Expr> SlackOnEntry(const ir::Expr& slack, absl::Span<const PlannedLoop> inner);

// A count of iterations of the loop `variable` after which such a slack stays negative.
std::optional<ir::Expr> BusyIterations(const ir::Expr& slack, int variable);

}  // namespace hone::lower
