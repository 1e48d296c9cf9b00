#include "core/graph/dimensions.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>

#include "core/graph/in_range.h"
#include "core/ir/sizes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;

// A kernel, and what each of its dimensions stands for.
struct Sized {
  ir::Program program;
  std::vector<Expr> sizes;
};

void ChangeSizes(ir::Program& program, absl::FunctionRef<Expr(const Expr&)> change) {
  for (ir::Stage& stage : program.stages) {
    for (ir::Axis& axis : stage.axes) axis.extent = change(axis.extent);
    ir::ChangeEachExpr(stage, change);
  }
}

// `expr` with `change` applied to each open dimension, and its sums and products in normal form.
Expr MapDimensions(const Expr& expr, absl::FunctionRef<Expr(const Expr&)> change) {
  return ir::Rewrite(expr, [&](const Expr& node) {
    if (node->op == Op::kDimension) return change(node);
    const bool is_sum =
        node->type == ir::Type::kI64 && node->op >= Op::kAdd && node->op <= Op::kMul;
    return is_sum && ir::HasDimension(node) ? ir::Linear(node).ToExpr() : node;
  });
}

Sized Renumbered(Sized kernel) {
  std::vector<Expr> renamed(kernel.sizes.size());
  const std::vector<Expr> sizes = std::exchange(kernel.sizes, {});
  kernel.program.dimensions.clear();
  const auto rename = [&](const Expr& old) {
    Expr& name = renamed[old->id];
    if (name.defined()) return name;
    const ir::Interval range = ir::Facts().Bounds(old);
    name = ir::Open(static_cast<int>(kernel.sizes.size()), range.min, range.max);
    kernel.sizes.push_back(sizes[old->id]);
    kernel.program.dimensions.push_back({"", range});
    return name;
  };
  ChangeSizes(kernel.program, [&](const Expr& expr) { return MapDimensions(expr, rename); });
  return kernel;
}

// Writes expressions with `name` wherever they have the size `whole`.
struct Namer {
  Expr In(const Expr& expr) const {
    if (!ir::HasDimension(expr)) return expr;
    if (expr->type != ir::Type::kI64) return InArgs(expr);
    ir::Linear sum(expr);
    const int64_t times =
        ir::FloorDiv(sum.CoefficientOf(whole.terms[0].atom), whole.terms[0].coefficient);
    const auto is_there = [&](const ir::Linear::Term& term) {
      return sum.CoefficientOf(term.atom) == times * term.coefficient;
    };
    ir::Linear named;
    if (std::ranges::all_of(whole.terms, is_there)) {
      sum.Add(whole, -times);
      named.Add(name, times);
    }
    named.constant = sum.constant;
    for (const auto& [atom, coefficient] : sum.terms) named.Add(InAtom(atom), coefficient);
    return named.ToExpr();
  }

  Expr InArgs(const Expr& expr) const {
    return ir::MapArgs(expr, [&](const Expr& arg) { return In(arg); });
  }

  Expr InAtom(const Expr& atom) const {
    std::vector<Expr> factors = ir::Factors(atom);
    if (factors.size() == 1) return InArgs(atom);
    std::vector<Expr> others = factors;
    const auto take = [&](const Expr& factor) {
      const auto same = std::ranges::find(others, factor);
      if (same == others.end()) return false;
      others.erase(same);
      return true;
    };
    if (whole.terms.size() == 1 && whole.terms[0].coefficient == 1 &&
        std::ranges::all_of(ir::Factors(whole.terms[0].atom), take)) {
      factors = std::move(others);
      factors.push_back(name - whole.constant);
    }
    Expr product = 1;
    for (const Expr& factor : factors) product = Times(product, In(factor));
    return product;
  }

  ir::Linear whole;
  Expr name;
};

// The part of `extent` that would make a dimension: all but a constant factor, and but a margin
// that is added to one term.
ir::Linear CoreOf(const Expr& extent) {
  ir::Linear core(extent);
  if (core.terms.size() == 1 && core.terms[0].coefficient > 0 && core.constant > 0)
    core.constant = 0;
  const int64_t divisor = std::gcd(core.Divisor(), core.constant);
  for (ir::Linear::Term& term : core.terms) term.coefficient /= divisor;
  core.constant /= std::max<int64_t>(divisor, 1);
  return core;
}

// `kernel` with a dimension for the core of `extent`, if it is then sound on its own.
std::optional<Sized> WithDimensionFor(const Sized& kernel, const Expr& extent) {
  if (!ir::HasDimension(extent)) return std::nullopt;
  const ir::Linear core = CoreOf(extent);
  const Expr size = core.ToExpr();
  const ir::Interval range = ir::Facts().Bounds(size);
  if (size->op == Op::kDimension || range.min >= range.max ||
      !range.within(0, ir::kLargestOpenSize))
    return std::nullopt;
  Sized named = kernel;
  const Namer namer{core, ir::Open(static_cast<int>(kernel.sizes.size()), range.min, range.max)};
  named.sizes.push_back(WithSizes(size, kernel.sizes));
  ChangeSizes(named.program, [&](const Expr& expr) { return namer.In(expr); });
  named = Renumbered(std::move(named));
  if (named.sizes.size() > ir::kMostOpenDimensions || !StaysInRange(named.program))
    return std::nullopt;
  return named;
}

// Tries each own extent. Unless `may_add`, a new dimension must take the place of an old one.
Sized WithNamedExtents(Sized kernel, bool may_add) {
  for (int id = 0; id < kernel.program.stages.size(); ++id) {
    for (int axis = 0; axis < kernel.program.stages[id].rank(); ++axis) {
      std::optional<Sized> named =
          WithDimensionFor(kernel, kernel.program.stages[id].axes[axis].extent);
      if (named && (may_add || named->sizes.size() <= kernel.sizes.size()))
        kernel = *std::move(named);
    }
  }
  return kernel;
}

// ir::Unreadable, for a program that does not list its parameters yet.
std::vector<int> HiddenDimensions(ir::Program program) {
  for (int id = 0; id < program.stages.size(); ++id) {
    const ir::Role role = program.stages[id].role;
    if (role == ir::Role::kInput || role == ir::Role::kOutput) program.parameters.push_back(id);
  }
  return ir::Unreadable(program);
}

}  // namespace

std::vector<Expr> OpenSizes(const ir::Program& program) {
  std::vector<Expr> sizes;
  sizes.reserve(program.dimensions.size());
  for (const auto& [name, range] : program.dimensions)
    sizes.push_back(ir::Open(static_cast<int>(sizes.size()), range.min, range.max));
  return sizes;
}

Expr WithSizes(const Expr& expr, absl::Span<const Expr> sizes) {
  return MapDimensions(expr, [&](const Expr& dimension) { return sizes[dimension->id]; });
}

void ChooseDimensions(ir::Program& kernel, std::vector<Expr>& sizes) {
  Sized best =
      WithNamedExtents(Renumbered({std::move(kernel), std::move(sizes)}), /*may_add=*/false);
  if (const size_t hidden = HiddenDimensions(best.program).size(); hidden > 0) {
    Sized wider = WithNamedExtents(best, /*may_add=*/true);
    if (HiddenDimensions(wider.program).size() < hidden) best = std::move(wider);
  }
  kernel = std::move(best.program);
  sizes = std::move(best.sizes);
}

void MakeReadable(Flow& kernel) {
  const std::vector<ir::Stage>& stages = kernel.program.stages;
  const int source =
      kernel
          .sources[std::ranges::find(stages, ir::Role::kOutput, &ir::Stage::role) - stages.begin()];
  for (std::vector<int> hidden; !(hidden = HiddenDimensions(kernel.program)).empty();) {
    const auto [min, max] = kernel.program.dimensions[hidden[0]].range;
    const Expr size = ir::Open(hidden[0], min, max);
    kernel.Add({.role = ir::Role::kInput,
                .types = {ir::Type::kU8},
                .axes = {{"", min > 0 ? size : size + 1}}},
               source);
  }
}

}  // namespace hone::graph
