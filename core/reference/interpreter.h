// What a program means. Every operation is rounded to its type, except that floating-point sums
// accumulate in f64. Nothing here is shared with the lowering.
//
// Throughout this folder, `inputs` are the program's inputs, const or not, and `outputs` are its
// outputs, each in the order of Program::parameters.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "core/reference/tensor.h"

namespace hone::reference {

// The outputs. OutOfRange, with its message, if a check fails; InvalidArgument if the inputs do
// not fit. ir::CountWork tells how long this will take.
absl::StatusOr<std::vector<Tensor>> Interpret(const ir::Program& program,
                                              absl::Span<const TensorView> inputs);

}  // namespace hone::reference
