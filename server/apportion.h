// Which of a model's kernels to tune next, and for how long.
#pragma once

#include <optional>

#include "absl/types/span.h"

namespace hone::server {

// What is known of one kernel. Times are in seconds.
struct Prospect {
  int calls = 1;
  double seconds = 0;        // Of one call, at best so far.
  double least_seconds = 0;  // What the device's rates would allow.
  double trial_seconds = 0;  // What it takes to try one more candidate.
  int trials = 0;            // In all its records.
  bool exhausted = false;
};

struct Slice {
  int kernel;
  double seconds;
};

// Divides `seconds` so that the last second gains as much on each kernel, and gives the longest
// part. A kernel gets no part that is too short to repay starting and ending a
// search, unless that is all there is. None if no kernel has anything to gain.
std::optional<Slice> NextSlice(absl::Span<const Prospect> kernels, double seconds);

}  // namespace hone::server
