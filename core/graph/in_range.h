// Proves that a kernel is sound at every point of its box.
#pragma once

#include "core/ir/program.h"

namespace hone::graph {

// Whether every own extent is proved positive, and every read that is not padded in range.
bool StaysInRange(const ir::Program& program);

}  // namespace hone::graph
