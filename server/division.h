// How a model, or a kernel with open dimensions, is divided into parts.
#pragma once

#include <vector>

#include "core/graph/graph.h"
#include "database/database.h"
#include "server/design_schedule.h"
#include "server/subject.h"

namespace hone::server {

// What a record of `whole` says of its parts, as far as this compiler can read it.
DesignSchedule ScheduleIn(const database::Record& record, const Kernel& whole,
                          const target::Target& target);

graph::Graph GraphOf(const Kernel& whole, const graph::Choices& choices);

// For each kernel of the graph of `whole`, the boxes that `stored` has, else search::Partition's.
// But one that does next to none of a model's work is not worth checking many times over, and has
// one box.
std::vector<std::vector<ir::Box>> BoxesIn(const DesignSchedule& stored, const Kernel& whole,
                                          const graph::Graph& graph);

// One of those kernels, for the sizes in `box`.
Kernel VersionOf(const Kernel& whole, const ir::Program& kernel, const ir::Box& box);

}  // namespace hone::server
