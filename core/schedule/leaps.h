// Where a rewrite may not change the last bits of a value.
#pragma once

#include "core/ir/program.h"

namespace hone::schedule {

inline constexpr char kFeedsLeap[] =
    "feeds a comparison, a rounding, a cast, a root or a logarithm";

// Whether a node of the stage `origin` that `is_inexact` reaches, there or downstream, an operation
// whose result its last bit could change by a leap.
bool ReachesLeap(const ir::Program& program, int origin,
                 absl::FunctionRef<bool(const ir::Expr&)> is_inexact);

}  // namespace hone::schedule
