// Builds the statements of every stage from its plan.
#pragma once

#include "core/lower/allocate.h"

namespace hone::lower {

// Fills in `loops.prepare` and `loops.run`. Vector and unrolled loops are still loops.
void BuildNests(const schedule::Schedule& schedule, Plan& plan, const Homes& homes,
                LoopProgram& loops);

}  // namespace hone::lower
