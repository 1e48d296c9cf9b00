// Runs a GPU's schedule on the first OpenCL device, with none of a library's runtime.
#pragma once

#include "tests/compiler/execute.h"

namespace hone {

// The schedule must fit `target`, and runs with the plain definitions of CUDA's instructions. Each
// tensor and each part of the scratch memory is a buffer of its own, so that Oclgrind sees any
// access outside it. In about half of all programs, tensors have only their elements' alignment.
absl::StatusOr<std::vector<reference::Tensor>> ExecuteOnOpenCl(
    const schedule::Schedule& schedule, const target::Target& target,
    absl::Span<const reference::Tensor> inputs);

}  // namespace hone
