// Turns a scheduled program into loops.
#pragma once

#include "absl/status/statusor.h"
#include "core/lower/loop_program.h"
#include "core/schedule/schedule.h"
#include "core/target/target.h"

namespace hone::lower {

// InvalidArgument, naming the stage or loop, if the steps cannot be carried out together.
absl::StatusOr<LoopProgram> Lower(const schedule::Schedule& schedule, const target::Target& target);

}  // namespace hone::lower
