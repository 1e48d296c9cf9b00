// Which of a graph's nodes run, and in what order.
#pragma once

#include <vector>

#include "core/onnx/file.h"

namespace hone::onnx {

// The nodes that the outputs need, each after those that it reads, and otherwise in the file's
// order. Refuses a cycle, and a tensor that is defined twice.
std::vector<const Node*> LiveNodes(const Graph& graph);

}  // namespace hone::onnx
