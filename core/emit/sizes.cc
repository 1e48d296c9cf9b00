#include "core/emit/sizes.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace hone::emit {
namespace {

HoneSizeStep::Op StepOf(ir::Op op) {
  switch (op) {
    case ir::Op::kAdd:
      return HoneSizeStep::kAdd;
    case ir::Op::kSub:
      return HoneSizeStep::kSub;
    case ir::Op::kMul:
      return HoneSizeStep::kMul;
    case ir::Op::kDiv:
      return HoneSizeStep::kDiv;
    case ir::Op::kMod:
      return HoneSizeStep::kMod;
    case ir::Op::kMin:
      return HoneSizeStep::kMin;
    case ir::Op::kMax:
      return HoneSizeStep::kMax;
    default:
      std::unreachable();
  }
}

}  // namespace

SizeTable::SizeTable(const lower::LoopProgram& program)
    : count_(static_cast<int>(program.dimensions.size())), tensors_(count_) {
  if (count_ == 0) return;
  for (int id = 0; id < program.dimensions.size(); ++id) {
    const auto [min, max] = program.dimensions[id].range;
    if (min == max) steps_.push_back({HoneSizeStep::kConstant, id, min, 0});
  }
  std::vector<std::vector<ir::Expr>> shapes;
  for (const lower::Parameter& parameter : program.parameters) {
    if (parameter.role != ir::Role::kConstantInput) shapes.push_back(parameter.shape);
  }
  for (const auto& [id, tensor, axis, scale, rest] : ir::FindSources(shapes)) {
    tensors_[id] = tensor;
    steps_.push_back({HoneSizeStep::kExtent, id, tensor, axis});
    if (ir::AsInteger(rest) != 0) steps_.push_back({HoneSizeStep::kSub, id, id, Entry(rest)});
    if (scale != 1) steps_.push_back({HoneSizeStep::kDiv, id, id, Entry(scale)});
  }
}

int SizeTable::Entry(const ir::Expr& size) {
  if (size->op == ir::Op::kDimension) return size->id;
  if (size->op == ir::Op::kNegate) return Entry(0 - size[0]);
  if (const auto known = entries_.find(size); known != entries_.end()) return known->second;
  if (size->op == ir::Op::kConstant)
    return entries_[size] = Add(HoneSizeStep::kConstant, size->bits, 0);
  const int left = Entry(size[0]);
  const int right = Entry(size[1]);
  return entries_[size] = Add(StepOf(size->op), left, right);
}

int SizeTable::Row(absl::Span<const ir::Expr> sizes) {
  std::vector<int> entries;
  entries.reserve(sizes.size());
  for (const ir::Expr& size : sizes) entries.push_back(Entry(size));
  if (entries.empty()) return 0;
  if (std::ranges::equal(entries, std::views::iota(entries[0]) | std::views::take(entries.size())))
    return entries[0];
  const auto [row, is_new] = rows_.try_emplace(entries, count_);
  if (is_new) {
    for (const int entry : entries) Add(HoneSizeStep::kMax, entry, entry);
  }
  return row->second;
}

int SizeTable::Add(HoneSizeStep::Op op, int64_t left, int64_t right) {
  steps_.push_back({op, count_, left, right});
  return count_++;
}

}  // namespace hone::emit
