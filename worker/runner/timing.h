// Decides how many calls to time.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// What some calls took, in seconds.
struct Burst {
  double inside = 0;  // The calls themselves.
  double spent = 0;   // With the work between them.
};

// `run(n)` makes n calls. It is called at least once.
absl::StatusOr<Timing> Time(const Plan& plan,
                            absl::FunctionRef<absl::StatusOr<Burst>(int64_t)> run);

}  // namespace hone::worker
