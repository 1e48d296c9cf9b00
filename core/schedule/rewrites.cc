// The steps that turn stages into other stages. What they leave is ordinary IR.
#include "core/schedule/rewrites.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ir/facts.h"
#include "core/ir/sizes.h"
#include "core/schedule/padding.h"
#include "core/schedule/schedule.h"
#include "core/schedule/winograd.h"
#include "core/status/macros.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kMaxRank = 24;
constexpr int64_t kMaxElements = int64_t{1} << 48;

// One dimension of a packed tensor: (dimension / divisor) % modulus of the original's index.
struct Digit {
  int dimension;
  int64_t divisor;
  int64_t modulus;  // 0 for the leading digit.
};

// Whether `digits` spell each index in exactly one way.
bool CoversEachIndex(std::vector<Digit> digits, int rank) {
  std::ranges::sort(
      digits, {}, [](const Digit& digit) { return std::pair(digit.divisor, digit.modulus != 1); });
  std::vector<int64_t> next(rank, 1);
  for (const Digit& digit : digits) {
    if (digit.dimension >= rank || digit.divisor == 0 || digit.divisor != next[digit.dimension])
      return false;
    next[digit.dimension] = ir::SaturatingProduct(digit.divisor, digit.modulus);
  }
  return std::ranges::count(next, 0) == rank;
}

bool IsReadOf(const Expr& expr, int tensor) { return expr->op == Op::kRead && expr->id == tensor; }

// Replaces each read of `tensor`. A padded one becomes a choice between `replace` and its fill.
Expr ReplaceReads(const ir::Program& program, const Expr& expr, int tensor,
                  absl::FunctionRef<Expr(const Expr&)> replace) {
  const auto inside = [&](const Expr& arg) { return ReplaceReads(program, arg, tensor, replace); };
  if (expr->op == Op::kPad && IsReadOf(expr[0], tensor)) {
    const Expr read = ir::MapArgs(expr[0], inside);
    return ir::Select(ir::InRange(program, read), replace(read), inside(expr[1]));
  }
  const Expr changed = ir::MapArgs(expr, inside);
  return IsReadOf(changed, tensor) ? replace(changed) : changed;
}

}  // namespace

absl::Status CheckSize(const ir::Stage& stage) {
  if (stage.rank() <= kMaxRank && ir::ElementCount(stage) <= kMaxElements) return absl::OkStatus();
  return Refusal("`", stage.name, "` would be too large");
}

absl::Status CheckComplexity(const ir::Stage& stage) {
  bool fits = true;
  ir::ForEachExpr(stage, [&](const Expr& expr) {
    fits &= expr->depth <= ir::kMaxDepth && expr->size <= ir::kMaxSize;
  });
  return fits ? absl::OkStatus()
              : Refusal("the expression of `", stage.name, "` would be too large");
}

absl::Status Schedule::CheckUnscheduled(int stage) const {
  if (!nests_[stage].scheduled) return absl::OkStatus();
  return Refusal("`", program_.stages[stage].name,
                 "` has loop steps already; put this step before them");
}

absl::Status Schedule::CheckOperand(int stage, int tensor) const {
  const ir::Stage& operand = program_.stages[tensor];
  if (!std::ranges::binary_search(ir::Producers(program_.stages[stage]), tensor)) {
    return Refusal("`", program_.stages[stage].name, "` does not read `", operand.name, "`");
  }
  if (operand.types.size() > 1) return Refusal("`", operand.name, "` holds tuples");
  return absl::OkStatus();
}

void Schedule::NoteReads(int stage) {
  for (int producer : ir::Producers(program_.stages[stage])) {
    if (std::ranges::count(readers_[producer], stage) == 0) readers_[producer].push_back(stage);
  }
}

int Schedule::AddStage(ir::Stage stage) {
  if (const int count = ++names_[stage.name]; count > 1) absl::StrAppend(&stage.name, count);
  if (stage.computed()) stage.role = ir::Role::kTemporary;
  nests_.emplace_back(stage);
  readers_.emplace_back();
  program_.stages.push_back(std::move(stage));
  const int id = static_cast<int>(program_.stages.size()) - 1;
  NoteReads(id);
  return id;
}

void Schedule::Redefine(int stage, std::vector<Expr> values) {
  ir::Stage& changed = program_.stages[stage];
  changed.reduction.reset();
  changed.values = std::move(values);
  nests_[stage] = Nest(changed);
  NoteReads(stage);
}

absl::Status Schedule::Pack(int stage, int tensor, absl::Span<const int64_t> layout,
                            const char* suffix) {
  HONE_RETURN_IF_ERROR(CheckOperand(stage, tensor));
  const ir::Stage& source = program_.stages[tensor];
  std::vector<Digit> digits;
  for (size_t n = 0; n + 2 < layout.size(); n += 3) {
    digits.push_back(
        {static_cast<int>(std::min<int64_t>(layout[n], kMaxRank)), layout[n + 1], layout[n + 2]});
  }
  if (layout.size() % 3 != 0 || !CoversEachIndex(digits, source.rank())) {
    return Refusal("the layout must hold each element of `", source.name, "` once: each of its ",
                   source.rank(),
                   " dimensions whole, like `d0`, or in parts, like `d1/16` and `d1%16`");
  }

  ir::Stage packed{.name = source.name + suffix, .types = source.types};
  std::vector<Expr> indices(source.rank(), 0);
  for (const auto& [dimension, divisor, modulus] : digits) {
    indices[dimension] = indices[dimension] + ir::Variable(packed.rank()) * divisor;
    const Expr extent =
        modulus > 0 ? Expr(modulus) : ir::PiecesOf(source.axes[dimension].extent, divisor);
    packed.axes.push_back({absl::StrCat("d", packed.rank()), extent});
  }
  HONE_RETURN_IF_ERROR(CheckSize(packed));
  const ir::Type type = source.types[0];
  const Expr element = ir::Read(type, tensor, indices);
  const bool overhangs = std::ranges::any_of(source.axes, ir::HasDimension, &ir::Axis::extent)
                             ? !ir::FactsOf(packed).Proves(ir::InRange(program_, element))
                             : ir::ElementCount(packed) != ir::ElementCount(source);
  packed.values = {overhangs ? ir::Make(Op::kPad, {element, ir::Zero(type)}) : element};

  ir::Stage reader = program_.stages[stage];
  ir::ChangeEachExpr(reader, [&](const Expr& expr) {
    return ReplaceReads(program_, expr, tensor, [&](const Expr& read) {
      std::vector<Expr> position;
      for (const auto& [dimension, divisor, modulus] : digits) {
        const Expr quotient = divisor > 1 ? read[dimension] / divisor : read[dimension];
        position.push_back(modulus > 0 ? quotient % modulus : quotient);
      }
      return ir::Read(type, static_cast<int>(program_.stages.size()), position);
    });
  });
  HONE_RETURN_IF_ERROR(CheckComplexity(reader));
  AddStage(std::move(packed));
  program_.stages[stage] = std::move(reader);
  NoteReads(stage);
  return absl::OkStatus();
}

absl::Status Schedule::CacheRead(int stage, int tensor, absl::Span<const int64_t> others) {
  for (int other : others) HONE_RETURN_IF_ERROR(CheckOperand(other, tensor));
  std::vector<int64_t> layout;
  for (int n = 0; n < program_.stages[tensor].rank(); ++n) layout.insert(layout.end(), {n, 1, 0});
  HONE_RETURN_IF_ERROR(Pack(stage, tensor, layout, ".cache"));
  const int copy = static_cast<int>(program_.stages.size()) - 1;
  for (int other : others) {
    ir::ChangeEachExpr(program_.stages[other], [&](const Expr& expr) {
      return ir::Rewrite(expr, [&](const Expr& node) {
        return IsReadOf(node, tensor) ? ir::Read(node->type, copy, node->args) : node;
      });
    });
    NoteReads(other);
  }
  return absl::OkStatus();
}

absl::Status Schedule::Pad(int stage, int tensor) {
  HONE_RETURN_IF_ERROR(CheckOperand(stage, tensor));
  const ir::Stage& source = program_.stages[tensor];
  const Padding padding = FindPadding(program_.stages[stage], tensor);
  const std::vector<ir::Interval>& box = padding.box;
  const Expr& fill = padding.fill;
  if (padding.pads.empty()) {
    return Refusal("`", program_.stages[stage].name, "` has no `pad` of `", source.name,
                   "` with a constant fill, at indices that do not depend on data");
  }

  ir::Stage padded{.name = source.name + ".pad", .types = source.types};
  const ir::Facts facts = ir::FactsOf(program_.stages[stage]);
  std::vector<Expr> indices;
  for (int n = 0; n < source.rank(); ++n) {
    // Past an open extent the margin is the same at every size, if the reads allow that.
    const Expr end = source.axes[n].extent + (box[n].max + 1 - ir::Shape(source)[n]);
    const auto stays = [&](const Expr& pad) { return facts.Proves(ir::Less(pad[0][n], end)); };
    const bool follows = ir::HasDimension(end) && facts.Bounds(end).min > box[n].min &&
                         std::ranges::all_of(padding.pads, stays);
    padded.axes.push_back({absl::StrCat("d", n),
                           ir::Facts().Simplify((follows ? end : box[n].max + 1) - box[n].min)});
    indices.push_back(ir::Variable(n) + box[n].min);
  }
  HONE_RETURN_IF_ERROR(CheckSize(padded));
  padded.values = {ir::Make(Op::kPad, {ir::Read(fill->type, tensor, indices), fill})};
  const int id = AddStage(std::move(padded));

  const auto replace = [&](const auto& self, const Expr& node) -> Expr {
    const auto inside = [&](const Expr& arg) { return self(self, arg); };
    if (!padding.pads.contains(node)) return ir::MapArgs(node, inside);
    std::vector<Expr> position;
    position.reserve(box.size());
    for (int n = 0; n < box.size(); ++n) position.push_back(inside(node[0][n]) - box[n].min);
    return ir::Read(node->type, id, position);
  };
  ir::ChangeEachExpr(program_.stages[stage],
                     [&](const Expr& expr) { return replace(replace, expr); });
  NoteReads(stage);
  return absl::OkStatus();
}

absl::Status Schedule::CacheWrite(int stage) {
  HONE_RETURN_IF_ERROR(CheckUnscheduled(stage));
  ir::Stage local = program_.stages[stage];
  local.name += ".local";
  const int id = AddStage(std::move(local));
  const ir::Stage& source = program_.stages[id];
  std::vector<Expr> values(source.types.size());
  for (int n = 0; n < values.size(); ++n)
    values[n] = ir::Read(source.types[n], id, ir::Variables(0, source.rank()), n);
  Redefine(stage, std::move(values));
  return absl::OkStatus();
}

absl::Status Schedule::Factor(int stage, int variable, int64_t terms) {
  HONE_RETURN_IF_ERROR(CheckUnscheduled(stage));
  ir::Stage part = program_.stages[stage];
  const int rank = part.rank();
  if (variable < rank)
    return Refusal(Describe({stage, variable}), " is not a reduction's, so it cannot be factored");
  const ir::Interval range = ir::FactsOf(part).Bounds(part.axis(variable).extent);
  if (!range.modest())
    return Refusal(Describe({stage, variable}), " has no known bound, so it cannot be factored");

  // The parts are the new stage's first axis.
  const Expr& whole = part.axis(variable).extent;
  ir::Axis parts{
      part.axis(variable).name + ".part",
      ir::PiecesOf(ir::IsPositiveSize(whole) ? whole : std::max<int64_t>(range.max, 1), terms)};
  while (std::ranges::count(nests_[stage].loops, parts.name, &Loop::name) > 0) parts.name += "s";
  std::vector<Expr> renumbered = ir::Variables(1, part.variable_count() + 1);
  renumbered[variable] = ir::Variable(0) * terms + renumbered[variable];
  ir::ChangeEachExpr(part, [&](const Expr& expr) { return ir::Substitute(expr, renumbered); });
  Expr& extent = part.reduction->axes[variable - rank].extent;
  extent = ir::Min(extent - ir::Variable(0) * terms, terms);
  part.axes.insert(part.axes.begin(), parts);
  part.name += ".part";
  HONE_RETURN_IF_ERROR(CheckSize(part));
  extent = ir::FactsOf(part).Simplify(extent);
  const int id = AddStage(std::move(part));

  ir::Stage& total = program_.stages[stage];
  total.reduction->axes = {parts};
  std::vector<Expr> position = ir::Variables(0, rank);
  position.insert(position.begin(), ir::Variable(rank));
  for (int n = 0; n < total.types.size(); ++n)
    total.values[n] = ir::Read(total.types[n], id, position, n);
  nests_[stage] = Nest(total);
  NoteReads(stage);
  return absl::OkStatus();
}

absl::Status Schedule::Winograd(int stage, absl::Span<const int64_t> tiles) {
  HONE_RETURN_IF_ERROR(CheckUnscheduled(stage));
  const ir::Stage& sum = program_.stages[stage];
  HONE_ASSIGN_OR_RETURN(const Convolution convolution, FindConvolution(program_, stage));
  if (const absl::Status fit = CheckTiles(convolution, tiles); !fit.ok())
    return Refusal("`", sum.name, "` cannot use Winograd's algorithm: ", fit.message());
  auto [stages, value] =
      MakeWinograd(sum, convolution, tiles, static_cast<int>(program_.stages.size()));
  for (const ir::Stage& added : stages) HONE_RETURN_IF_ERROR(CheckSize(added));
  for (ir::Stage& added : stages) AddStage(std::move(added));
  Redefine(stage, {value});
  return absl::OkStatus();
}

absl::Status Schedule::Flatten(int stage, int axis) {
  ir::Stage flat = program_.stages[stage];
  const auto refuse = [&](const char* reason) {
    return Refusal("`", flat.name, "` cannot be flattened: ", reason);
  };
  if (flat.role == ir::Role::kOutput) return refuse("it is an output");
  if (axis + 1 >= flat.rank()) return refuse("that takes one of its own axes, and not the last");
  if (nests_[stage].beside || std::ranges::any_of(nests_, [&](const Nest& nest) {
        return nest.beside && nest.compute_at->stage == stage;
      }))
    return refuse("`compute_with` ties its shape to another stage's");
  const Expr inner = flat.axes[axis + 1].extent;
  std::vector<Expr> indices = ir::Variables(0, flat.variable_count());
  indices[axis] = ir::Variable(axis + 1) / inner;
  indices[axis + 1] = ir::Variable(axis + 1) % inner;
  ir::ChangeEachExpr(flat, [&](const Expr& expr) { return ir::Substitute(expr, indices); });
  flat.axes[axis + 1].extent =
      ir::Facts().Simplify(std::exchange(flat.axes[axis].extent, 1) * inner);
  HONE_RETURN_IF_ERROR(CheckComplexity(flat));

  std::vector<std::pair<int, ir::Stage>> changed = {{stage, flat}};
  for (int id : ReadersOf(stage)) {
    ir::Stage& reader = changed.emplace_back(id, program_.stages[id]).second;
    ir::ChangeEachExpr(reader, [&](const Expr& expr) {
      return ReplaceReads(program_, expr, stage, [&](const Expr& read) {
        std::vector<Expr> position = read->args;
        position[axis + 1] = std::exchange(position[axis], 0) * inner + position[axis + 1];
        return ir::Read(read->type, stage, position, read->component);
      });
    });
    HONE_RETURN_IF_ERROR(CheckComplexity(reader));
  }
  for (auto& [id, replacement] : changed) program_.stages[id] = std::move(replacement);
  return absl::OkStatus();
}

absl::Status Schedule::Inline(int stage) {
  HONE_RETURN_IF_ERROR(CheckUnscheduled(stage));
  const ir::Stage& inlined = program_.stages[stage];
  const auto refuse = [&](const char* reason) {
    return Refusal("`", inlined.name, "` cannot be inlined: ", reason);
  };
  if (inlined.role == ir::Role::kOutput) return refuse("it is an output");
  if (inlined.reduction) return refuse("it is a reduction");
  if (MaySkipCheck(stage)) return refuse(kSkipsCheck);

  std::vector<std::pair<int, ir::Stage>> changed;
  for (int id : ReadersOf(stage)) {
    ir::Stage reader = program_.stages[id];
    int64_t growth = 0;
    for (const Expr& read : ir::Reads(reader)) {
      if (read->id != stage) continue;
      if (ir::HasCheck(read)) return refuse("it is read at an index that is checked at run time");
      growth += inlined.values[read->component]->size;
    }
    if (growth > ir::kMaxSize) return refuse("its readers would be too large");
    ir::ChangeEachExpr(reader, [&](const Expr& expr) {
      return ReplaceReads(program_, expr, stage, [&](const Expr& read) {
        return ir::Substitute(inlined.values[read->component], read->args);
      });
    });
    HONE_RETURN_IF_ERROR(CheckComplexity(reader));
    changed.emplace_back(id, std::move(reader));
  }
  nests_[stage].inlined = true;
  for (auto& [id, reader] : changed) {
    program_.stages[id] = std::move(reader);
    NoteReads(id);
  }
  return absl::OkStatus();
}

}  // namespace hone::schedule
