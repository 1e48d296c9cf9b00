// From the codes of process/child.h to what the server is told.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "hone/v1/worker.pb.h"

namespace hone::worker {

// Adds the phase and the worker to a time-out.
absl::Status InPhase(const char* phase, const std::string& worker, const absl::Status& status);

// Makes a want of memory the fault of the user's kernel.
absl::Status BlameSize(const absl::Status& status);

// `otherwise` is for all but a time-out and a want of memory.
v1::Measurement Failed(const absl::Status& status, v1::Outcome otherwise);

v1::Failure ToFailure(const absl::Status& status);

}  // namespace hone::worker
