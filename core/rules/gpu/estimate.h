// Guesses how long a GPU takes over one launch. The constants are those that NVIDIA documents for
// an A100; none has been fitted to measurements.
#pragma once

#include <cstdint>
#include <limits>

#include "core/rules/pattern.h"
#include "core/target/target.h"

namespace hone::rules {

inline constexpr double kImpossible = std::numeric_limits<double>::infinity();

struct Launch {
  double blocks = 1;
  int64_t threads = 1;      // In a block.
  double shared_bytes = 0;  // Of a block.
  double registers = 0;     // That hold a thread's values.

  double instructions = 0;    // Of a thread.
  double waits = 0;           // How often a thread waits for the device's memory.
  double matrix_cycles = 0;   // That a block keeps the matrix units busy.
  double local_bytes = 0;     // That a block moves through its shared memory and first cache.
  double fetched_bytes = 0;   // That a block moves to and from the last cache.
  double distinct_bytes = 0;  // That the whole launch moves to and from memory.
};

// kImpossible if the launch is past the target's limits.
double LaunchCycles(const Launch& launch, const target::Target& target);

// How a stage's points are shared out. Each box has a size for each of its variables.
struct Sharing {
  std::vector<int64_t> thread;
  std::vector<int64_t> block;
  int vector = -1;  // The variable whose neighbouring points are one thread's,
  int64_t run = 1;  // in runs of this many.
  int across = -1;  // The variable that differs between neighbouring threads.
};

// Adds what `stage` does to `launch`, whose blocks and threads are set.
void AddWork(const Pattern& stage, const Sharing& sharing, bool stores, Launch& launch);

// Adds the exchanges that bring `lanes` threads' `values` together.
void AddCombining(const target::Target& target, int64_t lanes, int64_t values, Launch& launch);

}  // namespace hone::rules
