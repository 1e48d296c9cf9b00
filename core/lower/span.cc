#include "core/lower/span.h"

#include <algorithm>
#include <limits>

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;

// Keeps a long chain of stages, each placed in the last, from growing ever larger starts.
constexpr int kMaxBeginSize = 200;

// The bounds of `gap`, taking each side of a minimum or a maximum in turn: what a clamp takes from
// one start, it often takes from the other too.
ir::Interval ShiftByCases(const ir::Facts& facts, const Expr& gap, int clamps) {
  const ir::Linear sum(facts.Simplify(gap));
  for (const auto& [atom, coefficient] : sum.terms) {
    if (clamps == 0 || (atom->op != Op::kMin && atom->op != Op::kMax)) continue;
    ir::Interval all{std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min()};
    for (int side : {0, 1}) {
      ir::Facts known = facts;
      known.Assume(ir::LessEqual(atom[side], atom[1 - side]));
      const ir::Interval one = ShiftByCases(known, gap, clamps - 1);
      all = {std::min(all.min, one.min), std::max(all.max, one.max)};
    }
    return all;
  }
  return facts.Bounds(sum);
}

ir::Interval Shift(const ir::Facts& facts, const Expr& gap) {
  ir::Facts few;  // Cheap to copy, unlike those of the whole program.
  ir::Visit(gap, [&](const Expr& node) {
    if (node->op == Op::kVariable) few.Bind(node->id, facts.Bounds(node).max + 1);
  });
  return ShiftByCases(few, gap, 3);
}

class Analysis {
 public:
  Analysis(const ir::Facts& facts, absl::Span<const int> fixed) : facts_(facts), fixed_(fixed) {}

  std::optional<Span> OfSum(const Expr& index) const {
    if (!facts_.Bounds(index).modest()) return std::nullopt;
    const ir::Linear sum(index);
    Span total{sum.constant, 1};
    for (const auto& [atom, coefficient] : sum.terms) {
      if (!facts_.Bounds(atom * coefficient).modest()) return std::nullopt;
      const Span term = OfAtom(atom);
      const int64_t reach = (term.size - 1) * coefficient;
      total.begin = total.begin + term.begin * coefficient + std::min<int64_t>(reach, 0);
      total.size += std::abs(reach);
    }
    total.begin = facts_.Simplify(total.begin);
    return total;
  }

 private:
  bool IsFixed(const Expr& expr) const {
    return !ir::Contains(expr, [&](const Expr& node) {
      return node->op == Op::kRead || node->op == Op::kChecked ||
             (node->op == Op::kVariable && std::ranges::count(fixed_, node->id) == 0);
    });
  }

  Span OfAtom(const Expr& atom) const {
    if (IsFixed(atom)) return {atom, 1};
    const ir::Interval range = facts_.Bounds(atom);
    const Span anywhere{range.min, range.max - range.min + 1};
    const std::optional<Span> near = Follow(atom);
    return near && near->size < anywhere.size ? *near : anywhere;
  }

  // The span of an operation that never decreases as its operands grow.
  std::optional<Span> Follow(const Expr& atom) const {
    if (atom->op != Op::kDiv && atom->op != Op::kMin && atom->op != Op::kMax) return std::nullopt;
    const std::optional<Span> left = OfSum(atom[0]);
    const std::optional<Span> right = OfSum(atom[1]);
    if (!left || !right) return std::nullopt;
    const Expr begin = ir::Make(atom->op, {left->begin, right->begin});
    if (atom->op != Op::kDiv) return Span{begin, std::max(left->size, right->size)};
    const int64_t divisor = ir::AsInteger(atom[1]).value_or(0);
    if (divisor <= 0 || divisor > int64_t{1} << 60) return std::nullopt;
    const int64_t offset = facts_.Bounds(facts_.Simplify(left->begin % divisor)).max;
    return Span{begin, (offset + left->size - 1) / divisor + 1};
  }

  const ir::Facts& facts_;
  absl::Span<const int> fixed_;
};

}  // namespace

Span Cover(const ir::Facts& facts, absl::Span<const Expr> indices, int64_t extent,
           absl::Span<const int> fixed) {
  Span whole{0, extent};
  std::optional<Span> all;
  for (const Expr& index : indices) {
    const std::optional<Span> one = Analysis(facts, fixed).OfSum(facts.Simplify(index));
    if (!one) return whole;
    if (!all) all = one;
    const ir::Interval shift = Shift(facts, one->begin - all->begin);
    if (!shift.modest()) return whole;
    const int64_t low = std::min<int64_t>(shift.min, 0);
    all = {facts.Simplify(all->begin + low), std::max(all->size, shift.max + one->size) - low};
    if (all->size >= extent || all->begin->size > kMaxBeginSize) return whole;
  }
  return all.value_or(whole);
}

}  // namespace hone::lower
