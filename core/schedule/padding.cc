#include "core/schedule/padding.h"

#include <algorithm>

namespace hone::schedule {

Padding FindPadding(const ir::Stage& stage, int tensor) {
  const ir::Facts facts = ir::FactsOf(stage);
  const auto is_known = [&](const ir::Expr& index) {
    return !ir::HasRead(index) && facts.Bounds(index).modest();
  };
  Padding padding;
  ir::ForEachExpr(stage, [&](const ir::Expr& expr) {
    ir::Visit(expr, [&](const ir::Expr& node) {
      if (node->op != ir::Op::kPad || node[0]->id != tensor || node[1]->op != ir::Op::kConstant)
        return;
      const std::vector<ir::Expr>& indices = node[0]->args;
      if ((padding.fill.defined() && node[1] != padding.fill) ||
          !std::ranges::all_of(indices, is_known))
        return;
      padding.pads.insert(node);
      padding.fill = node[1];
      padding.box.resize(indices.size(), {0, 0});
      for (size_t n = 0; n < indices.size(); ++n) {
        const ir::Interval range = facts.Bounds(indices[n]);
        padding.box[n] = {std::min(padding.box[n].min, range.min),
                          std::max(padding.box[n].max, range.max)};
      }
    });
  });
  return padding;
}

}  // namespace hone::schedule
