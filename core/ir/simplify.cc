// Facts::Simplify: the rules, one function for each kind of operation.
#include <algorithm>
#include <numeric>

#include "core/ir/facts.h"

namespace hone::ir {
namespace {

// Rewrites x / c * c * k + x % c * k as x * k.
Linear Recombine(Linear sum) {
  for (const auto& [atom, coefficient] : sum.terms) {
    if (atom->op != Op::kMod || !IsSize(atom[1]) || Facts().Bounds(atom[1]).min <= 0) continue;
    const Expr multiple = atom[0] / atom[1] * atom[1];
    const auto is_there = [&](const Linear::Term& term) {
      return sum.CoefficientOf(term.atom) == static_cast<__int128>(coefficient) * term.coefficient;
    };
    if (!std::ranges::all_of(Linear(multiple).terms, is_there)) continue;
    sum.Add(multiple + atom - atom[0], FloorDiv(coefficient, -1));
    return Recombine(std::move(sum));
  }
  return sum;
}

// Writes `sum` as multiple * divisor + rest, with as much as divides exactly in `multiple`.
std::pair<Linear, Linear> TakeMultiples(const Linear& sum, int64_t divisor) {
  Linear multiple;
  Linear rest;
  for (const auto& [atom, coefficient] : sum.terms) {
    if (coefficient % divisor == 0) {
      multiple.terms.push_back({atom, coefficient / divisor});
    } else {
      rest.terms.push_back({atom, coefficient});
    }
  }
  multiple.constant = FloorDiv(sum.constant, divisor);
  rest.constant = FloorMod(sum.constant, divisor);
  return {multiple, rest};
}

// `term` over `divisor`, if that is a product of some of its factors.
std::optional<Expr> Cancel(const Linear::Term& term, const Linear::Term& divisor) {
  if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient != 0) return std::nullopt;
  std::vector<Expr> factors = Factors(term.atom);
  for (const Expr& factor : Factors(divisor.atom)) {
    const auto same = std::ranges::find(factors, factor);
    if (same == factors.end()) return std::nullopt;
    factors.erase(same);
  }
  return std::ranges::fold_left(factors, Expr(term.coefficient / divisor.coefficient),
                                std::multiplies());
}

// The quotient of `sum` and the positive size `by`, if it takes no division to write.
std::optional<Expr> PlainQuotient(const Facts& facts, const Expr& sum, const Expr& by) {
  const Linear divisor(by);
  Linear multiple;
  if (divisor.terms.empty()) {
    multiple = TakeMultiples(Linear(sum), divisor.constant).first;
  } else {
    for (const Linear::Term& term : Linear(sum).terms)
      multiple.Add(Cancel(term, divisor.terms.back()).value_or(0), 1);
  }
  const Expr rest = Linear(sum - multiple.ToExpr() * by).ToExpr();
  if (!facts.Proves(And(LessEqual(0, rest), Less(rest, by)))) return std::nullopt;
  return multiple.ToExpr();
}

Expr SimplifyOpenDivision(const Facts& facts, const Expr& expr) {
  const Expr& sum = expr[0];
  const Expr& by = expr[1];
  const Interval range = facts.Bounds(by);
  if (range.min <= 0 || !range.modest() || !facts.Bounds(sum).modest()) return expr;
  const bool quotient = expr->op == Op::kDiv;
  if (const auto plain = PlainQuotient(facts, sum, by))
    return quotient ? *plain : Linear(sum - *plain * by).ToExpr();

  // A product divides a factor at a time.
  const Linear divisor(by);
  if (divisor.terms.size() != 1 || divisor.constant != 0) return expr;
  std::vector<Expr> factors = Factors(divisor.terms[0].atom);
  if (divisor.terms[0].coefficient > 1) factors.emplace_back(divisor.terms[0].coefficient);
  for (const Expr& factor : factors) {
    if (factors.size() == 1 || facts.Bounds(factor).min <= 0) break;
    const auto coarse = PlainQuotient(facts, sum, factor);
    const auto others = PlainQuotient(facts, by, factor);
    if (!coarse || !others) continue;
    const Expr reduced = Make(expr->op, {*coarse, *others});
    return facts.Simplify(quotient ? reduced : (reduced - *coarse) * factor + sum);
  }
  return expr;
}

Expr SimplifyDivision(const Facts& facts, const Expr& expr) {
  const bool quotient = expr->op == Op::kDiv;
  const auto divisor = AsInteger(expr[1]);
  if (!divisor) return IsSize(expr[1]) ? SimplifyOpenDivision(facts, expr) : expr;
  if (const auto value = AsInteger(expr[0]))
    return quotient ? FloorDiv(*value, *divisor) : FloorMod(*value, *divisor);
  const Linear sum(expr[0]);
  if (*divisor <= 0 || !facts.Bounds(sum).modest()) return expr;

  auto [multiple, rest] = TakeMultiples(sum, *divisor);
  const Interval range = facts.Bounds(rest);
  if (!range.modest()) return expr;
  if (const int64_t low = FloorDiv(range.min, *divisor); low == FloorDiv(range.max, *divisor)) {
    multiple.constant += low;
    rest.constant -= low * *divisor;
    return (quotient ? multiple : rest).ToExpr();
  }

  // (g * a + b) / (g * d) is a / d when 0 <= b < g.
  for (const Linear::Term& term : rest.terms) {
    const int64_t shared = std::gcd(term.coefficient % *divisor, *divisor);
    if (shared == 1) continue;
    const auto [coarse, fine] = TakeMultiples(rest, shared);
    if (!facts.Bounds(fine).within(0, shared - 1)) continue;
    const Expr reduced =
        SimplifyDivision(facts, Make(expr->op, {coarse.ToExpr(), *divisor / shared}));
    Linear result = quotient ? multiple : fine;
    result.Add(reduced, quotient ? 1 : shared);
    return result.ToExpr();
  }

  if (!quotient) return rest.ToExpr() % expr[1];
  multiple.Add(rest.ToExpr() / expr[1], 1);
  return multiple.ToExpr();
}

// The bounds of a - b, or all of i64 if that could overflow.
Interval Difference(const Facts& facts, const Expr& a, const Expr& b) {
  const Interval left = facts.Bounds(a);
  const Interval right = facts.Bounds(b);
  if (!left.modest() || !right.modest()) {
    if (left.max < right.min) return {.max = -1};
    if (left.max == right.min) return {.max = 0};
    if (left.min == right.max) return {.min = 0};
    return left.min > right.max ? Interval{.min = 1} : Interval{};
  }
  Linear gap(a);
  gap.Add(b, -1);
  const Interval joint = facts.Bounds(gap);
  return {std::max(joint.min, left.min - right.max), std::min(joint.max, left.max - right.min)};
}

// Whether `a` is a quotient or a remainder by a size, and less than the size `b`. One is open.
bool IsLesserDigit(const Facts& facts, const Expr& a, const Expr& b) {
  if ((a->op != Op::kDiv && a->op != Op::kMod) || (!HasDimension(a[1]) && !HasDimension(b)) ||
      !IsSize(a[1]) || !IsSize(b) || facts.Bounds(a[1]).min <= 0)
    return false;
  if (a->op == Op::kMod) return facts.Proves(LessEqual(a[1], b));
  return facts.Bounds(b * a[1]).modest() && facts.Proves(Less(a[0], b * a[1]));
}

Expr SimplifyComparison(const Facts& facts, const Expr& expr) {
  if (expr->op == Op::kLess && IsLesserDigit(facts, expr[0], expr[1])) return Boolean(true);
  const Interval gap = Difference(facts, expr[0], expr[1]);
  if (expr->op == Op::kLess || expr->op == Op::kLessEqual) {
    const int64_t limit = expr->op == Op::kLess ? -1 : 0;
    if (gap.max <= limit) return Boolean(true);
    return gap.min > limit ? Boolean(false) : expr;
  }
  if (gap.within(0, 0)) return Boolean(expr->op == Op::kEqual);
  return gap.min > 0 || gap.max < 0 ? Boolean(expr->op == Op::kNotEqual) : expr;
}

Expr SimplifyExtreme(const Facts& facts, const Expr& expr) {
  const Interval gap = Difference(facts, expr[0], expr[1]);
  if (gap.max <= 0) return expr[expr->op == Op::kMin ? 0 : 1];
  return gap.min >= 0 ? expr[expr->op == Op::kMin ? 1 : 0] : expr;
}

Expr SimplifyLogic(const Expr& expr) {
  if (expr->op == Op::kNot) {
    if (const auto value = AsInteger(expr[0])) return Boolean(*value == 0);
    return expr[0]->op == Op::kNot ? expr[0][0] : expr;
  }
  const int64_t decisive = expr->op == Op::kOr;
  if (AsInteger(expr[0])) return expr[0]->bits == decisive ? expr[0] : expr[1];
  if (!AsInteger(expr[1])) return expr;
  if (expr[1]->bits != decisive) return expr[0];
  return HasCheck(expr[0]) ? expr : expr[1];
}

// Simplifies the root of `expr`, whose operands are simple already.
Expr SimplifyRoot(const Facts& facts, const Expr& expr) {
  if (expr->lanes > 1) return expr;
  const bool of_indices = !expr->args.empty() && expr[0]->type == Type::kI64;
  switch (expr->op) {
    case Op::kSelect:
      if (AsInteger(expr[0])) return expr[IsTrue(expr[0]) ? 1 : 2];
      return expr;
    case Op::kAnd:
    case Op::kOr:
    case Op::kNot:
      return SimplifyLogic(expr);
    case Op::kCast:
      if (const auto value = AsInteger(expr[0]); value && IsInteger(expr->type))
        return Integer(expr->type, *value);
      return expr;
    case Op::kChecked:
      if (HasDimension(expr[1]))
        return facts.Proves(And(LessEqual(0, expr[0]), Less(expr[0], expr[1]))) ? expr[0] : expr;
      return facts.Bounds(expr[0]).within(0, facts.Bounds(expr[1]).min - 1) ? expr[0] : expr;
    case Op::kVariable:
    case Op::kDimension: {
      const Interval range = facts.Bounds(expr);
      return range.min == range.max ? Expr(range.min) : expr;
    }
    case Op::kMul:
      return of_indices ? Linear(expr).ToExpr() : expr;
    case Op::kDiv:
    case Op::kMod:
      return of_indices && !HasCheck(expr) ? SimplifyDivision(facts, expr) : expr;
    case Op::kMin:
    case Op::kMax:
      return of_indices && !HasCheck(expr) ? SimplifyExtreme(facts, expr) : expr;
    case Op::kEqual:
    case Op::kNotEqual:
    case Op::kLess:
    case Op::kLessEqual:
      return of_indices && !HasCheck(expr) ? SimplifyComparison(facts, expr) : expr;
    default:
      return expr;
  }
}

}  // namespace

Expr Facts::Simplify(const Expr& expr) const {
  const bool additive = expr->op == Op::kAdd || expr->op == Op::kSub || expr->op == Op::kNegate;
  if (additive && expr->type == Type::kI64 && expr->lanes == 1) {
    Linear given(expr);
    Linear sum;
    sum.constant = given.constant;
    for (const auto& [atom, coefficient] : given.terms) sum.Add(Simplify(atom), coefficient);
    sum = Recombine(std::move(sum));
    if (!non_negative_.empty() && !sum.terms.empty()) {
      const Interval range = Bounds(sum);
      if (range.min == range.max && !HasCheck(expr)) return range.min;
    }
    return sum.ToExpr();
  }
  return SimplifyRoot(*this, MapArgs(expr, [&](const Expr& arg) { return Simplify(arg); }));
}

}  // namespace hone::ir
