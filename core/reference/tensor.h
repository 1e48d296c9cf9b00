// Tensors in memory: compact, row-major, in this machine's byte order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/ir/arithmetic.h"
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

// The stages that are the program's inputs, and its outputs, in the order of its parameters.
std::vector<int> InputIds(const ir::Program& program);
std::vector<int> OutputIds(const ir::Program& program);

// Element `offset` of `data`. Any byte but zero is a true bool.
inline ir::Scalar Load(ir::Type type, const void* data, int64_t offset) {
  const auto as = [&](auto element) { return static_cast<const decltype(element)*>(data)[offset]; };
  if (type == ir::Type::kF32) return ir::FromReal(as(float{}));
  if (IsHalf(type)) return ir::FromReal(DecodeHalf(type, as(uint16_t{})));
  if (type == ir::Type::kBool) return as(uint8_t{}) != 0;
  if (Bytes(type) == 8) return type == ir::Type::kF64 ? ir::FromReal(as(double{})) : as(int64_t{});
  return Wrap(type, Bytes(type) == 4   ? as(uint32_t{})
                    : Bytes(type) == 2 ? as(uint16_t{})
                                       : as(uint8_t{}));
}

// A float is rounded to the tensor's type.
void Store(Tensor& tensor, int64_t offset, ir::Scalar value);

}  // namespace hone::reference
