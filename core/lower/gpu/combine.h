// Finishes a reduction whose terms a block's threads have shared.
#pragma once

#include "core/lower/flatten.h"

namespace hone::lower {

// Folds `others`, one value for each component, into a slot of the accumulators.
using FoldInto =
    absl::FunctionRef<Block(const ir::Expr& slot, const std::vector<ir::Expr>& others)>;

// Afterwards each of those threads has the same bits in the accumulators, which start at buffer
// `sums`. There is nothing to do unless one of the reduction's loops is bound.
Block CombineThreads(const Context& context, int stage, int sums, FoldInto fold);

}  // namespace hone::lower
