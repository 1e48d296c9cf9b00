// A model: a program whose const inputs have their values.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/program.h"

namespace hone::ir {

// A tensor's elements, row-major and little-endian, with no promise of alignment.
struct Weight {
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // Keeps them alive.
};

struct Model {
  // Its parameters are the inputs, then the weights, then the outputs. Stages' names are any text.
  Program program;
  std::map<int, Weight> weights;  // One for each const input, by its id.
  // The node that each stage came from, as in "conv1 (Conv)"; empty for an input or a weight.
  std::vector<std::string> origins;
};

}  // namespace hone::ir
