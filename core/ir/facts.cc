#include "core/ir/facts.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <ranges>

namespace hone::ir {
namespace {

using Wide = __int128;

// How many facts one proof may chain.
constexpr int kEffort = 2;

// These keep the cost of an answer low, whatever the program.
constexpr int kMaxProofDepth = 16;
constexpr size_t kMaxFacts = 48;

// Coefficients past this take no part in proofs, so that scaling a fact cannot overflow.
constexpr int64_t kMaxCoefficient = int64_t{1} << 40;

Interval RangeOf(Type type) {
  if (type == Type::kBool) return {0, 1};
  if (Bytes(type) == 8) return {};
  const int64_t count = int64_t{1} << Bits(type);
  return IsSigned(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

// [min, max], unless that wraps in `type`.
Interval Fit(Type type, Wide min, Wide max) {
  const Interval all = RangeOf(type);
  if (min < all.min || max > all.max) return all;
  return {static_cast<int64_t>(min), static_cast<int64_t>(max)};
}

Interval Hull(Type type, std::array<Wide, 4> corners) {
  return Fit(type, std::ranges::min(corners), std::ranges::max(corners));
}

Interval BinaryBounds(Op op, Type type, Interval a, Interval b) {
  if (type == Type::kU64 && (a.min < 0 || b.min < 0)) return {};
  switch (op) {
    case Op::kAdd:
      return Fit(type, Wide{a.min} + b.min, Wide{a.max} + b.max);
    case Op::kSub:
      return Fit(type, Wide{a.min} - b.max, Wide{a.max} - b.min);
    case Op::kMul:
      return Hull(type, {Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min,
                         Wide{a.max} * b.max});
    case Op::kDiv:
      if (b.min <= 0) break;
      return Hull(type, {FloorDiv(a.min, b.min), FloorDiv(a.min, b.max), FloorDiv(a.max, b.min),
                         FloorDiv(a.max, b.max)});
    case Op::kMod:
      if (b.min < 0) break;
      return {0, std::min(std::max<int64_t>(b.max - 1, 0), a.min >= 0 ? a.max : b.max)};
    case Op::kMin:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::kMax:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::kBitAnd:
      if (a.min < 0 && b.min < 0) break;
      return {0, a.min < 0 ? b.max : b.min < 0 ? a.max : std::min(a.max, b.max)};
    case Op::kShiftRight:
      if (!b.within(0, Bits(type) - 1)) break;
      return Hull(type, {a.min >> b.min, a.min >> b.max, a.max >> b.min, a.max >> b.max});
    default:
      break;
  }
  return RangeOf(type);
}

bool Small(const Linear& sum) {
  return std::ranges::all_of(sum.terms, [](const Linear::Term& term) {
    return term.coefficient > -kMaxCoefficient && term.coefficient < kMaxCoefficient;
  });
}

}  // namespace

// What one question may still spend. Using a fact takes the bounds of its terms, which may use
// facts in turn, so both the depth and the total are limited.
struct Facts::Reach {
  static constexpr int kUses = 64;

  int* uses;
  int levels = 2;
};

Interval Facts::Bounds(const Expr& expr) const {
  int uses = Reach::kUses;
  return Bounds(expr, {&uses});
}

Interval Facts::Bounds(const Linear& sum) const {
  int uses = Reach::kUses;
  return Bounds(sum, {&uses});
}

Interval Facts::TermwiseBounds(const Linear& sum) const {
  int uses = Reach::kUses;
  return TermwiseBounds(sum, {&uses});
}

Interval& Facts::Entry(int variable) {
  auto found = std::ranges::lower_bound(variables_, variable, {}, &Range::first);
  if (found == variables_.end() || found->first != variable)
    found = variables_.emplace(found, variable, Interval());
  return found->second;
}

void Facts::Bind(int variable, const Expr& extent) {
  const int64_t most = std::max<int64_t>(Bounds(extent).max, 1);
  Entry(variable) = {0, most - 1};
  std::erase_if(non_negative_, [&](const Linear& sum) {
    return std::ranges::any_of(sum.terms,
                               [&](const auto& term) { return Uses(term.atom, variable); });
  });
  if (!AsInteger(extent)) Assume(Less(Variable(variable), extent));
}

void Facts::Fix(int variable, int64_t value) { Entry(variable) = {value, value}; }

void Facts::Assume(const Expr& condition) {
  const bool negated = condition->op == Op::kNot;
  const Expr& test = negated ? condition[0] : condition;
  if (test->op == (negated ? Op::kOr : Op::kAnd)) {
    for (const Expr& part : test->args) Assume(negated ? Not(part) : part);
    return;
  }
  if (test->op == Op::kNot) return Assume(test[0]);
  if (test->op < Op::kEqual || test->op > Op::kLessEqual || test[0]->type != Type::kI64) return;

  Linear left(test[0]);
  Linear right(test[1]);
  if (!TermwiseBounds(left).modest() || !TermwiseBounds(right).modest()) return;
  if (negated) std::swap(left, right);
  Linear gap = right;
  gap.Add(left, -1);
  if (test->op == (negated ? Op::kEqual : Op::kNotEqual)) {
    // Being unequal teaches something only at the end of a range.
    const Interval range = Bounds(gap);
    if (range.min != 0 && range.max != 0) return;
    Linear away;
    away.Add(gap, range.min == 0 ? 1 : -1);
    away.constant -= 1;
    return AssumeNonNegative(away);
  }
  if (test->op == (negated ? Op::kNotEqual : Op::kEqual)) {
    left.Add(right, -1);
    AssumeNonNegative(left);
  }
  if (test->op == (negated ? Op::kLessEqual : Op::kLess)) gap.constant -= 1;
  AssumeNonNegative(gap);
}

void Facts::AssumeNonNegative(Linear sum) {
  if (sum.terms.empty() || !Small(sum) || !TermwiseBounds(sum).modest()) return;
  const int64_t divisor = sum.Divisor();
  for (Linear::Term& term : sum.terms) term.coefficient /= divisor;
  sum.constant = FloorDiv(sum.constant, divisor);

  if (const auto& [atom, sign] = sum.terms[0];
      sum.terms.size() == 1 && (atom->op == Op::kVariable || atom->op == Op::kDimension)) {
    Interval& range = Entry(atom->op == Op::kVariable ? atom->id : ~atom->id);
    if (sign > 0) range.min = std::max(range.min, -sum.constant);
    if (sign < 0) range.max = std::min(range.max, sum.constant);
    return;
  }
  const auto known = std::ranges::find(non_negative_, sum.terms, &Linear::terms);
  if (known != non_negative_.end()) {
    if (known->constant <= sum.constant) return;
    non_negative_.erase(known);
  }
  if (non_negative_.size() == kMaxFacts) return;
  non_negative_.push_back(sum);

  // What holds of a minimum, a maximum or a quotient says something of its operands.
  for (const auto& [atom, coefficient] : sum.terms) {
    if (atom->op != Op::kDiv && atom->op != (coefficient > 0 ? Op::kMin : Op::kMax)) continue;
    if (!Bounds(atom[0]).modest() || !Bounds(atom[1]).modest()) continue;
    Linear rest = sum;
    rest.Add(atom, -coefficient);
    if (atom->op != Op::kDiv) {
      for (const Expr& side : atom->args) {
        Linear implied = rest;
        implied.Add(side, coefficient);
        AssumeNonNegative(implied);
      }
      return;
    }
    const int64_t by = AsInteger(atom[1]).value_or(0);
    const Interval others = TermwiseBounds(rest);
    if (by <= 0 || by > (1 << 20) || std::abs(coefficient) != 1 ||
        !others.within(-kMaxCoefficient, kMaxCoefficient))
      continue;
    Linear implied;
    implied.Add(rest, by);
    implied.Add(atom[0], coefficient);
    if (coefficient < 0) implied.constant += by - 1;
    AssumeNonNegative(implied);
    if (!HasDimension(atom)) return;
  }
}

Interval Facts::AtomBounds(const Expr& atom, Reach reach) const {
  const Interval all = RangeOf(atom->type);
  if (atom->lanes > 1) return all;
  const auto known = [&](int id) {
    const auto found = std::ranges::lower_bound(variables_, id, {}, &Range::first);
    return found != variables_.end() && found->first == id ? found->second : all;
  };
  switch (atom->op) {
    case Op::kConstant:
      return {atom->bits, atom->bits};
    case Op::kVariable:
      return known(atom->id);
    case Op::kDimension: {
      const Interval range = known(~atom->id);
      return {std::max<int64_t>(range.min, atom->component), std::min(range.max, atom->bits)};
    }
    case Op::kChecked:
      return {0, std::max<int64_t>(Bounds(atom[1], reach).max, 1) - 1};
    case Op::kSelect: {
      const Interval a = Bounds(atom[1], reach);
      const Interval b = Bounds(atom[2], reach);
      return {std::min(a.min, b.min), std::max(a.max, b.max)};
    }
    case Op::kCast: {
      if (IsFloat(atom[0]->type)) return all;
      const Interval from = Bounds(atom[0], reach);
      return Fit(atom->type, from.min, from.max);
    }
    case Op::kAbs: {
      const Interval from = Bounds(atom[0], reach);
      if (IsUnsigned(atom->type)) return from;
      return Fit(atom->type, 0, std::max(-Wide{from.min}, Wide{from.max}));
    }
    default:
      if (atom->op < Op::kAdd || atom->op > Op::kShiftRight) return all;
      return BinaryBounds(atom->op, atom->type, Bounds(atom[0], reach), Bounds(atom[1], reach));
  }
}

Interval Facts::TermwiseBounds(const Linear& sum, Reach reach) const {
  Interval total{sum.constant, sum.constant};
  for (const auto& [atom, coefficient] : sum.terms) {
    const Interval term =
        BinaryBounds(Op::kMul, Type::kI64, AtomBounds(atom, reach), {coefficient, coefficient});
    total = BinaryBounds(Op::kAdd, Type::kI64, total, term);
  }
  return total;
}

int64_t Facts::LowerBound(const Linear& sum, int effort, Reach reach) const {
  const Interval termwise = TermwiseBounds(sum, reach);
  if (!termwise.modest()) return Interval().min;
  int64_t best = termwise.min;
  if (effort == 0 || !Small(sum)) return best;

  // sum = (sum - k * fact) + k * fact, and the second part is not negative.
  for (const Linear& fact : non_negative_) {
    const auto& [atom, coefficient] = fact.terms.back();
    const int64_t own = sum.CoefficientOf(atom);
    const int64_t times = own / coefficient;
    if (times <= 0 || times > (1 << 20) || std::abs(fact.constant) > kMaxCoefficient) continue;
    // A fact about the very same terms costs nothing, so what was assumed is always proved.
    const auto is_scaled = [&](const Linear::Term& own_term, const Linear::Term& term) {
      return own_term.coefficient == times * term.coefficient && own_term.atom == term.atom;
    };
    if (!std::ranges::equal(sum.terms, fact.terms, is_scaled) && --*reach.uses < 0) continue;
    Linear rest = sum;
    rest.Add(fact, -times);
    best = std::max(best, LowerBound(rest, effort - 1, reach));
  }
  return best;
}

// A count of tiles along an open extent is a quotient, and says most once it is multiplied out:
// x / c * c is from x - c + 1 to x.
Interval Facts::UndividedBounds(const Linear& sum, Reach reach) const {
  constexpr int64_t kMost = 1 << 16;
  const auto is_count = [](const Linear::Term& term) {
    const int64_t by = term.atom->op == Op::kDiv ? AsInteger(term.atom[1]).value_or(0) : 0;
    return HasDimension(term.atom) && by > 0 && by < kMost && term.coefficient > -kMost &&
           term.coefficient < kMost;
  };
  const auto* term = std::ranges::find_if(sum.terms, is_count);
  if (term == sum.terms.end() || --*reach.uses < 0) return {};
  const auto& [atom, times] = *term;
  const int64_t by = atom[1]->bits;
  Linear rest = sum;
  rest.Add(atom, -times);
  const Linear dividend(atom[0]);
  if (!TermwiseBounds(rest, reach).within(-kMaxCoefficient, kMaxCoefficient) ||
      !TermwiseBounds(dividend, reach).within(-kMaxCoefficient, kMaxCoefficient))
    return {};
  Linear scaled;
  scaled.Add(rest, by);
  scaled.Add(dividend, times);
  const Interval range = Bounds(scaled, reach);
  if (!range.modest()) return {};
  const int64_t lost = -times * (by - 1);
  return {CeilDiv(range.min + std::min<int64_t>(lost, 0), by),
          FloorDiv(range.max + std::max<int64_t>(lost, 0), by)};
}

// (H - 2) * (W - 2) has terms of both signs once it is multiplied out. With each size counted from
// its least, it has only positive ones.
Interval Facts::ShiftedBounds(const Linear& sum, Reach reach) const {
  const auto is_product = [](const Expr& atom) { return atom->op == Op::kMul && IsSize(atom); };
  if (std::ranges::none_of(sum.terms, is_product, &Linear::Term::atom)) return {};
  constexpr int kFirstStandIn = 1 << 10;  // No program has such a dimension.
  std::vector<Expr> seen;
  const auto shifted = [&](const Expr& factor) {
    const Interval range = AtomBounds(factor, reach);
    if (!IsSize(factor) || !range.modest() || range.min > range.max) return factor;
    if (!std::ranges::contains(seen, factor)) seen.push_back(factor);
    const int id = kFirstStandIn + static_cast<int>(std::ranges::find(seen, factor) - seen.begin());
    return Open(id, 0, range.max - range.min) + range.min;
  };
  Linear total(sum.constant);
  for (const auto& [atom, coefficient] : sum.terms) {
    total.Add(*std::ranges::fold_left_first(Factors(atom) | std::views::transform(shifted),
                                            std::multiplies()),
              coefficient);
  }
  return TermwiseBounds(total, reach);
}

// A sum with the greater of two sizes in it is the greater of two sums, as T - max(T - 3, 0) is the
// lesser of 3 and T.
Interval Facts::BoundsBySides(const Linear& sum, Reach reach) const {
  const auto chooses = [](const Expr& atom) {
    return (atom->op == Op::kMin || atom->op == Op::kMax) && IsSize(atom);
  };
  const auto* term = std::ranges::find_if(sum.terms, chooses, &Linear::Term::atom);
  if (term == sum.terms.end()) return {};
  *reach.uses -= 2;
  if (*reach.uses < 0) return {};
  std::array<Interval, 2> sides;
  for (const int side : {0, 1}) {
    Linear one = sum;
    one.Add(term->atom[side] - term->atom, term->coefficient);
    sides[side] = Bounds(one, reach);
    if (!Bounds(term->atom[side], reach).within(-kMaxCoefficient, kMaxCoefficient) ||
        !sides[side].modest() || term->coefficient > 1 << 16 || term->coefficient < -(1 << 16))
      return {};
  }
  const bool greater = (term->atom->op == Op::kMax) == (term->coefficient > 0);
  return BinaryBounds(greater ? Op::kMax : Op::kMin, Type::kI64, sides[0], sides[1]);
}

Interval Facts::Bounds(const Linear& sum, Reach reach) const {
  Interval range = TermwiseBounds(sum, reach);
  if (sum.terms.size() > 1 && std::ranges::any_of(sum.terms, HasDimension, &Linear::Term::atom)) {
    for (const auto way : {&Facts::UndividedBounds, &Facts::ShiftedBounds, &Facts::BoundsBySides}) {
      if (range.min >= range.max) break;
      const Interval other = (this->*way)(sum, reach);
      range = {std::max(range.min, other.min), std::min(range.max, other.max)};
    }
  }
  if (reach.levels == 0 || non_negative_.empty() || !range.modest() || range.min >= range.max)
    return range;
  --reach.levels;
  Linear negated;
  negated.Add(sum, -1);
  range.min = std::max(range.min, LowerBound(sum, kEffort, reach));
  range.max = -std::max(-range.max, LowerBound(negated, kEffort, reach));

  // The sum moves in steps of its coefficients' divisor.
  const int64_t step = sum.Divisor();
  range.min += FloorMod(FloorMod(sum.constant, step) - range.min, step);
  range.max -= FloorMod(range.max - FloorMod(sum.constant, step), step);
  return range;
}

Interval Facts::Bounds(const Expr& expr, Reach reach) const {
  if (expr->depth > kMaxProofDepth) reach.levels = 0;
  if (expr->type != Type::kI64 || expr->op == Op::kConstant || expr->lanes > 1)
    return AtomBounds(expr, reach);
  return Bounds(Linear(expr), reach);
}

}  // namespace hone::ir
