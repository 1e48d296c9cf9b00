// Random legal schedules for property tests.
#pragma once

#include <random>

#include "core/schedule/schedule.h"
#include "core/target/target.h"

namespace hone {

// Draws steps of every kind, and keeps those that both the schedule and the lowering accept.
schedule::Schedule RandomSchedule(const ir::Program& program, const target::Target& target,
                                  std::mt19937_64& random);

}  // namespace hone
