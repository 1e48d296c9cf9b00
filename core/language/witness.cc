#include "core/language/witness.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "core/ir/sizes.h"
#include "core/language/literal.h"

namespace hone::language {
namespace {

using ir::Expr;

// How many values one search may try.
constexpr int kMaxSteps = 1024;
constexpr int64_t kFirstSizes = 4;

enum class Strategy : uint8_t { kHighCorners, kLowCorners, kEverywhere };

// Gives the open dimensions sizes, then the scope's indices values, outermost first.
struct Search {
  Expr Evaluate(const Expr& expr) {
    budget -= expr->size;
    return Rewrite(expr, [&](const Expr& node) {
      if (node->op == ir::Op::kDimension) return sizes[node->id];
      return node->op == ir::Op::kVariable ? values[node->id] : Fold(node);
    });
  }

  bool Matters(int variable, size_t position) const {
    return Uses(index, variable) ||
           std::any_of(scope.entries().begin() + position, scope.entries().end(),
                       [&](const Scope::Entry& entry) { return Uses(entry.expr, variable); });
  }

  // Whether an open dimension has a part in the read, or with `anywhere` in reaching it.
  bool Involves(int id, bool anywhere) const {
    const auto has = [&](const Expr& expr) {
      return Contains(
          expr, [&](const Expr& node) { return node->op == ir::Op::kDimension && node->id == id; });
    };
    return has(index) || has(extent) ||
           std::ranges::any_of(scope.entries(), [&](const Scope::Entry& entry) {
             return has(entry.expr) &&
                    (anywhere || entry.binding == nullptr || Uses(index, entry.binding->variable));
           });
  }

  bool FromSize(int id, const ir::Facts& facts) {
    if (id == dimensions.size()) return From(0, facts);
    const Expr dimension = ir::Open(id, dimensions[id].range.min, dimensions[id].range.max);
    const auto [low, high] = facts.Bounds(dimension);
    const auto tries = [&](int64_t size) {
      if (--steps < 0 || budget < 0) return false;
      sizes[id] = size;
      ir::Facts fixed = facts;
      fixed.Assume(Equal(dimension, size));
      return FromSize(id + 1, fixed);
    };
    if (low > high) return false;
    if (!Involves(id, /*anywhere=*/true)) return tries(low);
    // The first few sizes cover both parities, and a short period.
    for (int64_t size = low; size < std::min(high, low + kFirstSizes); ++size) {
      if (tries(size)) return true;
    }
    return tries(high);
  }

  bool From(size_t position, const ir::Facts& facts) {
    if (position == scope.entries().size()) {
      const std::optional<int64_t> value = AsInteger(Evaluate(index));
      return always_outside || (value && (*value < 0 || *value >= Evaluate(extent)->bits));
    }
    const Scope::Entry& entry = scope.entries()[position];
    const std::optional<int64_t> known = AsInteger(Evaluate(entry.expr));
    if (known ? *known <= 0 : !always_outside) return false;
    if (entry.binding == nullptr) return From(position + 1, facts);

    const int id = entry.binding->variable;
    const ir::Interval range = facts.Bounds(ir::Variable(id));
    const int64_t low = std::max<int64_t>(range.min, 0);
    const int64_t end = known ? *known : Evaluate(entry.box)->bits;
    const int64_t high = Matters(id, position) ? std::min(range.max, end - 1) : low;
    const auto tries = [&](int64_t value) {
      if (value < low || value > high || value >= end || --steps < 0 || budget < 0) return false;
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
    for (int id = 0; id < dimensions.size(); ++id) {
      if (!Involves(id, /*anywhere=*/false)) continue;
      absl::StrAppendFormat(&text, "%s %s = %d", separator, dimensions[id].name, sizes[id]->bits);
      separator = ",";
    }
    for (const Scope::Entry& entry : scope.entries()) {
      if (entry.binding == nullptr || !Uses(index, entry.binding->variable)) continue;
      absl::StrAppendFormat(&text, "%s %s = %d", separator, entry.binding->word,
                            values[entry.binding->variable]->bits);
      separator = ",";
    }
    return text;
  }

  const Expr& index;
  const Expr& extent;
  const Scope& scope;
  absl::Span<const ir::Dimension> dimensions;
  int64_t& budget;
  bool always_outside;  // Then no data can excuse the read, unless by never reaching it.
  Strategy strategy;
  int steps = kMaxSteps;
  std::array<Expr, kMaxIndices> values;
  std::array<Expr, ir::kMostOpenDimensions> sizes;
};

}  // namespace

std::optional<std::string> FindWitness(const Expr& index, const Expr& extent, const Scope& scope,
                                       absl::Span<const ir::Dimension> dimensions,
                                       int64_t& budget) {
  const ir::Interval range = scope.Bounds(index);
  const bool always_outside = range.max < 0 || range.min >= scope.Bounds(extent).max;
  if (budget < 0 || (!always_outside && DependsOnData(index))) return std::nullopt;
  for (Strategy strategy : {Strategy::kHighCorners, Strategy::kLowCorners, Strategy::kEverywhere}) {
    Search search{index, extent, scope, dimensions, budget, always_outside, strategy};
    if (search.FromSize(0, scope.facts())) return search.Describe();
  }
  return std::nullopt;
}

}  // namespace hone::language
