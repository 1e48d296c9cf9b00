#include "core/language/witness.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "core/language/literal.h"

namespace hone::language {
namespace {

using ir::Expr;

// How many values one search may try.
constexpr int kMaxSteps = 1024;

enum class Strategy : uint8_t { kHighCorners, kLowCorners, kEverywhere };

// Gives the scope's indices values, outermost first.
struct Search {
  Expr Evaluate(const Expr& expr) {
    budget -= expr->size;
    return Rewrite(expr, [&](const Expr& node) {
      return node->op == ir::Op::kVariable ? values[node->id] : Fold(node);
    });
  }

  bool Matters(int variable, size_t position) const {
    return Uses(index, variable) ||
           std::any_of(scope.entries().begin() + position, scope.entries().end(),
                       [&](const Scope::Entry& entry) { return Uses(entry.expr, variable); });
  }

  bool From(size_t position, const ir::Facts& facts) {
    if (position == scope.entries().size()) {
      const std::optional<int64_t> value = AsInteger(Evaluate(index));
      return always_outside || (value && (*value < 0 || *value >= extent));
    }
    const Scope::Entry& entry = scope.entries()[position];
    const std::optional<int64_t> known = AsInteger(Evaluate(entry.expr));
    if (known ? *known <= 0 : !always_outside) return false;
    if (entry.binding == nullptr) return From(position + 1, facts);

    const int id = entry.binding->variable;
    const ir::Interval range = facts.Bounds(ir::Variable(id));
    const int64_t low = std::max<int64_t>(range.min, 0);
    const int64_t high =
        Matters(id, position) ? std::min(range.max, known.value_or(entry.box) - 1) : low;
    const auto tries = [&](int64_t value) {
      if (value < low || value > high || value >= known.value_or(entry.box) || --steps < 0 ||
          budget < 0)
        return false;
      values[id] = value;
      ir::Facts fixed = facts;
      fixed.Assume(Equal(ir::Variable(id), value));
      return From(position + 1, fixed);
    };
    if (strategy != Strategy::kEverywhere) {
      const bool rises = Stride(index, id).value_or(1) >= 0;
      const bool high_first = rises == (strategy == Strategy::kHighCorners);
      return tries(high_first ? high : low) || (low < high && tries(high_first ? low : high));
    }
    for (int64_t value = low; value <= high && value - low < steps; ++value) {
      if (tries(value)) return true;
    }
    return false;
  }

  std::string Describe() {
    const std::optional<int64_t> value = AsInteger(Evaluate(index));
    if (!value) return "is never in range";
    std::string text = absl::StrFormat("is %d", *value);
    std::string_view separator = " when";
    for (const Scope::Entry& entry : scope.entries()) {
      if (entry.binding == nullptr || !Uses(index, entry.binding->variable)) continue;
      absl::StrAppendFormat(&text, "%s %s = %d", separator, entry.binding->word,
                            values[entry.binding->variable]->bits);
      separator = ",";
    }
    return text;
  }

  const Expr& index;
  int64_t extent;
  const Scope& scope;
  int64_t& budget;
  bool always_outside;  // Then no data can excuse the read, unless by never reaching it.
  Strategy strategy;
  int steps = kMaxSteps;
  std::array<Expr, kMaxIndices> values;
};

}  // namespace

std::optional<std::string> FindWitness(const Expr& index, int64_t extent, const Scope& scope,
                                       int64_t& budget) {
  const ir::Interval range = scope.Bounds(index);
  const bool always_outside = range.max < 0 || range.min >= extent;
  if (budget < 0 || (!always_outside && DependsOnData(index))) return std::nullopt;
  for (Strategy strategy : {Strategy::kHighCorners, Strategy::kLowCorners, Strategy::kEverywhere}) {
    Search search{index, extent, scope, budget, always_outside, strategy};
    if (search.From(0, scope.facts())) return search.Describe();
  }
  return std::nullopt;
}

}  // namespace hone::language
