// The rewrite that turns a division by a value that many elements share into multiplications.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/schedule/leaps.h"
#include "core/schedule/schedule.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;

// The reciprocal of a subnormal number overflows, so then both sides are scaled up first.
Expr TimesReciprocal(const Expr& x, const Expr& divisor) {
  const auto real = [&](double value) { return ir::Real(x->type, value); };
  const double smallest = x->type == ir::Type::kF32 ? std::numeric_limits<float>::min()
                                                    : std::numeric_limits<double>::min();
  if (divisor->op == Op::kConstant && std::abs(divisor->real()) >= smallest)
    return x * real(1 / divisor->real());
  const Expr scale =
      ir::Select(ir::Less(ir::Make(Op::kAbs, {divisor}), real(smallest)), real(0x1p64), real(1));
  return x * scale * (real(1) / (divisor * scale));
}

}  // namespace

absl::Status Schedule::Reciprocal(int id) {
  ir::Stage& stage = program_.stages[id];
  const auto refuse = [&](const std::string& reason) {
    return Refusal("`", stage.name, "` cannot multiply by a reciprocal: ", reason);
  };
  // Other readers of an inlined stage would keep the true quotient.
  if (std::ranges::count(steps_, StepKind::kInline, &Step::kind) > 0)
    return refuse("put this step before any `inline`");
  const auto divides = [](const Expr& node) {
    return node->op == Op::kDiv && ir::IsFloat(node->type);
  };
  const auto is_shared = [&](const Expr& node) {
    if (!divides(node) || ir::Contains(node[1], divides)) return false;
    for (int variable = 0; variable < stage.variable_count(); ++variable) {
      if (ir::Uses(node[0], variable) && !ir::Uses(node[1], variable)) return true;
    }
    return false;
  };
  if (!ir::Contains(stage.values[0], is_shared))
    return refuse("it has no division of floats by a value that its elements share");
  if (ReachesLeap(program_, id, is_shared))
    return refuse(absl::StrCat("the quotient ", kFeedsLeap));

  const auto replace = [&](const auto& self, const Expr& node) -> Expr {
    const Expr changed = ir::MapArgs(node, [&](const Expr& arg) { return self(self, arg); });
    return is_shared(node) ? TimesReciprocal(changed[0], changed[1]) : changed;
  };
  const Expr value = replace(replace, stage.values[0]);
  if (value->depth > ir::kMaxDepth || value->size > ir::kMaxSize)
    return refuse("its expression would be too large");
  stage.values[0] = value;
  return absl::OkStatus();
}

}  // namespace hone::schedule
