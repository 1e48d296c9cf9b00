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

}  // namespace hone::rules
