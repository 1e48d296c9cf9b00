// Runs the batches of one job side by side.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/waiters.h"

namespace hone::server {

// Repeats `step` on as many threads as `width` says, which it asks often. A thread ends when its
// step gives false, and none is started after that. The first failure ends them all, through the
// Wanted that they are given, and is the result.
absl::Status RunLanes(const Wanted& wanted, absl::FunctionRef<int()> width,
                      absl::FunctionRef<absl::StatusOr<bool>(const Wanted&)> step);

}  // namespace hone::server
