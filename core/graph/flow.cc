#include "core/graph/flow.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/ir/sizes.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;
using ir::Variable;

// Where the element at `stage`'s own variables lies once it is reshaped.
std::vector<Expr> PlaceIn(const ir::Stage& stage, const Shaping& shaping) {
  const ir::Facts facts = ir::FactsOf(stage);
  std::vector<Expr> place;
  for (const std::vector<Digit>& digits : shaping.axes) {
    Expr index = 0;
    for (const auto& [variable, divisor, extent] : digits) {
      const Expr high = divisor == 1 ? Variable(variable) : Variable(variable) / divisor;
      const bool leads = Times(divisor, extent) == stage.axes[variable].extent;
      index = index * extent + (leads ? high : high % extent);
    }
    place.push_back(facts.Simplify(index));
  }
  return place;
}

}  // namespace

int Flow::Add(ir::Stage stage, int source, std::vector<int> from) {
  program.stages.push_back(std::move(stage));
  sources.push_back(source);
  origins.push_back(std::move(from));
  return static_cast<int>(sources.size()) - 1;
}

Shaping::Shaping(const ir::Stage& stage) {
  for (int variable = 0; variable < stage.variable_count(); ++variable) {
    const Expr& extent = stage.axis(variable).extent;
    Holding(stage, variable).push_back({{variable, 1, ir::IsPositiveSize(extent) ? extent : 0}});
  }
}

ir::Stage Reshape(const ir::Stage& stage, const Shaping& shaping) {
  ir::Stage shaped = stage;
  shaped.axes.clear();
  if (shaped.reduction) shaped.reduction->axes.clear();
  std::vector<Expr> old(stage.variable_count(), 0);
  for (const auto* part : {&shaping.axes, &shaping.terms}) {
    for (const std::vector<Digit>& digits : *part) {
      Expr rest = Variable(shaped.variable_count());
      Expr extent = 1;
      for (const Digit& digit : digits | std::views::reverse) {
        const Expr value = &digit == &digits.front() ? rest : rest % digit.extent;
        old[digit.variable] = old[digit.variable] + value * digit.divisor;
        rest = rest / digit.extent;
        extent = Times(digit.extent, extent);
      }
      const Expr& given = stage.axis(digits[0].variable).extent;
      (part == &shaping.axes ? shaped.axes : shaped.reduction->axes)
          .push_back({"", extent == 0 ? given : extent});
    }
  }
  if (shaped.reduction && shaping.terms.empty()) shaped.reduction.reset();
  ir::ChangeEachExpr(shaped, [&](const Expr& expr) { return ir::Substitute(expr, old); });
  const ir::Facts facts = ir::FactsOf(shaped);
  ir::ChangeEachExpr(shaped, [&](const Expr& expr) { return facts.Simplify(expr); });
  return shaped;
}

Rewriter::Rewriter(Flow old) : old_(std::move(old)), views_(old_.sources.size()) {
  new_.program.dimensions = old_.program.dimensions;
}

Flow Rewriter::Run(Flow old, absl::FunctionRef<void(Rewriter&, int, ir::Stage)> decide) {
  Rewriter rewriter(std::move(old));
  for (const int id : ir::TopologicalOrder(rewriter.old())) {
    rewriter.current_ = id;
    ir::Stage stage = rewriter.old().stages[id];
    const ir::Facts facts = ir::FactsOf(stage);
    ir::ChangeEachExpr(
        stage, [&](const Expr& expr) { return facts.Simplify(rewriter.Translate(expr, facts)); });
    decide(rewriter, id, std::move(stage));
  }
  return std::move(rewriter.new_);
}

Expr Rewriter::Translate(const Expr& expr, const ir::Facts& facts) {
  if (expr->op == Op::kRead) return TranslateRead(expr, nullptr, facts);
  if (expr->op != Op::kPad)
    return ir::MapArgs(expr, [&](const Expr& arg) { return Translate(arg, facts); });
  const Expr fill = Translate(expr[1], facts);
  return TranslateRead(expr[0], &fill, facts);
}

Expr Rewriter::TranslateRead(const Expr& given, const Expr* fill, const ir::Facts& facts) {
  const Expr read = ir::MapArgs(given, [&](const Expr& arg) { return Translate(arg, facts); });
  const Expr& view = views_[read->id][read->component];
  // A stage that was inlined passes its origins to the first of its readers.
  std::vector<int>& origins = old_.origins[current_];
  std::vector<int> more = std::move(old_.origins[read->id]);
  if (more.size() > origins.size()) origins.swap(more);
  origins.append_range(more);

  Expr value = ir::Substitute(view, read->args);
  Expr inside = ir::Boolean(true);  // What a pad of `value` would not test.
  bool pads = false;
  for (int n = 0; n < read->args.size(); ++n) {
    const Expr& extent = old().stages[read->id].axes[n].extent;
    const Expr within = ir::And(ir::LessEqual(0, read[n]), ir::Less(read[n], extent));
    if (ir::HasCheck(read[n]) && !ir::Uses(view, n)) inside = ir::And(inside, within);
    if (fill == nullptr || facts.Proves(within)) continue;
    const auto same = std::ranges::find(view->args, Variable(n));
    const bool carried =
        view->op == Op::kRead && same != view->args.end() &&
        program().stages[view->id].axes[same - view->args.begin()].extent == extent;
    pads |= carried;
    if (!carried) inside = ir::And(inside, within);
  }
  if (pads) value = ir::Make(Op::kPad, {value, *fill});
  if (ir::IsTrue(inside)) return value;
  return ir::Select(inside, value, fill != nullptr ? *fill : ir::Zero(value->type));
}

void Rewriter::ReadAt(int id, const std::vector<Expr>& place) {
  const std::vector<ir::Type>& types = program().stages[id].types;
  views_[current_].clear();
  for (int n = 0; n < types.size(); ++n)
    views_[current_].push_back(ir::Read(types[n], id, place, n));
}

bool Rewriter::IsConstant(const ir::Stage& stage) const {
  return stage.role != ir::Role::kInput && stage.role != ir::Role::kOutput && !ir::IsOpen(stage) &&
         std::ranges::all_of(ir::Producers(stage), [&](int id) { return constant(id); });
}

int Rewriter::Keep(ir::Stage stage) {
  constant_.push_back(IsConstant(stage));
  const int id =
      new_.Add(std::move(stage), old_.sources[current_], std::move(old_.origins[current_]));
  ReadAt(id, ir::OwnIndices(program().stages[id]));
  return id;
}

int Rewriter::Keep(const ir::Stage& stage, const Shaping& shaping) {
  const int id = Keep(Reshape(stage, shaping));
  ReadAt(id, PlaceIn(stage, shaping));
  return id;
}

void Rewriter::Inline(ir::Stage stage) { views_[current_] = std::move(stage.values); }

void Rewriter::Alias(int twin) {
  new_.origins[twin].append_range(std::exchange(old_.origins[current_], {}));
  ReadAt(twin, ir::OwnIndices(program().stages[twin]));
}

bool Pads(const ir::Stage& reader, int tensor) {
  return std::ranges::any_of(reader.values, [&](const Expr& value) {
    return ir::Contains(
        value, [&](const Expr& node) { return node->op == Op::kPad && node[0]->id == tensor; });
  });
}

bool IsFactor(const Expr& extent) {
  if (!ir::IsPositiveSize(extent)) return false;
  const ir::Linear sum(extent);
  return sum.constant >= 0 && std::ranges::all_of(sum.terms, [](const ir::Linear::Term& term) {
           return term.coefficient > 0 && ir::Facts().Bounds(term.atom).min >= 0;
         });
}

Expr Times(const Expr& a, const Expr& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return ir::Linear(a * b).ToExpr();
}

Expr Elements(const ir::Stage& stage) {
  return std::ranges::fold_left(ir::Extents(stage), Expr(1), Times);
}

int CountDivisions(const Expr& expr) {
  int count = 0;
  ir::Visit(expr, [&](const Expr& node) {
    count += node->type == ir::Type::kI64 && (node->op == Op::kDiv || node->op == Op::kMod) &&
             !ir::IsSize(node);
  });
  return count;
}

int CountDivisions(const ir::Stage& stage) {
  int count = 0;
  ir::ForEachExpr(stage, [&](const Expr& expr) { count += CountDivisions(expr); });
  return count;
}

}  // namespace hone::graph
