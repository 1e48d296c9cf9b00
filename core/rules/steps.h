// Writes a tiling as steps.
#pragma once

#include <optional>
#include <vector>

#include "core/rules/recorder.h"
#include "core/rules/tiling.h"

namespace hone::rules {

// Where a group stands in its cluster (see bands.h).
struct Host {
  std::optional<schedule::Place> place;  // The band or the slice that it runs in.
  std::optional<schedule::Place> run;
  bool slices = false;  // Whether other groups run in each block of its reduction.
};

// Whether each slice of the reduction is so short that its terms are unrolled, and so come
// straight from the tile that made them.
bool UnrollsSlice(const Geometry& geometry);

// `loops` has the loop that is left for each axis of the group's last stage. Returns where a block
// of the reduction starts.
std::optional<schedule::Place> WriteSteps(Recorder& recorder, const Group& group,
                                          const Geometry& geometry, Loops loops, const Host& host,
                                          int threads);

}  // namespace hone::rules
