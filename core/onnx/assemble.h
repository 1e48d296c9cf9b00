// The last step of an import: from all the stages that were defined to the model that they make.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ir/model.h"

namespace hone::onnx {

// Fits `stage` for another program: its producers get their `new_id`, and the messages of its
// checks are appended to `new_checks`.
void Renumber(ir::Stage& stage, absl::FunctionRef<int(int)> new_id,
              const std::vector<std::string>& checks, std::vector<std::string>& new_checks);

// Drops what `outputs` do not need, inputs aside; lists the parameters; and makes names unique.
// Inputs, then outputs, have the first claim to a name.
ir::Model Assemble(ir::Model draft, const std::vector<int>& outputs);

}  // namespace hone::onnx
