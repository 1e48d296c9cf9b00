// Checks the tensors that a caller passes.
#pragma once

#include "core/runtime/abi.h"
#include "core/runtime/interface.h"

namespace hone::runtime {

// Compares `given`, the argument that the header calls `argument`, with `expected`, of which the
// last `output_count` are written. Returns a message that lasts until this thread's next call; or
// null, with each tensor's first element in `addresses`.
const char* CheckTensors(const char* argument, const DlTensor* given, int32_t count,
                         const HoneTensorInfo* expected, int32_t expected_count,
                         int32_t output_count, void** addresses);

}  // namespace hone::runtime
