// Writes a tiling as steps.
#pragma once

#include <optional>
#include <vector>

#include "core/rules/recorder.h"
#include "core/rules/tiling.h"

namespace hone::rules {

// `loops` has the loop that is left for each axis of the group's last stage, and `host` is the
// band that the group runs in, if any.
void WriteSteps(Recorder& recorder, const Group& group, const Geometry& geometry,
                std::vector<int> loops, std::optional<schedule::Place> host, int threads);

// Makes `loop`, which runs `count` times, parallel, in few enough pieces to keep their cost small.
// Returns the loop that still runs once for each of its iterations.
int ShareOut(Recorder& recorder, int stage, int loop, int64_t count, int threads);

}  // namespace hone::rules
