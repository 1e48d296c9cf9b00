// Chooses where `online_softmax` is worth trying, and with what blocks.
#pragma once

#include <optional>

#include "core/schedule/schedule.h"

namespace hone::rules {

// `schedule`, which has no loop steps, with each long softmax that ends in sums taken online, about
// `block` terms at a time; none if it has no such softmax.
std::optional<schedule::Schedule> TakeSoftmaxesOnline(schedule::Schedule schedule, int threads,
                                                      int64_t block);

}  // namespace hone::rules
