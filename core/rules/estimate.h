// A guess at the time of a tiling, from the target's limits. It has only to rank tilings.
#pragma once

#include "core/rules/traffic.h"

namespace hone::rules {

struct Cost {
  double cycles;       // Of one run at the group's site; infinite if the tiling is unfit.
  double shared_work;  // Cycles of copies that are made once, outside any band, by all threads.
};

Cost Estimate(const Group& group, const Geometry& geometry, int threads,
              const target::Target& target, Distance distance);

// The cycles that `threads` take over `tasks` tasks of `each` cycles.
double Shared(double each, double tasks, int threads);

// What to add to that where open sizes leave only the `fill` of the tasks to do. Threads then
// finish at different times, unless they divide the `closed` ones that each step of the open axes
// has.
double Ragged(double each, int64_t tasks, int64_t closed, double fill, int threads);

}  // namespace hone::rules
