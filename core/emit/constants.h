// One copy of the constants for all the versions of a kernel.
#pragma once

#include <vector>

#include "core/emit/model.h"

namespace hone::emit {

// The versions' programs, with their constants laid out in one block. Constants that hold the same
// values have one place, and only the first version that has them prepares them, so each `prepare`
// must run, in this order.
std::vector<lower::LoopProgram> ShareConstants(const Versions& versions);

}  // namespace hone::emit
