// Runs code that may crash or hang in a forked child, so that nothing it does outlasts it but what
// it writes to shared buffers.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// What the child and the runner both see.
struct Report {
  // The child has `seconds` from now to finish, or to call this again.
  void Allow(double seconds);

  Timing timing;
  uintptr_t fault_address = 0;  // Of the access that killed the child, if one did.

  // For Isolate's own use.
  std::atomic<double> limit_seconds;
  std::atomic<double> deadline;
  absl::StatusCode code = absl::StatusCode::kAborted;
  char message[2048] = {};
};

// Returns what `body` does, or why it did not return, in the codes of process/child.h. `body` first
// has `seconds`. `report` must be in a shared buffer.
absl::Status Isolate(Report& report, double seconds, absl::FunctionRef<absl::Status()> body);

}  // namespace hone::worker
