// Where an evaluation finds the elements of stages: in memory, or computed on demand and kept.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "core/ir/program.h"
#include "core/reference/tensor.h"

namespace hone::reference {

using Position = absl::InlinedVector<int64_t, 12>;

// The indices of row-major element `offset`.
Position PositionOf(absl::Span<const int64_t> shape, int64_t offset);

// InvalidArgument, naming the tensor, unless `tensors` have the types and shapes of stages `ids`.
absl::Status CheckFit(const ir::Program& program, absl::Span<const int> ids,
                      absl::Span<const TensorView> tensors);

// Each stage's shape, and the data of those that are in memory: at first, inputs and tables.
class Memory {
 public:
  struct Slot {
    std::vector<int64_t> shape;
    absl::InlinedVector<const void*, 2> data;  // For each component; empty if not in memory.
  };

  Memory(const ir::Program& program, absl::Span<const TensorView> inputs);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  const Slot& operator[](int stage) const { return slots_[stage]; }
  void Put(int stage, std::vector<Tensor> components);
  std::vector<Tensor> Take(int stage);

 private:
  std::vector<Slot> slots_;
  std::vector<std::vector<Tensor>> owned_;
};

// Computes each element once, when it is first asked for. `compute` may ask for others, through a
// chain of any length.
template <typename Value>
class Memo {
 public:
  using Values = absl::InlinedVector<Value, 2>;  // One for each component.

  Memo(const ir::Program& program, std::function<Values(int stage, int64_t offset)> compute)
      : compute_(std::move(compute)), stages_(program.stages.size()) {
    for (size_t id = 0; id < stages_.size(); ++id) {
      Kept& kept = stages_[id];
      kept.components = program.stages[id].types.size();
      kept.frames = program.stages[id].variable_count() + 4;
      ForEachExpr(program.stages[id], [&](const ir::Expr& expr) { kept.frames += expr->depth; });
    }
  }

  // For callers other than `compute`.
  Value Demand(int stage, int64_t offset, int component) {
    pending_ = {{stage, offset}};
    while (!pending_.empty()) {
      const auto [next, at] = pending_.back();
      pending_.pop_back();
      frames_ = 0;
      try {
        Get(next, at, 0);
      } catch (const TooDeep&) {
        continue;  // With an empty stack, from the innermost element that was under way.
      }
    }
    return Get(stage, offset, component);
  }

  Value Get(int stage, int64_t offset, int component) {
    Kept& kept = stages_[stage];
    const auto [page, added] = kept.pages.try_emplace(offset / kPage, kept.values.size());
    const size_t first = page->second + offset % kPage * kept.components;
    if (added) kept.values.resize(kept.values.size() + kPage * kept.components);
    if (!kept.values[first]) {
      pending_.emplace_back(stage, offset);
      if (frames_ > kMaxFrames) throw TooDeep();
      frames_ += kept.frames;
      std::ranges::copy(compute_(stage, offset), kept.values.begin() + first);
      frames_ -= kept.frames;
      pending_.pop_back();
    }
    return *kept.values[first + component];
  }

 private:
  static constexpr int kPage = 8;
  static constexpr int kMaxFrames = 1024;

  struct TooDeep {};
  struct Kept {
    size_t components = 1;
    int frames = 0;  // About how deep computing one element recurses.
    absl::flat_hash_map<int64_t, size_t> pages;
    std::vector<std::optional<Value>> values;
  };

  std::function<Values(int, int64_t)> compute_;
  std::vector<Kept> stages_;
  std::vector<std::pair<int, int64_t>> pending_;
  int frames_ = 0;
};

}  // namespace hone::reference
