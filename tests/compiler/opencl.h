// Runs a GPU's code on the first OpenCL device.
#pragma once

#include "tests/compiler/execute.h"

namespace hone {

// This uses none of a library's runtime.
// The schedule must fit `target`, and runs with the plain definitions of CUDA's instructions. Each
// tensor and each part of the scratch memory is a buffer of its own, so that Oclgrind sees any
// access outside it. In about half of all programs, tensors have only their elements' alignment.
absl::StatusOr<Callable> CallableOnOpenCl(const schedule::Schedule& schedule,
                                          const target::Target& target);

// As CallLibrary, for OpenCL's library and in this process.
absl::StatusOr<std::vector<reference::Tensor>> CallOpenClLibrary(
    std::string_view code, const ir::Program& program, absl::Span<const reference::Tensor> inputs);

}  // namespace hone
