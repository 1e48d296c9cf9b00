#include "core/schedule/softmax.h"

#include <algorithm>
#include <optional>

#include "core/ir/sizes.h"
#include "core/schedule/schedule.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;

// How many element-wise stages the search looks into.
constexpr int kMaxStagesOpened = 16;

// Whether `stage` folds floats with `op` along one axis whose length is the same for every element.
bool FoldsOneAxis(const ir::Stage& stage, Op op) {
  return stage.reduction && stage.types.size() == 1 && ir::IsFloat(stage.types[0]) &&
         stage.reduction->combiner[0]->op == op && stage.reduction->axes.size() == 1 &&
         ir::IsPositiveSize(stage.reduction->axes[0].extent);
}

class Matcher {
 public:
  Matcher(const ir::Program& program, int stage, bool may_normalize)
      : program_(program), sum_(program.stages[stage]), may_normalize_(may_normalize) {}

  std::optional<SoftmaxSum> Run() {
    if (!FoldsOneAxis(sum_, Op::kAdd)) return std::nullopt;
    found_.term = Strip(sum_.values[0]);
    if (!found_.term.defined()) return std::nullopt;
    found_.is_total = found_.term->op == Op::kPartial && !found_.normalized &&
                      ir::ElementCount(sum_) == ir::ElementCount(program_.stages[found_.top]);
    return found_;
  }

 private:
  // `expr` as a SoftmaxSum's term, if the exponential is one of its factors.
  Expr Strip(const Expr& expr) {
    if (IsExponential(expr)) return ir::Partial(expr->type, 0, 0);
    if (expr->op == Op::kRead) return StripStage(expr);
    if (expr->op != Op::kMul && expr->op != Op::kDiv) return {};
    if (Expr left = Strip(expr[0]); left.defined()) {
      if (expr->op == Op::kMul || found_.normalized || !IsTotal(expr[1]))
        return ir::Make(expr->op, {left, expr[1]});
      found_.normalized = true;
      return left;
    }
    const Expr right = expr->op == Op::kMul ? Strip(expr[1]) : Expr();
    return right.defined() ? expr[0] * right : right;
  }

  Expr StripStage(const Expr& read) {
    const ir::Stage& stage = program_.stages[read->id];
    const auto is_plain = [](const Expr& index) { return index->args.empty(); };
    if (!stage.computed() || stage.reduction || !std::ranges::all_of(read->args, is_plain) ||
        ir::HasCheck(stage.values[read->component]) || ++opened_ > kMaxStagesOpened)
      return {};
    return Strip(ir::Substitute(stage.values[read->component], read->args));
  }

  bool IsExponential(const Expr& expr) {
    if (expr->op != Op::kExp || expr[0]->op != Op::kSub || expr[0][1]->op != Op::kRead)
      return false;
    const Expr& read = expr[0][1];
    const ir::Stage& top = program_.stages[read->id];
    if (!FoldsOneAxis(top, Op::kMax)) return false;
    std::vector<Expr> position = read->args;
    position.push_back(ir::Variable(sum_.rank()));
    std::vector<int> row;
    for (int n = 0; n < position.size(); ++n) {
      const Expr& index = position[n];
      if (n < top.rank() && ir::IsTrue(top.axes[n].extent) && index->args.empty()) {
        row.push_back(-1);
        continue;
      }
      if (index->op != Op::kVariable || std::ranges::count(row, index->id) > 0 ||
          sum_.axis(index->id).extent != top.axis(n).extent)
        return false;
      row.push_back(index->id);
    }
    if (ir::Substitute(top.values[0], position) != expr[0][0]) return false;
    row.pop_back();
    found_.top = read->id;
    found_.row = std::move(row);
    return true;
  }

  bool IsTotal(const Expr& read) const {
    if (!may_normalize_ || read->op != Op::kRead) return false;
    const std::optional<SoftmaxSum> total = Matcher(program_, read->id, false).Run();
    const auto same_row = [&](int its, int own) {
      return own < 0 || read[its] == ir::Variable(own);
    };
    return total && total->top == found_.top && total->is_total &&
           std::ranges::equal(total->row, found_.row, same_row);
  }

  const ir::Program& program_;
  const ir::Stage& sum_;
  const bool may_normalize_;
  int opened_ = 0;
  SoftmaxSum found_{};
};

bool DependsOn(const ir::Program& program, const Expr& expr, int source) {
  std::vector<bool> depends(program.stages.size());
  for (int id : ir::TopologicalOrder(program)) {
    depends[id] = id == source || std::ranges::any_of(ir::Producers(program.stages[id]),
                                                      [&](int from) { return depends[from]; });
  }
  return ir::Contains(expr,
                      [&](const Expr& node) { return node->op == Op::kRead && depends[node->id]; });
}

}  // namespace

absl::StatusOr<SoftmaxSum> FindSoftmaxSum(const ir::Program& program, int stage) {
  if (!FoldsOneAxis(program.stages[stage], Op::kAdd))
    return Refusal("it is not a sum of floats over one index with a fixed bound");
  const std::optional<SoftmaxSum> found = Matcher(program, stage, true).Run();
  if (!found) return Refusal("its term has no factor exp(x - m), where m is the greatest x");
  if (std::ranges::count(ir::TopologicalOrder(program), stage) == 0)
    return Refusal("no output needs it");
  if (DependsOn(program, found->term, found->top))
    return Refusal("another of its factors depends on `", program.stages[found->top].name, "`");
  return *found;
}

}  // namespace hone::schedule
