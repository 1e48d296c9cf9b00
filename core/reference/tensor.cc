#include "core/reference/tensor.h"

#include <cstring>

namespace hone::reference {
namespace {

std::vector<int> ParameterIds(const ir::Program& program, bool outputs) {
  std::vector<int> ids = program.parameters;
  std::erase_if(ids, [&](int id) { return program.stages[id].computed() != outputs; });
  return ids;
}

}  // namespace

int64_t TensorView::size() const {
  int64_t count = 1;
  for (int64_t extent : shape) count *= extent;
  return count;
}

Tensor Zeros(const ir::Stage& stage, int component) {
  const ir::Type type = stage.types[component];
  return {type, ir::Shape(stage), std::vector<std::byte>(ir::ElementCount(stage) * Bytes(type))};
}

std::vector<TensorView> Views(absl::Span<const Tensor> tensors) {
  std::vector<TensorView> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back(tensor.view());
  return views;
}

std::vector<int> InputIds(const ir::Program& program) { return ParameterIds(program, false); }
std::vector<int> OutputIds(const ir::Program& program) { return ParameterIds(program, true); }

void Store(Tensor& tensor, int64_t offset, ir::Scalar value) {
  const auto put = [&](auto element) {
    std::memcpy(&tensor.bytes[offset * sizeof(element)], &element, sizeof(element));
  };
  const ir::Type type = tensor.type;
  if (type == ir::Type::kF32) return put(static_cast<float>(ir::ToReal(value)));
  if (IsHalf(type)) return put(EncodeHalf(type, static_cast<float>(ir::ToReal(value))));
  if (Bytes(type) == 1) return put(static_cast<uint8_t>(value));
  if (Bytes(type) == 2) return put(static_cast<uint16_t>(value));
  return Bytes(type) == 4 ? put(static_cast<uint32_t>(value)) : put(value);
}

}  // namespace hone::reference
