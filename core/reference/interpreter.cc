#include "core/reference/interpreter.h"

#include "core/reference/evaluator.h"
#include "core/status/macros.h"

namespace hone::reference {

absl::StatusOr<std::vector<Tensor>> Interpret(const ir::Program& program,
                                              absl::Span<const TensorView> inputs) {
  HONE_RETURN_IF_ERROR(CheckFit(program, InputIds(program), inputs));
  return Evaluator(program, inputs).Outputs();
}

}  // namespace hone::reference
