// What a program does with its integer inputs, as far as that limits their values.
#pragma once

#include <optional>
#include <vector>

#include "core/ir/facts.h"
#include "core/ir/program.h"

namespace hone::reference {

struct InputUse {
  std::optional<ir::Interval> range;  // For an index or a length: values that are valid.
  bool ascending = false;             // Differences of its elements are lengths.
  bool bits = false;                  // It is shifted or masked, so every bit matters.
};

// One for each stage. A guess: an input that reaches an index by a long way round is missed.
std::vector<InputUse> FindInputUses(const ir::Program& program);

}  // namespace hone::reference
