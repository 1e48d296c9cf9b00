// A family says which tilings are worth trying for a group, from its access pattern alone.
#pragma once

#include <optional>
#include <vector>

#include "core/rules/tiling.h"

namespace hone::rules {

struct Knob {
  const char* name;
  int64_t Tiling::* field;
  std::vector<int64_t> values;  // Ascending.
};

struct Family {
  std::vector<Form> forms;  // Tiling::form indexes these.
  std::vector<Knob> knobs;
  Tiling fixed;  // The values that no knob sets.
};

// A reduction of fixed length in which an operand serves several outputs, whatever its reducer:
// matrix products, convolutions, distances. It gets a register tile, packing and cache blocks.
std::optional<Family> Contraction(const Group& group, const target::Target& target);

// The registers across a tile whose weights are packed for all sizes. Six such rows leave few
// spare.
inline int SharedColumns(const target::Target& target) { return target.vector_registers / 8; }

// Leaves a contraction only the tilings that pack its constant operand as it would be at any size.
void KeepToOneLayout(const Pattern& pattern, const target::Target& target, Family& family);

// Any stage at all: vectors along whichever index is cheapest, and threads.
Family Fallback(const Group& group, const target::Target& target);

// The knobs that both have: blocks and their order, unrolling, padding and threads.
void AddLoopKnobs(const Pattern& pattern, Family& family);

// The stage's own axes that have more than one element: the innermost few, innermost first.
std::vector<int> LongAxes(const Pattern& pattern);

// How many of the axes just outside `column` carry on where it ends, in every access.
int Mergeable(const Group& group, int column);

// 1, 2, 3, 4, 6, 8, 12 and so on, up to the first that reaches `limit`.
std::vector<int64_t> Ladder(int64_t limit);
// Every number from 1.
std::vector<int64_t> UpTo(int64_t most);

}  // namespace hone::rules
