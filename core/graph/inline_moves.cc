#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/graph/passes.h"
#include "core/ir/sizes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kLargestMove = 96;  // In nodes.

// Whether `stage` is simple arithmetic on indices and open sizes, as positions and causal masks
// are. With no open size it would be a constant, computed once.
bool IsPattern(const ir::Stage& stage) {
  return ir::IsOpen(stage) && !ir::Contains(stage.values[0], [](const Expr& node) {
           return node->op == Op::kRead || node->op == Op::kPow ||
                  (node->op >= Op::kExp && node->op <= Op::kCos) ||
                  ((node->op == Op::kDiv || node->op == Op::kMod) && !ir::IsSize(node));
         });
}

// Whether readers lose nothing by taking in `stage`, which is the old stage `id`.
bool IsMove(const Rewriter& rewriter, int id, const ir::Stage& stage,
            const std::vector<int>& readers) {
  if (stage.role != ir::Role::kTemporary || stage.reduction) return false;
  const Expr& value = stage.values[0];
  const bool padded = std::ranges::any_of(
      readers, [&](int reader) { return Pads(rewriter.old().stages[reader], id); });
  const bool grows = std::ranges::any_of(readers, [&](int reader) {
    return rewriter.old().stages[reader].values[0]->size > ir::kMaxSize / kLargestMove;
  });
  if (value->size > kLargestMove || ir::HasCheck(value) || (grows && value->size > 1)) return false;
  if (value->op == Op::kConstant || IsPattern(stage)) return true;
  const Expr& read = value->op == Op::kPad ? value[0] : value;
  if (read->op != Op::kRead || ir::Reads(stage).size() > 1 ||
      rewriter.program().stages[read->id].types.size() > 1)
    return false;
  // A window over anything but a plain tensor would have its tests in the innermost loop.
  return !padded || (value->op == Op::kRead && std::ranges::all_of(read->args, [](const Expr& at) {
                       return at->op == Op::kVariable || at->op == Op::kConstant;
                     }));
}

// Equal for stages that compute the same from the same.
std::vector<Expr> Definition(const ir::Stage& stage) {
  std::vector<Expr> parts = {stage.rank(), stage.variable_count()};
  for (int variable = 0; variable < stage.variable_count(); ++variable)
    parts.push_back(stage.axis(variable).extent);
  parts.append_range(stage.values);
  if (stage.reduction) {
    parts.append_range(stage.reduction->identity);
    parts.append_range(stage.reduction->combiner);
  }
  return parts;
}

}  // namespace

Flow InlineMoves(Flow flow) {
  const std::vector<std::vector<int>> readers = ir::Readers(flow.program);
  absl::flat_hash_map<std::vector<Expr>, int> known;
  return Rewriter::Run(std::move(flow), [&](Rewriter& rewriter, int id, ir::Stage stage) {
    if (IsMove(rewriter, id, stage, readers[id])) return rewriter.Inline(std::move(stage));
    if (stage.role == ir::Role::kTemporary) {
      const auto [twin, is_new] =
          known.emplace(Definition(stage), rewriter.program().stages.size());
      if (!is_new) return rewriter.Alias(twin->second);
    }
    rewriter.Keep(std::move(stage));
  });
}

}  // namespace hone::graph
