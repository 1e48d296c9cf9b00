// Gives every tensor its buffer, and every buffer its place in memory.
#pragma once

#include <vector>

#include "core/lower/loop_program.h"
#include "core/lower/plan.h"

namespace hone::lower {

struct Homes {
  // For each stage, whether it is computed in `create`.
  std::vector<bool> prepared;
  // For each stage, the buffer of its first component; the others follow. A const input has one
  // for `create` to read, and the instance's own copy if `run` reads it too; else -1.
  std::vector<int> in_prepare;
  std::vector<int> in_run;
};

// Fills in the parameters, buffers and sizes of `loops`.
absl::StatusOr<Homes> Allocate(const schedule::Schedule& schedule, const Plan& plan,
                               LoopProgram& loops);

}  // namespace hone::lower
