// The clock of every budget, limit and timing.
#pragma once

#include <chrono>
#include <limits>

namespace hone {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// In seconds, the same in every process, and never set back.
inline double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace hone
