#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "core/graph/passes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;

constexpr float kLargestScale = 0x1p20;

class ScaleFolder {
 public:
  ScaleFolder(Flow& flow, const ir::Model& model)
      : flow_(flow),
        model_(model),
        stages_(flow.program.stages),
        constant_(ir::ConstantStages(flow.program)),
        readers_(ir::Readers(flow.program)) {}

  void Fold(int id) {
    if (!stages_[id].computed() || stages_[id].reduction || constant_[id]) return;
    std::vector<Expr> products;
    ir::Visit(stages_[id].values[0], [&](const Expr& node) {
      if (node->op == Op::kMul && IsConstantRead(node[1]) && IsModerate(node[1]->id))
        products.push_back(node);
    });
    for (const Expr& product : products) Fold(id, product);
  }

 private:
  bool IsConstantRead(const Expr& expr) const {
    return expr->op == Op::kRead && constant_[expr->id] &&
           std::ranges::all_of(expr->args, [](const Expr& at) { return at->op == Op::kVariable; });
  }

  // Whether stage `id` is a weight that cannot make others overflow, or turn subnormal and slow.
  bool IsModerate(int id) const {
    if (stages_[id].role != ir::Role::kConstantInput || stages_[id].types[0] != ir::Type::kF32)
      return false;
    const std::string_view bytes = model_.weights.at(flow_.sources[id]).bytes;
    return std::ranges::all_of(bytes | std::views::chunk(sizeof(float)), [](const auto& element) {
      float scale = 0;
      std::memcpy(&scale, element.data(), sizeof(scale));
      return std::abs(scale) >= 1 / kLargestScale && std::abs(scale) <= kLargestScale;
    });
  }

  // `product` is sum * scale, or (sum + bias) * scale.
  void Fold(int id, const Expr& product) {
    const Expr& scale = product[1];
    const bool biased = product[0]->op == Op::kAdd && IsConstantRead(product[0][1]);
    const Expr& sum = biased ? product[0][0] : product[0];
    if (sum->op != Op::kRead || !IsOnlyUse(id, product, sum->id)) return;
    const ir::Stage& summing = stages_[sum->id];
    const Expr term = summing.values[0];
    if (!summing.reduction || !ir::IsFloatSum(*summing.reduction) || term->op != Op::kMul ||
        term[1]->op != Op::kRead || !constant_[term[1]->id])
      return;

    const Expr& weight = term[1];
    std::vector<Expr> place;  // Of the scale, in the weights' own variables.
    for (const Expr& index : scale->args) {
      const auto axis = std::ranges::find(sum->args, index);
      if (axis == sum->args.end()) return;
      const auto dimension =
          std::ranges::find(weight->args, ir::Variable(axis - sum->args.begin()));
      if (dimension == weight->args.end()) return;
      const int n = dimension - weight->args.begin();
      if (stages_[weight->id].axes[n].extent != stages_[scale->id].axes[place.size()].extent)
        return;
      place.push_back(ir::Variable(n));
    }
    ir::Stage scaled{.types = {weight->type}, .axes = stages_[weight->id].axes};
    scaled.values = {ir::Read(weight->type, weight->id, ir::OwnIndices(scaled), weight->component) *
                     ir::Read(scale->type, scale->id, place, scale->component)};
    const int added = flow_.Add(std::move(scaled), -1);
    constant_.push_back(true);
    stages_[sum->id].values[0] = term[0] * ir::Read(weight->type, added, weight->args);
    Expr& value = stages_[id].values[0];
    value = Replace(value, product, biased ? sum + product[0][1] * scale : sum);
  }

  static Expr Replace(const Expr& expr, const Expr& part, const Expr& other) {
    return ir::Rewrite(expr, [&](const Expr& node) { return node == part ? other : node; });
  }

  // Whether `product`, in stage `id`, is all that reads the temporary `sum`.
  bool IsOnlyUse(int id, const Expr& product, int sum) const {
    const auto is_read = [&](const Expr& node) { return node->op == Op::kRead && node->id == sum; };
    return stages_[sum].role == ir::Role::kTemporary && readers_[sum].size() == 1 &&
           !ir::Contains(Replace(stages_[id].values[0], product, ir::Zero(product->type)), is_read);
  }

  Flow& flow_;
  const ir::Model& model_;
  std::vector<ir::Stage>& stages_;
  std::vector<bool> constant_;
  const std::vector<std::vector<int>> readers_;
};

}  // namespace

Flow FoldScales(Flow flow, const ir::Model& model) {
  ScaleFolder folder(flow, model);
  for (const int id : ir::TopologicalOrder(flow.program)) folder.Fold(id);
  return flow;
}

}  // namespace hone::graph
