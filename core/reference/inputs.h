// Inputs to check and time a program with.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/ir/program.h"
#include "core/reference/tensor.h"

namespace hone::reference {

// Every input of `program`: those in `supplied`, by name, as they are, and the others drawn from
// `seed`. Drawn values tell positions apart and are well-conditioned. As far as simple rules can
// tell, they are valid as indices and lengths and give results that are not NaN.
std::vector<Tensor> MakeInputs(const ir::Program& program, uint64_t seed,
                               std::map<std::string, Tensor> supplied = {});

}  // namespace hone::reference
