#include "core/language/stage_builder.h"

#include <algorithm>
#include <bitset>
#include <limits>
#include <utility>

#include "core/ir/arithmetic.h"
#include "core/ir/printer.h"
#include "core/ir/work.h"
#include "core/language/reach.h"
#include "core/language/source.h"
#include "core/language/witness.h"

namespace hone::language {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;
using Variables = std::bitset<kMaxIndices>;

// Of a tensor's bytes and of a reduction's extent, so that no offset comes near overflow.
constexpr int64_t kMaxCount = int64_t{1} << 48;

Expr Constant(Type type, ir::Scalar value) { return Expr(ir::Node{.type = type, .bits = value}); }

void SetFold(ir::Reduction& reduction, Op op, Type type) {
  const Expr one = Constant(type, Convert(Type::kI64, type, 1));
  reduction.identity = {op == Op::kAdd ? Zero(type)
                        : op == Op::kMul
                            ? one
                            : Constant(type, op == Op::kMax ? Lowest(type) : Highest(type))};
  if (type == Type::kBool) op = op == Op::kMax ? Op::kOr : Op::kAnd;
  reduction.combiner = {Make(op, {Partial(type, 0, 0), Partial(type, 1, 0)})};
}

// An index may hide another of its name, but a stage's axes must differ.
void SeparateAxisNames(ir::Stage& stage) {
  std::vector<std::string> taken;
  const auto separate = [&](ir::Axis& axis) {
    while (std::ranges::count(taken, axis.name) > 0) axis.name += '_';
    taken.push_back(axis.name);
  };
  std::ranges::for_each(stage.axes, separate);
  if (stage.reduction) std::ranges::for_each(stage.reduction->axes, separate);
}

void MarkVariables(const Expr& expr, Variables& used) {
  Visit(expr, [&](const Expr& node) {
    if (node->op == Op::kVariable) used.set(node->id);
  });
}

// When `scope` is reached, in terms of `used`, to which it adds the indices that it needs.
Expr GuardOf(const Scope& scope, Variables& used) {
  std::vector<Expr> parts;
  for (auto entry = scope.entries().rbegin(); entry != scope.entries().rend(); ++entry) {
    if (entry->binding == nullptr) {
      parts.push_back(entry->expr);
    } else if (entry->expr != entry->box) {
      const int id = entry->binding->variable;
      parts.push_back(Less(used[id] ? ir::Variable(id) : 0, entry->expr));
    } else {
      continue;
    }
    MarkVariables(parts.back(), used);
  }
  Expr guard = ir::Boolean(true);
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) guard = And(guard, *part);
  return guard;
}

// The `used` indices of `scope`, each over the whole of its box.
Scope BoxOf(const Scope& scope, const Variables& used) {
  Scope box;
  for (const Scope::Entry& entry : scope.entries()) {
    if (entry.binding != nullptr && used[entry.binding->variable])
      box.Bind(entry.binding, entry.box);
  }
  return box;
}

}  // namespace

int StageBuilder::Define(const Statement& statement, absl::Span<const Expr> extents,
                         const Expr& draft) {
  name_ = statement.name;
  hoisted_counts_.clear();
  hoisted_.clear();
  checks_.clear();

  ir::Stage stage{std::string(name_), statement.role, {draft->type}};
  Scope scope;
  for (size_t n = 0; n < extents.size(); ++n) {
    stage.axes.push_back({std::string(statement.bindings[n]->word), extents[n]});
    scope.Bind(statement.bindings[n], extents[n]);
  }
  if (IsReduction(draft) && notes_.reduction(draft).syntax->op != Op::kLess) {
    FillReduction(stage, draft, ir::Boolean(true), scope);
  } else {
    stage.values = {scope.Simplify(Resolve(draft, scope))};
  }
  return Add(std::move(stage), name_);
}

int StageBuilder::Add(ir::Stage stage, std::string_view place) {
  if (ByteCount(stage) > kMaxCount)
    Fail(place, "%s is too large to fit in memory: %s has more than 2^48 bytes", stage.name,
         Print(stage.types[0], Shape(stage)));
  ForEachExpr(stage, [&](const Expr& expr) { CheckSize(expr, place); });
  SeparateAxisNames(stage);
  program_.stages.push_back(std::move(stage));
  return static_cast<int>(program_.stages.size()) - 1;
}

Expr StageBuilder::Resolve(const Expr& draft, const Scope& scope) {
  if (IsReduction(draft)) return Hoist(draft, scope);
  if (draft->op == Op::kChecked) return ResolveIndex(draft, scope);
  Expr expr = scope.MapArgs(
      draft, [&](const Expr& arg, const Scope& inner) { return Resolve(arg, inner); });
  if (draft->op != Op::kPad) return expr;
  const Expr read = scope.Simplify(expr[0]);
  const bool inside = IsTrue(scope.Simplify(InRange(program_, read)));
  return inside ? read : Make(Op::kPad, {read, expr[1]});
}

Expr StageBuilder::ResolveIndex(const Expr& checked, const Scope& scope) {
  const Expr written = Resolve(checked[0], scope);
  Expr index = scope.Simplify(written);
  const Expr& extent = checked[1];
  if (scope.IsInside(index, extent) || scope.IsInside(written, extent)) return index;
  const std::string size = PrintSize(extent, program_.dimensions);
  const DraftNotes::Site& site = notes_.sites[checked->id];
  const Syntax& syntax = *site.read->args[site.axis];
  if (const auto witness =
          FindWitness(written, extent, scope, program_.dimensions, witness_budget_))
    Fail(site.read->text,
         "%s is out of range: its index `%s` %s, and that axis of %s has extent %s",
         Excerpt(site.read->text), Excerpt(syntax.text), *witness, site.read->word, size);
  return Checked(
      index, extent,
      CheckId(index, site,
              absl::StrFormat("%s is out of range in %s: its index `%s` must be in [0, %s)",
                              Excerpt(site.read->text), name_, Excerpt(syntax.text), size)));
}

// A length from the data is checked once, against the reads that it drives.
Expr StageBuilder::ResolveExtent(const Expr& reduction, int axis, const Scope& scope) {
  Expr extent = scope.Simplify(Resolve(reduction[axis], scope));
  const Syntax& bound = *notes_.reduction(reduction).bindings[axis]->args[0];
  if (IsSize(extent) && scope.Bounds(extent).max > kMaxCount)
    Fail(bound.text, "this bound is too large: the most is 2^48");
  if (!DependsOnData(extent)) return extent;
  const std::optional<Limit> limit = FindLimit(reduction, axis, scope, notes_);
  if (!limit || scope.facts().Proves(LessEqual(scope.Ceiling(extent), limit->extent)))
    return extent;
  const DraftNotes::Site& site = notes_.sites[limit->site];
  const Expr length = scope.Simplify(Max(extent, 0));
  return Checked(
      length, scope.Simplify(limit->extent + 1),
      CheckId(length, site,
              absl::StrFormat("%s is out of range in %s: the bound `%s` must be at most %s",
                              Excerpt(site.read->text), name_, Excerpt(bound.text),
                              PrintSize(limit->extent, program_.dimensions))));
}

// Equal checks share an id, so that equal expressions stay equal.
int StageBuilder::CheckId(const Expr& subject, const DraftNotes::Site& site, std::string message) {
  const auto [check, added] = checks_.try_emplace({subject, site.stage, site.axis},
                                                  static_cast<int>(program_.checks.size()));
  if (added) program_.checks.push_back(std::move(message));
  return check->second;
}

// Where `guard` fails, the reduction is empty.
void StageBuilder::FillReduction(ir::Stage& stage, const Expr& reduction, const Expr& guard,
                                 Scope scope) {
  const auto& [syntax, bindings] = notes_.reduction(reduction);
  if (!IsTrue(guard)) scope.Assume(guard);
  ir::Reduction& result = stage.reduction.emplace();
  for (int axis = 0; axis < bindings.size(); ++axis) {
    const Expr extent = ResolveExtent(reduction, axis, scope);
    result.axes.push_back({std::string(bindings[axis]->word),
                           axis == 0 && !IsTrue(guard) ? Select(guard, extent, 0) : extent});
    scope.Bind(bindings[axis], extent);
  }
  const Expr term = scope.Simplify(Resolve(reduction->args.back(), scope));
  stage.values = {term};
  stage.types = {term->type};
  if (syntax->op != Op::kLess) return SetFold(result, syntax->op, term->type);
  stage.values.push_back(ir::Variable(bindings[0]->variable));
  stage.types.push_back(Type::kI64);
  result = ir::Search(result.axes, term->type, syntax->flipped);
}

Expr StageBuilder::Hoist(const Expr& reduction, const Scope& scope) {
  const auto& [syntax, bindings] = notes_.reduction(reduction);
  Variables used;
  MarkVariables(reduction, used);
  Variables guard_uses = used;
  Expr guard = GuardOf(scope, guard_uses);
  if (IsTrue(guard) || IsSafe(reduction, BoxOf(scope, used), notes_)) {
    guard = ir::Boolean(true);
  } else {
    used = guard_uses;
    CheckSize(guard, syntax->word);
  }
  const Scope box = BoxOf(scope, used);

  // The new stage numbers its variables without gaps.
  ir::Stage stage;
  std::vector<Expr> renumbered(kMaxIndices);
  std::vector<Expr> indices;
  int variables = 0;
  for (const auto& [binding, extent, size] : box.entries()) {
    if (AsInteger(size) >= std::numeric_limits<int32_t>::max() && !binding->args.empty() &&
        std::ranges::any_of(scope.entries(), [binding = binding](const Scope::Entry& entry) {
          return entry.binding == binding && DependsOnData(entry.expr);
        }))
      Fail(binding->word,
           "the `%s` inside needs room for every %s, but nothing limits it; write "
           "`%s < min(%s, LIMIT)`",
           syntax->word, binding->word, binding->word, Excerpt(binding->args[0]->text));
    stage.axes.push_back({std::string(binding->word), extent});
    renumbered[binding->variable] = ir::Variable(variables++);
    indices.push_back(scope.Simplify(ir::Variable(binding->variable)));
  }
  for (const Syntax* binding : bindings) renumbered[binding->variable] = ir::Variable(variables++);
  FillReduction(stage, reduction, box.Simplify(guard), box);
  ChangeEachExpr(stage, [&](const Expr& expr) { return Substitute(expr, renumbered); });

  std::vector<Expr> key = stage.values;
  for (int n = 0; n < stage.variable_count(); ++n) key.push_back(stage.axis(n).extent);
  const auto [known, added] = hoisted_.try_emplace({syntax->word, indices.size(), std::move(key)});
  if (added) {
    const int count = ++hoisted_counts_[syntax->word];
    stage.name = absl::StrFormat("%s.%s", name_, syntax->word);
    if (count > 1) stage.name += std::to_string(count);
    known->second = Add(std::move(stage), syntax->word);
  }
  return Read(reduction->type, known->second, std::move(indices), syntax->op == Op::kLess ? 1 : 0);
}

}  // namespace hone::language
