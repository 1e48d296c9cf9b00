#include "core/reference/memory.h"

#include "absl/strings/str_format.h"
#include "core/ir/printer.h"

namespace hone::reference {

Position PositionOf(absl::Span<const int64_t> shape, int64_t offset) {
  Position position(shape.size());
  for (size_t axis = shape.size(); axis-- > 1; offset /= shape[axis])
    position[axis] = offset % shape[axis];
  if (!shape.empty()) position[0] = offset;
  return position;
}

absl::Status CheckFit(const ir::Program& program, absl::Span<const int> ids,
                      absl::Span<const TensorView> tensors) {
  if (ids.size() != tensors.size())
    return absl::InvalidArgumentError(
        absl::StrFormat("expected %d tensors, but got %d", ids.size(), tensors.size()));
  for (size_t n = 0; n < ids.size(); ++n) {
    const ir::Stage& stage = program.stages[ids[n]];
    const std::vector<int64_t> shape = Shape(stage);
    if (tensors[n].type == stage.types[0] && tensors[n].shape == shape) continue;
    return absl::InvalidArgumentError(absl::StrFormat("%s is %s, but must be %s", stage.name,
                                                      Print(tensors[n].type, tensors[n].shape),
                                                      Print(stage.types[0], shape)));
  }
  return absl::OkStatus();
}

Memory::Memory(const ir::Program& program, absl::Span<const TensorView> inputs)
    : slots_(program.stages.size()), owned_(program.stages.size()) {
  for (int id = 0; id < slots_.size(); ++id) {
    const ir::Stage& stage = program.stages[id];
    slots_[id].shape = Shape(stage);
    if (stage.role != ir::Role::kTable) continue;
    std::vector<Tensor> table = {Zeros(stage)};
    for (int64_t n = 0; n < stage.table.size(); ++n) Store(table[0], n, stage.table[n]->bits);
    Put(id, std::move(table));
  }
  const std::vector<int> ids = InputIds(program);
  for (size_t n = 0; n < ids.size(); ++n) slots_[ids[n]].data = {inputs[n].data};
}

void Memory::Put(int stage, std::vector<Tensor> components) {
  owned_[stage] = std::move(components);
  for (const Tensor& component : owned_[stage])
    slots_[stage].data.push_back(component.bytes.data());
}

std::vector<Tensor> Memory::Take(int stage) {
  slots_[stage].data.clear();
  return std::exchange(owned_[stage], {});
}

}  // namespace hone::reference
