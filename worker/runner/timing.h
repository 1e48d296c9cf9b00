// Decides how many calls to time.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// `run(n)` makes n calls and returns the seconds that they took. It is called at least once.
absl::StatusOr<Timing> Time(const Plan& plan,
                            absl::FunctionRef<absl::StatusOr<double>(int64_t)> run);

}  // namespace hone::worker
