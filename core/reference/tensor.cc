#include "core/reference/tensor.h"

namespace hone::reference {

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

}  // namespace hone::reference
