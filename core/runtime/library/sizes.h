// Works out a call's sizes from the shapes of its tensors. Freestanding.
#pragma once

#include "core/runtime/abi.h"
#include "core/runtime/interface.h"

namespace hone::runtime {

// As in the language: it wraps, rounds down, and gives 0 for a divisor of 0.
inline int64_t ApplySizeStep(HoneSizeStep::Op op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  if (op == HoneSizeStep::kAdd) return static_cast<int64_t>(x + y);
  if (op == HoneSizeStep::kSub) return static_cast<int64_t>(x - y);
  if (op == HoneSizeStep::kMul) return static_cast<int64_t>(x * y);
  if (op == HoneSizeStep::kMin) return a < b ? a : b;
  if (op == HoneSizeStep::kMax) return a < b ? b : a;
  if (b == 0 || b == -1) return op == HoneSizeStep::kDiv ? static_cast<int64_t>(x * y) : 0;
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (op == HoneSizeStep::kDiv) return a / b - (rounded_up ? 1 : 0);
  return a % b + (rounded_up ? b : 0);
}

// The tensors must have their ranks, and may have any extents.
inline void EvaluateSizes(const HoneSizes& list, const DlTensor* tensors, int64_t* sizes) {
  for (int32_t i = 0; i < list.step_count; ++i) {
    const auto& [op, result, left, right] = list.steps[i];
    sizes[result] = op == HoneSizeStep::kConstant ? left
                    : op == HoneSizeStep::kExtent ? tensors[left].shape[right]
                                                  : ApplySizeStep(op, sizes[left], sizes[right]);
  }
}

inline bool IsChosen(const HoneVersion& version, const int64_t* sizes) {
  return version.slack < 0 || sizes[version.slack] >= 0;
}

}  // namespace hone::runtime
