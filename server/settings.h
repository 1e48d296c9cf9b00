// What kind of server this is, and its limits.
#pragma once

#include <cstdint>
#include <limits>

#include "clock/clock.h"

namespace hone::server {

// The defaults are a local server's.
struct Settings {
  bool farm = false;
  double lease_seconds = 15;     // A worker that is silent for this long is lost.
  double patience_seconds = 15;  // How long work waits for a device that has no worker.
  double most_budget_seconds = kNever;
  int64_t most_tensor_bytes = std::numeric_limits<int64_t>::max();  // That one call carries.
  int64_t most_model_bytes = std::numeric_limits<int32_t>::max();   // With its files.
  int most_jobs = std::numeric_limits<int>::max();                  // Of one user, at once.
};

}  // namespace hone::server
