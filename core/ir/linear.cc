#include "core/ir/linear.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace hone::ir {
namespace {

// In nodes. Multiplying out more could take exponential time.
constexpr int kLargestProduct = 64;

int64_t MultiplyAdd(uint64_t a, uint64_t b, uint64_t c) { return static_cast<int64_t>(a * b + c); }

int LastVariable(const Expr& expr) {
  int last = expr->op == Op::kVariable ? expr->id : -1;
  for (const Expr& arg : expr->args) last = std::max(last, LastVariable(arg));
  return last;
}

std::pair<int, uint64_t> Rank(const Expr& atom) { return {LastVariable(atom), atom->hash}; }

void AddTerm(Linear& sum, const Expr& atom, int64_t coefficient) {
  if (coefficient == 0) return;
  auto* same = std::ranges::find(sum.terms, atom, &Linear::Term::atom);
  if (same != sum.terms.end()) {
    same->coefficient = MultiplyAdd(1, same->coefficient, coefficient);
    if (same->coefficient == 0) sum.terms.erase(same);
    return;
  }
  const auto rank = Rank(atom);
  auto* place = sum.terms.end();
  while (place != sum.terms.begin() && Rank(place[-1].atom) > rank) --place;
  sum.terms.insert(place, {atom, coefficient});
}

bool IsOpenSize(const Expr& expr) { return HasDimension(expr) && IsSize(expr); }

Expr ProductOf(const Expr& a, const Expr& b) {
  std::vector<Expr> factors = Factors(a);
  factors.append_range(Factors(b));
  std::ranges::sort(factors, {},
                    [](const Expr& factor) { return std::pair(IsSize(factor), factor->hash); });
  return *std::ranges::fold_left_first(factors, std::multiplies());
}

void AddProduct(Linear& sum, const Linear& a, const Linear& b, int64_t scale) {
  sum.Add(a, MultiplyAdd(scale, b.constant, 0));
  for (const auto& [right, times] : b.terms) {
    const int64_t factor = MultiplyAdd(scale, times, 0);
    AddTerm(sum, right, MultiplyAdd(factor, a.constant, 0));
    for (const auto& [left, coefficient] : a.terms)
      AddTerm(sum, ProductOf(left, right), MultiplyAdd(factor, coefficient, 0));
  }
}

}  // namespace

int64_t FloorDiv(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return MultiplyAdd(a, b, 0);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t FloorMod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

int64_t SaturatingProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<int64_t>::max() : product;
}

Linear::Linear(const Expr& index) { Add(index, 1); }

void Linear::Add(const Expr& index, int64_t scale) {
  switch (index->op) {
    case Op::kConstant:
      constant = MultiplyAdd(index->bits, scale, constant);
      return;
    case Op::kAdd:
    case Op::kSub:
      Add(index[0], scale);
      Add(index[1], MultiplyAdd(scale, index->op == Op::kAdd ? 1 : -1, 0));
      return;
    case Op::kNegate:
      Add(index[0], MultiplyAdd(scale, -1, 0));
      return;
    case Op::kMul:
      for (int side : {1, 0}) {
        if (const auto factor = AsInteger(index[side])) {
          Add(index[1 - side], MultiplyAdd(scale, *factor, 0));
          return;
        }
      }
      if (index->size <= kLargestProduct && std::ranges::any_of(index->args, IsOpenSize))
        return AddProduct(*this, Linear(index[0]), Linear(index[1]), scale);
      [[fallthrough]];
    default:
      AddTerm(*this, index, scale);
  }
}

void Linear::Add(const Linear& other, int64_t scale) {
  for (const Term& term : other.terms)
    AddTerm(*this, term.atom, MultiplyAdd(term.coefficient, scale, 0));
  constant = MultiplyAdd(other.constant, scale, constant);
}

int64_t Linear::CoefficientOf(const Expr& atom) const {
  const auto* term = std::ranges::find(terms, atom, &Term::atom);
  return term == terms.end() ? 0 : term->coefficient;
}

int64_t Linear::Divisor() const {
  int64_t divisor = 0;
  for (const Term& term : terms) {
    if (term.coefficient == std::numeric_limits<int64_t>::min()) return 1;
    divisor = std::gcd(divisor, term.coefficient);
  }
  return divisor;
}

Expr Linear::ToExpr() const {
  Expr sum;
  for (const auto& [atom, coefficient] : terms) {
    const Expr term = coefficient == 1 ? atom : atom * coefficient;
    sum = sum.defined() ? sum + term : term;
  }
  if (!sum.defined()) return constant;
  return constant == 0 ? sum : sum + constant;
}

std::vector<Expr> Factors(const Expr& atom) {
  if (atom->op != Op::kMul || !IsOpenSize(atom[1])) return {atom};
  std::vector<Expr> factors = Factors(atom[0]);
  factors.push_back(atom[1]);
  return factors;
}

std::optional<Expr> OpenStride(const Expr& index, int variable) {
  Linear stride;
  for (const auto& [atom, coefficient] : Linear(index).terms) {
    if (!Uses(atom, variable)) continue;
    const std::vector<Expr> factors = Factors(atom);
    if (factors[0]->op != Op::kVariable) return std::nullopt;
    stride.Add(Substitute(atom, variable, 1), coefficient);
  }
  return stride.ToExpr();
}

std::optional<int64_t> Stride(const Expr& index, int variable) {
  int64_t stride = 0;
  for (const auto& [atom, coefficient] : Linear(index).terms) {
    if (!Uses(atom, variable)) continue;
    if (atom->op != Op::kVariable) return std::nullopt;
    stride = coefficient;
  }
  return stride;
}

}  // namespace hone::ir
