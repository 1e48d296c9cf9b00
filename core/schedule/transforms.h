// The matrices of Winograd's minimal filtering along one axis. For a tile of data d and a filter g,
// the outputs are `output` * ((`data` * d) . (`filter` * g)), where `.` multiplies point by point.
#pragma once

#include <cstdint>
#include <vector>

namespace hone::schedule {

inline constexpr int64_t kMaxPoints = 8;

struct Transforms {
  // A tile of at least two outputs has tile + taps - 1 points, at most kMaxPoints.
  Transforms(int64_t tile, int64_t taps);

  // How much larger than a plain sum's the rounding error of the worst output is.
  double ErrorGrowth() const;

  using Matrix = std::vector<std::vector<double>>;
  Matrix data;    // Points by points.
  Matrix filter;  // Points by taps.
  Matrix output;  // Outputs by points.
};

}  // namespace hone::schedule
