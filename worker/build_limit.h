// How long one build may take.
#pragma once

#include <algorithm>
#include <cstdint>

#include "worker/builder/protocol.h"

namespace hone::worker {

// A model of thousands of kernels has tens of megabytes of bitcode, and gets ten seconds for each.
inline double BuildLimitSeconds(int64_t bitcode_bytes) {
  return std::clamp<double>(10 * (bitcode_bytes >> 20), kLongestBuildSeconds, 3600);
}

}  // namespace hone::worker
