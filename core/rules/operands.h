// Writes the steps that bring a tiling's operands to its tiles: copies and prefetches.
#pragma once

#include <optional>

#include "core/rules/recorder.h"
#include "core/rules/tiling.h"

namespace hone::rules {

// Where a band, a block of the reduction, a panel of rows and a panel of columns start.
struct Places {
  std::optional<schedule::Place> band;
  std::optional<schedule::Place> block;
  std::optional<schedule::Place> row;
  std::optional<schedule::Place> column;
  int innermost = kNoLoop;             // The stage's innermost loop that is not unrolled.
  std::optional<schedule::Place> run;  // Of bands, which makes its own whole copies.
};

// Makes `stage`'s `axis` run over the `count` axes just outside it too.
void Flatten(Recorder& recorder, int stage, int axis, int count);

void StageOperands(Recorder& recorder, const Pattern& pattern, const Geometry& geometry,
                   const Places& places, int threads);

}  // namespace hone::rules
