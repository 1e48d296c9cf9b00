// Where an error in the last bits of a value could grow, so that a rewrite must be careful.
#pragma once

#include "core/ir/program.h"

namespace hone::schedule {

inline constexpr char kFeedsLeap[] =
    "feeds a comparison, a rounding, a cast, a root or a logarithm";

// Whether a node of the stage `origin` that `is_inexact` reaches, there or downstream, an operation
// whose result its last bit could change by a leap.
bool ReachesLeap(const ir::Program& program, int origin,
                 absl::FunctionRef<bool(const ir::Expr&)> is_inexact);

// Whether some output stops growing as stage `origin` does, as after `tanh` or `min(x, 6)`. An
// error that is small beside the stage's values may then be large beside that output's.
bool IsSquashed(const ir::Program& program, int origin);

}  // namespace hone::schedule
