// How a range of sizes is divided among schedules, and where each is timed and checked.
#pragma once

#include <vector>

#include "core/ir/sizes.h"
#include "core/schedule/schedule.h"

namespace hone::search {

// A few boxes that hold each of the program's sizes once, the smallest sizes first. Each is to have
// a schedule of its own. The cuts do not depend on the ends of a range, so ranges share records.
// A program with no open dimension has one box, with no range in it.
std::vector<ir::Box> Partition(const ir::Program& program);

// At most three sizes, spread over the box, odd where it allows. Smallest first.
std::vector<ir::Sizes> TimedSizes(const ir::Box& box);

// The sizes, besides the `timed` ones, at which a schedule is to be checked: both ends of each
// range, and the sizes on either side of a whole number of its tiles.
std::vector<ir::Sizes> CheckedSizes(const schedule::Schedule& schedule,
                                    const std::vector<ir::Sizes>& timed);

}  // namespace hone::search
