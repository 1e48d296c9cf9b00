// Cuts the kernels out of a model, and keeps one of equal ones.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/graph/flow.h"

namespace hone::graph {

// One of the model's stages, from byte `offset` on.
struct Operand {
  int stage;
  int64_t offset = 0;
};

// One use of a kernel.
struct Cutting {
  int kernel;
  bool constant;                  // Whether it gives the same on every call.
  std::vector<Operand> operands;  // One for each of the kernel's parameters.
  std::vector<int> checks;        // The model's id for each of the kernel's.
  std::vector<int> stages;        // Those of the model that it computes.
  std::vector<ir::Expr> sizes;    // Of the kernel's open dimensions, in terms of the model's.
};

class KernelCutter {
 public:
  // `stored` is Partition's. Both must outlive it.
  KernelCutter(const ir::Program& model, const std::vector<bool>& stored)
      : model_(model), stored_(stored), constant_(ir::ConstantStages(model)) {}

  // The kernel whose output is stage `root`.
  Cutting Cut(int root);

  std::vector<ir::Program> kernels() && { return std::move(kernels_); }

 private:
  struct Known {
    int kernel;
    std::vector<int> parameters;  // Each one's id in the flow that was cut.
    std::vector<ir::Expr> sizes;  // In terms of that flow's dimensions.
  };

  Known Finish(Flow flow, int checks);

  const ir::Program& model_;
  const std::vector<bool>& stored_;
  const std::vector<bool> constant_;
  std::vector<ir::Program> kernels_;
  absl::flat_hash_map<std::string, Known> as_cut_;
  absl::flat_hash_map<std::string, int> by_hash_;
};

}  // namespace hone::graph
