// Which of a library's parts to tune next, and for how long.
#pragma once

#include <optional>
#include <vector>

#include "absl/types/span.h"

namespace hone::server {

// What is known of one part. Times are in seconds.
struct Prospect {
  double calls = 1;          // See Weigh.
  double seconds = 0;        // Of one call, at best so far.
  double least_seconds = 0;  // What the device's rates would allow.
  double trial_seconds = 0;  // What it takes to try one more candidate.
  int trials = 0;            // In all its records.
  bool exhausted = false;
};

// How many times one run of the library calls each part.
using CallCounts = std::vector<int>;

// The geometric mean of the times of `runs`, were each the sum of its calls.
double MeanSeconds(absl::Span<const CallCounts> runs, absl::Span<const Prospect> parts);

// Sets each part's `calls` to what that mean gains from each second that the part does. With one
// run, that is its number of calls.
void Weigh(absl::Span<const CallCounts> runs, absl::Span<Prospect> parts);

struct Slice {
  int part;
  double seconds;
};

// Divides `seconds` so that the last second gains as much on each part, and gives the longest
// slice. No slice is too short to repay starting and ending a search, unless that is all there is.
// None if no part has anything to gain.
std::optional<Slice> NextSlice(absl::Span<const Prospect> parts, double seconds);

}  // namespace hone::server
