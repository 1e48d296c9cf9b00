#include "core/language/dimensions.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "core/ir/facts.h"
#include "core/ir/printer.h"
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

}  // namespace

Dimensions ResolveDimensions(const KernelSyntax& kernel, const Options& options) {
  const std::vector<std::string_view>& names = kernel.dimensions;
  std::vector<Equation> equations = EquationsOf(kernel, options);
  Dimensions dimensions;
  const auto bind = [&](int variable, int64_t value) {
    dimensions.emplace(names[variable], value);
    for (Equation& equation : equations)
      equation.extent = Rewrite(Substitute(equation.extent, variable, value), Fold);
    std::erase_if(equations, [](const Equation& equation) { return AsInteger(equation.extent); });
  };
  const auto is_open = [&](std::string_view name) {
    return !dimensions.contains(std::string(name));
  };

  for (const auto& [name, value] : options.dimensions) {
    const auto use = std::ranges::find(names, name);
    if (use == names.end())
      Fail({}, "kernel %s has no dimension named %s; its dimensions are: %s", kernel.name, name,
           Listed(names));
    if (value < 0) Fail(*use, "the dimension %s is %d, but it cannot be negative", name, value);
    bind(static_cast<int>(use - names.begin()), value);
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
      if (!is_open(names[variable])) continue;
      const std::optional<int64_t> value = Solve(equations, variable, names[variable]);
      if (value) bind(variable, *value);
      progress |= value.has_value();
    }
  }

  std::vector<std::string_view> open;
  std::ranges::copy_if(names, std::back_inserter(open), is_open);
  if (open.empty()) return dimensions;
  Fail(open[0], "unbound %s %s: give %s with --dim %s=...",
       open.size() > 1 ? "dimensions" : "dimension", Listed(open),
       open.size() > 1 ? "values" : "a value", open[0]);
}

}  // namespace hone::language
