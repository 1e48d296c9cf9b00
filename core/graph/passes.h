// The passes over a model, in the order that graph.cc runs them. Each is in a file of its name.
#pragma once

#include <vector>

#include "core/graph/flow.h"
#include "core/graph/graph.h"

namespace hone::graph {

// Fusion gives a kernel no more tensors than this. OpenCL takes 63, a kernel's own copies included.
inline constexpr int kMostOperands = 40;

// Drops the axes that have one element.
Flow Squeeze(Flow flow);

// Turns reshapes, transposes, slices and padding into their readers' indices, and keeps one of
// equal stages.
Flow InlineMoves(Flow flow);

// Makes one stage of each run of element-wise ones that computes nothing twice.
Flow MergeElementwise(Flow flow);

// Chooses the order of each temporary's axes, and of each reduction's.
Flow LayOut(Flow flow, const Choices& choices);

// Moves a constant factor of a sum of products into its weights.
Flow FoldScales(Flow flow, const ir::Model& model);

// Fuses by access pattern. Returns, for each stage, whether it is a kernel's output. Any other
// temporary is part of each kernel that reads it. Producers must come first.
std::vector<bool> Partition(const ir::Program& program, const Choices& choices);

// Of one kernel: gives its tensors and loops the shapes in which its indices are plainest.
Flow Straighten(Flow kernel);

// Of one kernel: makes one axis of neighbours that go together everywhere.
Flow JoinAxes(Flow kernel);

}  // namespace hone::graph
