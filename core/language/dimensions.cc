#include "core/language/dimensions.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "core/ir/facts.h"
#include "core/ir/printer.h"
#include "core/ir/sizes.h"
#include "core/language/literal.h"
#include "core/language/scope.h"
#include "core/language/source.h"
#include "core/language/translator.h"

namespace hone::language {
namespace {

using ir::Expr;

constexpr int64_t kMaxInferred = int64_t{1} << 48;

// How many expression nodes the search for one dimension may look at.
constexpr int kSearchBudget = 1 << 15;

// What an input's shape says: `extent`, in which variable n is dimension n, equals `size`.
struct Equation {
  const Syntax* syntax;
  std::string_view tensor;
  Expr extent;
  int64_t size;
};

std::string Listed(const std::vector<std::string_view>& names) {
  if (names.empty()) return "none";
  return absl::StrJoin(names, ", ",
                       [](std::string* text, std::string_view name) { *text += name; });
}

// Bisects for up to two values of one variable that satisfy every equation.
struct Solver {
  void Search(int64_t low, int64_t high) {
    if (solutions.size() > 1 || budget < 0) return;
    ir::Facts facts;
    facts.Bind(variable, high + 1);
    facts.Assume(LessEqual(low, ir::Variable(variable)));
    for (const Equation* equation : equations) {
      budget -= equation->extent->size;
      const ir::Interval range =
          facts.Bounds(low < high ? equation->extent
                                  : Rewrite(Substitute(equation->extent, variable, low), Fold));
      if (equation->size < range.min || equation->size > range.max) return;
    }
    if (low == high) return solutions.push_back(low);
    const int64_t middle = (low + high) / 2;
    Search(low, middle);
    Search(middle + 1, high);
  }

  int variable;
  std::vector<const Equation*> equations;
  std::vector<int64_t> solutions;
  int budget = kSearchBudget;
};

std::vector<Equation> EquationsOf(const KernelSyntax& kernel, const Options& options) {
  Names names;
  for (int n = 0; n < kernel.dimensions.size(); ++n)
    names.dimensions[kernel.dimensions[n]] = ir::Variable(n);
  const ir::Program no_tensors;
  Translator translator(names, no_tensors);

  std::vector<Equation> equations;
  std::vector<std::string_view> inputs;
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.role == ir::Role::kOutput) continue;
    inputs.push_back(parameter.name);
    const auto given = options.inputs.find(std::string(parameter.name));
    if (given == options.inputs.end()) continue;
    const auto& [type, shape] = given->second;
    if (type != parameter.type || shape.size() != parameter.shape.size())
      Fail(parameter.name, "the input %s is %s, but the kernel takes type %s and rank %d",
           parameter.name, Print(type, shape), Name(parameter.type), parameter.shape.size());
    for (size_t n = 0; n < shape.size(); ++n) {
      const Syntax* extent = parameter.shape[n];
      equations.push_back({extent, parameter.name, translator.Extent(*extent), shape[n]});
    }
  }
  const std::set<std::string_view> declared(inputs.begin(), inputs.end());
  for (const auto& [name, type] : options.inputs) {
    if (!declared.contains(name))
      Fail({}, "kernel %s has no input named %s; its inputs are: %s", kernel.name, name,
           Listed(inputs));
  }
  return equations;
}

// The value of dimension `variable`, if the equations in it alone have just one.
std::optional<int64_t> Solve(const std::vector<Equation>& equations, int variable,
                             std::string_view name) {
  Solver solver{variable};
  for (const Equation& equation : equations) {
    const bool has_others = Contains(equation.extent, [&](const Expr& node) {
      return node->op == ir::Op::kVariable && node->id != variable;
    });
    if (!has_others && !AsInteger(equation.extent) && equation.extent->size <= kMaxProofSize)
      solver.equations.push_back(&equation);
  }
  if (solver.equations.empty()) return std::nullopt;
  solver.Search(0, kMaxInferred);
  // The search goes upward, so a budget spent after one solution went on values that overflow.
  if (solver.solutions.size() == 1) return solver.solutions[0];
  if (solver.budget < 0 || !solver.solutions.empty()) return std::nullopt;
  const Equation& equation = *solver.equations.back();
  Fail(equation.syntax->text,
       "the input %s has extent %d for `%s`, and no value of %s fits the inputs", equation.tensor,
       equation.size, Excerpt(equation.syntax->text), name);
}

// The position of `name` among the kernel's dimensions.
int DimensionNamed(const KernelSyntax& kernel, std::string_view name) {
  const auto use = std::ranges::find(kernel.dimensions, name);
  if (use == kernel.dimensions.end())
    Fail({}, "kernel %s has no dimension named %s; its dimensions are: %s", kernel.name, name,
         Listed(kernel.dimensions));
  return static_cast<int>(use - kernel.dimensions.begin());
}

// In the kernel's order, so that a program does not depend on its dimensions' names.
std::vector<ir::Dimension> OpenDimensions(const KernelSyntax& kernel, const Options& options) {
  for (const auto& [name, range] : options.ranges) {
    const std::string_view use = kernel.dimensions[DimensionNamed(kernel, name)];
    if (options.dimensions.contains(name))
      Fail(use, "the dimension %s has both a value and a range", name);
    if (range.min > range.max) Fail(use, "the range %s of %s is empty", RangeText(range), name);
    if (range.min < 0)
      Fail(use, "the dimension %s is %s, but it cannot be negative", name, RangeText(range));
    if (range.min < range.max && range.max > ir::kLargestOpenSize)
      Fail(use, "the range %s of %s is too large: the most is %d", RangeText(range), name,
           ir::kLargestOpenSize);
  }
  std::vector<ir::Dimension> open;
  for (const std::string_view name : kernel.dimensions) {
    const auto found = options.ranges.find(std::string(name));
    if (found == options.ranges.end() || found->second.min == found->second.max) continue;
    if (open.size() == ir::kMostOpenDimensions)
      Fail(name, "there are too many open dimensions: the most is %d", ir::kMostOpenDimensions);
    open.push_back({found->first, found->second});
  }
  return open;
}

// The values that are given, and all that follow from them and the inputs' shapes.
Dimensions InferValues(const KernelSyntax& kernel, const Options& options) {
  const std::vector<std::string_view>& names = kernel.dimensions;
  std::vector<Equation> equations = EquationsOf(kernel, options);
  Dimensions values;
  const auto bind = [&](int variable, int64_t value) {
    values.emplace(names[variable], value);
    for (Equation& equation : equations)
      equation.extent = Rewrite(Substitute(equation.extent, variable, value), Fold);
    std::erase_if(equations, [](const Equation& equation) { return AsInteger(equation.extent); });
  };

  for (const auto& [name, value] : options.dimensions) {
    const int variable = DimensionNamed(kernel, name);
    if (value < 0)
      Fail(names[variable], "the dimension %s is %d, but it cannot be negative", name, value);
    bind(variable, value);
  }
  for (const auto& [name, range] : options.ranges) {
    if (range.min == range.max) bind(DimensionNamed(kernel, name), range.min);
  }

  // What a shape gives outright comes first, so that a mismatch is blamed on the later tensor.
  while (true) {
    const auto bare = std::ranges::find(
        equations, ir::Op::kVariable, [](const Equation& equation) { return equation.extent->op; });
    if (bare == equations.end()) break;
    bind(bare->extent->id, bare->size);
  }
  for (bool progress = true; progress;) {
    progress = false;
    for (int variable = 0; variable < names.size(); ++variable) {
      if (values.contains(std::string(names[variable]))) continue;
      const std::optional<int64_t> value = Solve(equations, variable, names[variable]);
      if (value) bind(variable, *value);
      progress |= value.has_value();
    }
  }
  return values;
}

}  // namespace

Kernel ResolveDimensions(const KernelSyntax& kernel, const Options& options) {
  Kernel result{.program = {.dimensions = OpenDimensions(kernel, options)},
                .dimensions = InferValues(kernel, options)};
  for (const auto& [name, range] : result.program.dimensions) {
    auto size = result.dimensions.extract(name);
    if (!size) continue;
    if (size.mapped() < range.min || size.mapped() > range.max)
      Fail(kernel.dimensions[DimensionNamed(kernel, name)],
           "the inputs give %s = %d, which is outside its range %s", name, size.mapped(),
           RangeText(range));
    result.sizes.insert(std::move(size));
  }

  std::vector<std::string_view> unbound;
  for (const std::string_view name : kernel.dimensions) {
    const std::string key(name);
    if (!result.dimensions.contains(key) && !options.ranges.contains(key)) unbound.push_back(name);
  }
  if (unbound.empty()) return result;
  Fail(unbound[0], "unbound %s %s: give %s with --dim %s=...",
       unbound.size() > 1 ? "dimensions" : "dimension", Listed(unbound),
       unbound.size() > 1 ? "values" : "a value", unbound[0]);
}

}  // namespace hone::language
