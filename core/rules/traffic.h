// The part of the estimate that is time spent moving data.
#pragma once

#include "core/rules/tiling.h"

namespace hone::rules {

// Addresses this far apart share a set of the first cache.
inline constexpr int64_t kWayBytes = 4096;

// Cycles for each byte that one parallel loop writes for the next, whose threads may be others.
inline constexpr double kHandOver = 0.2;

// For a tensor, the bytes that one core touches between writing it, or the last call, and reading
// it. That says which level of memory it comes from.
using Distance = absl::FunctionRef<double(int tensor)>;

// Where a call finds its data.
struct Memory {
  double bytes;  // All that one call touches.
  bool cold_constants;
  bool one_layout;  // As in Options.
};

// The distance of what no cache holds.
inline constexpr double kUncached = 1e18;
// The share of the time to fetch weights from memory that arithmetic does not hide.
inline constexpr double kUnhidden = 0.5;

// The last cache is shared with whatever else the machine runs, so only so much stays there.
int64_t BytesKeptInLastCache(const target::Target& target);

// For each byte that comes from wherever a core keeps `bytes`.
double CyclesPerByte(double bytes, const target::Target& target);

struct Traffic {
  double cycles = 0;       // Of all tasks together.
  double copy_cycles = 0;  // Likewise. No arithmetic runs meanwhile.
  int whole_copies = 0;
  double whole_copy_cycles = 0;
  double start_cycles = 0;  // For which each thread waits, once.
};

Traffic EstimateTraffic(const Group& group, const Geometry& geometry, const target::Target& target,
                        Distance distance);

}  // namespace hone::rules
