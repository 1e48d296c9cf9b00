// Tensors in memory: compact, row-major, in this machine's byte order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/ir/program.h"

namespace hone::reference {

// Owns neither its shape nor its data, which is aligned as its elements are.
struct TensorView {
  ir::Type type;
  absl::Span<const int64_t> shape;
  const void* data;

  int64_t size() const;  // In elements.
};

struct Tensor {
  ir::Type type = ir::Type::kF32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  TensorView view() const { return {type, shape, bytes.data()}; }
};

// A tensor of zeros with the type and shape of `stage`.
Tensor Zeros(const ir::Stage& stage, int component = 0);

std::vector<TensorView> Views(absl::Span<const Tensor> tensors);

}  // namespace hone::reference
