// The list of sizes that a library works out on each call (HoneSizeStep in core/runtime/abi.h).
#pragma once

#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/ir/sizes.h"
#include "core/lower/loop_program.h"
#include "core/runtime/abi.h"

namespace hone::emit {

// Its first entries are the program's dimensions, which its inputs and outputs must give.
class SizeTable {
 public:
  explicit SizeTable(const lower::LoopProgram& program);

  // Where an IsSize expression of the program's dimensions is.
  int Entry(const ir::Expr& size);
  // The first of as many entries in a row.
  int Row(absl::Span<const ir::Expr> sizes);

  int count() const { return count_; }
  const std::vector<HoneSizeStep>& steps() const { return steps_; }
  // The position among a run's tensors of the one that gives each dimension.
  const std::vector<int>& tensors() const { return tensors_; }

 private:
  int Add(HoneSizeStep::Op op, int64_t left, int64_t right);

  int count_;
  std::vector<HoneSizeStep> steps_;
  std::vector<int> tensors_;
  absl::flat_hash_map<ir::Expr, int> entries_;
  std::map<std::vector<int>, int> rows_;
};

}  // namespace hone::emit
