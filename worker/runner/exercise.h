// The calls that check and time one library, on any kind of device.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/runner/library.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// In seconds.
struct Limits {
  double call = 0;    // For a call, or a burst of short ones.
  double set_up = 0;  // For each thing that is done between calls.
};

// A library's instance, bound to its arguments.
class Callee {
 public:
  virtual ~Callee() = default;

  // Makes the outputs `poison` in every byte, for the first call or for those after it.
  virtual absl::Status Reset(bool first, uint8_t poison) = 0;
  virtual absl::Status Call() = 0;
  // The seconds that so many calls take.
  virtual absl::StatusOr<double> Time(int64_t calls) = 0;
  // Puts what the plan's eviction names out of every cache.
  virtual absl::Status Evict() = 0;
  // Brings what the calls have written to the outputs' buffers.
  virtual absl::Status Collect() = 0;
};

// Leaves the last call's results in `outputs` for the caller to check. DataLoss unless the first
// call's were the same.
absl::StatusOr<Timing> Exercise(Callee& callee, const std::vector<Argument>& outputs,
                                const Plan& plan);

}  // namespace hone::worker
