// The threads behind hone_parallel_for.
#pragma once

#include "core/runtime/abi.h"

namespace hone::runtime {

// A pool of `threads`, the caller included, or of as many as the system allows. Null if memory
// runs out.
HonePool* StartPool(int threads);

// Accepts null.
void StopPool(HonePool* pool);

}  // namespace hone::runtime
