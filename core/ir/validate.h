// Whether a program that came from outside is one that a front end could have made.
#pragma once

#include "absl/status/status.h"
#include "core/ir/program.h"

namespace hone::ir {

// InvalidArgument, naming the stage by its id, unless the ids, arities, types and sizes are as
// program.h and expr.h promise, and each stage follows those that it reads. It does not prove that
// reads are in range. Linear in the nodes that the program's expressions have, were none shared.
absl::Status Validate(const Program& program);

}  // namespace hone::ir
