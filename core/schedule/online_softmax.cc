// The rewrite that takes a softmax's sums a block of terms at a time, each block against its own
// maximum, and rescales them as it folds the blocks together.
#include <algorithm>
#include <limits>

#include "core/ir/sizes.h"
#include "core/schedule/rewrites.h"
#include "core/schedule/schedule.h"
#include "core/schedule/softmax.h"
#include "core/status/macros.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;

// The components of the running tuple.
enum Component : uint8_t { kTop, kTotal, kWeighted };

// A maximum is kept at or above this, so that a block of nothing but -inf has weights of zero.
Expr Lowest(ir::Type type) {
  return ir::Real(type, type == ir::Type::kF32 ? std::numeric_limits<float>::lowest()
                                               : std::numeric_limits<double>::lowest());
}

// The side with the lesser maximum shrinks, and the other stays as it is.
ir::Reduction Rescaling(ir::Type type, ir::Axis blocks, int components) {
  const auto side = [&](int which, int component) { return ir::Partial(type, which, component); };
  const Expr grows = ir::Less(side(0, kTop), side(1, kTop));
  const Expr shrink = ir::Make(
      Op::kExp, {ir::Make(Op::kNegate, {ir::Make(Op::kAbs, {side(0, kTop) - side(1, kTop)})})});
  ir::Reduction reduction{
      {std::move(blocks)}, {Lowest(type)}, {ir::Max(side(0, kTop), side(1, kTop))}};
  const Expr one = ir::Real(type, 1);
  for (int n = kTotal; n < components; ++n) {
    reduction.identity.push_back(ir::Zero(type));
    reduction.combiner.push_back(side(0, n) * ir::Select(grows, shrink, one) +
                                 side(1, n) * ir::Select(grows, one, shrink));
  }
  return reduction;
}

// What the original stage held, from the tuple in stage `tuple` at `position`. The total is zero
// only for a row of nothing but -inf, whose sums are NaN.
Expr Finished(ir::Type type, int tuple, const std::vector<Expr>& position, Component component) {
  const Expr total = ir::Read(type, tuple, position, kTotal);
  const Expr value = ir::Read(type, tuple, position, component);
  const double otherwise = component == kTop ? -std::numeric_limits<double>::infinity()
                                             : std::numeric_limits<double>::quiet_NaN();
  return ir::Select(ir::Equal(total, ir::Zero(type)), ir::Real(type, otherwise), value);
}

// The stages for each block, numbered from `first`, then that of the tuple.
std::vector<ir::Stage> BlockStages(const ir::Program& program, const ir::Stage& sum,
                                   const SoftmaxSum& found, int64_t size, int first) {
  const ir::Stage& top = program.stages[found.top];
  const ir::Type type = sum.types[0];
  const ir::Axis& terms = sum.reduction->axes[0];
  const ir::Axis blocks{terms.name + ".block", ir::PiecesOf(terms.extent, size)};
  const Expr block = ir::Variable(0);
  const bool ragged = !ir::Facts().Proves(ir::Equal(terms.extent % size, 0));
  const auto in_block = [&](ir::Reduction reduction) {
    reduction.axes = {{terms.name, ragged ? ir::Min(terms.extent - block * size, size) : size}};
    return reduction;
  };
  std::vector<int> long_row = found.row;
  std::erase(long_row, -1);
  const auto row_of = [&](const Expr& which, int first_axis) {
    std::vector<Expr> position = {which};
    for (int axis : long_row) position.push_back(ir::Variable(first_axis + axis));
    return position;
  };
  const auto shift = [&](const std::vector<Expr>& position) {
    return ir::Max(ir::Read(type, first, position), Lowest(type));
  };

  std::vector<ir::Axis> axes = {blocks};
  std::vector<Expr> position;
  for (int axis : found.row) {
    position.push_back(axis < 0 ? 0 : ir::Variable(static_cast<int>(axes.size())));
    if (axis >= 0) axes.push_back(sum.axes[axis]);
  }
  const int rank = static_cast<int>(axes.size());
  position.push_back(block * size + ir::Variable(rank));
  const Expr x = ir::Substitute(top.values[0], position);
  std::vector<ir::Stage> stages;
  const auto add = [&](const char* suffix, std::vector<ir::Axis> shape, std::vector<Expr> values,
                       std::optional<ir::Reduction> reduction) {
    stages.push_back({.name = sum.name + suffix,
                      .types = std::vector<ir::Type>(values.size(), type),
                      .axes = std::move(shape),
                      .values = std::move(values),
                      .reduction = std::move(reduction)});
    return first + static_cast<int>(stages.size()) - 1;
  };
  add(".top", axes, {x}, in_block(*top.reduction));

  std::vector<ir::Axis> with_terms = axes;
  with_terms.push_back({terms.name, size});
  const Expr inside = ir::Less(position.back(), terms.extent);
  const Expr present = ragged ? ir::Select(inside, x, Lowest(type)) : x;
  const int weight =
      add(".weight", with_terms, {ir::Make(Op::kExp, {present - shift(ir::Variables(0, rank))})},
          std::nullopt);
  const int total = add(".total", axes, {ir::Read(type, weight, ir::Variables(0, rank + 1))},
                        in_block(*sum.reduction));

  const std::vector<Expr> row = row_of(ir::Variable(sum.rank()), 0);
  std::vector<Expr> tuple = {shift(row), ir::Read(type, total, row)};
  if (!found.is_total) {
    position = ir::Variables(1, sum.rank() + 2);
    std::vector<Expr> element = row_of(block, 1);
    element.push_back(position.back());
    position.back() = block * size + position.back();
    const Expr term = ir::Rewrite(ir::Substitute(found.term, position), [&](const Expr& node) {
      return node->op == Op::kPartial ? ir::Read(type, weight, element) : node;
    });
    axes = sum.axes;
    axes.insert(axes.begin(), blocks);
    position = ir::Variables(0, sum.rank());
    position.insert(position.begin(), row[0]);
    tuple.push_back(
        ir::Read(type, add(".weighted", axes, {term}, in_block(*sum.reduction)), position));
  }
  add(".online", sum.axes, tuple, Rescaling(type, blocks, static_cast<int>(tuple.size())));
  return stages;
}

// A stage that the tuple replaces: the maximum, or a total of the exponentials.
struct Replaced {
  int stage;
  Component component;
  std::vector<int> row;  // For each of the maximum's axes, its own.
};

std::vector<Replaced> FindReplaced(const ir::Program& program, int stage, const SoftmaxSum& found) {
  std::vector<Replaced> replaced = {{found.top, kTop}};
  for (int axis = 0; axis < found.row.size(); ++axis) replaced[0].row.push_back(axis);
  for (int id : ir::TopologicalOrder(program)) {
    if (id == stage) continue;
    const absl::StatusOr<SoftmaxSum> other = FindSoftmaxSum(program, id);
    if (other.ok() && other->top == found.top && other->is_total)
      replaced.push_back({id, kTotal, other->row});
  }
  return replaced;
}

}  // namespace

absl::Status Schedule::OnlineSoftmax(int stage, int64_t size) {
  const ir::Stage sum = program_.stages[stage];
  const auto refuse = [&](const auto&... reason) {
    return Refusal("`", sum.name, "` cannot be taken online: ", reason...);
  };
  const absl::StatusOr<SoftmaxSum> found = FindSoftmaxSum(program_, stage);
  if (!found.ok()) return refuse(found.status().message());
  const int64_t terms = ir::Largest(sum.reduction->axes[0].extent);
  size = std::min(size, terms);
  if (ir::CeilDiv(terms, size) > kMaxChain)
    return refuse("more than ", kMaxChain, " blocks in turn would lose accuracy");
  const std::vector<Replaced> replaced = FindReplaced(program_, stage, *found);
  HONE_RETURN_IF_ERROR(CheckUnscheduled(stage));
  for (const Replaced& each : replaced) HONE_RETURN_IF_ERROR(CheckUnscheduled(each.stage));

  std::vector<ir::Stage> stages =
      BlockStages(program_, sum, *found, size, static_cast<int>(program_.stages.size()));
  for (const ir::Stage& added : stages) {
    HONE_RETURN_IF_ERROR(CheckSize(added));
    HONE_RETURN_IF_ERROR(CheckComplexity(added));
  }
  int tuple = 0;
  for (ir::Stage& added : stages) tuple = AddStage(std::move(added));

  const ir::Type type = sum.types[0];
  const std::vector<Expr> own = ir::Variables(0, sum.rank());
  const Expr value = Finished(type, tuple, own, found->is_total ? kTotal : kWeighted);
  Redefine(stage, {found->normalized ? value / ir::Read(type, tuple, own, kTotal) : value});

  // Each element of a row's tuple has the row's maximum and total. A reader of the sum takes them
  // from the element that it reads anyway, so that it can be the tuple's epilogue.
  const auto moved = [&](const Replaced& each, const std::vector<Expr>& at,
                         std::vector<Expr> position) {
    for (size_t n = 0; n < each.row.size(); ++n) {
      if (found->row[n] >= 0) position[found->row[n]] = at[each.row[n]];
    }
    return Finished(type, tuple, position, each.component);
  };
  for (const Replaced& each : replaced) {
    Redefine(each.stage, {moved(each, ir::Variables(0, program_.stages[each.stage].rank()),
                                std::vector<Expr>(sum.rank(), 0))});
  }
  for (int id : ReadersOf(stage)) {
    ir::Stage reader = program_.stages[id];
    const std::vector<Expr> reads = ir::Reads(reader);
    const Expr beside = *std::ranges::find(reads, stage, [](const Expr& read) { return read->id; });
    const auto is_sure = [&](const Expr& read) {
      return std::ranges::none_of(read->args, ir::HasRead) && !ir::HasCheck(read) &&
             ir::FactsOf(program_.stages[id]).Proves(ir::InRange(program_, read));
    };
    const auto replace = [&](const auto& self, const Expr& node) -> Expr {
      if (node->op == Op::kPad) return node;
      const auto each = std::ranges::find(replaced, node->id, &Replaced::stage);
      if (node->op == Op::kRead && each != replaced.end() && is_sure(node))
        return moved(*each, node->args, beside->args);
      return ir::MapArgs(node, [&](const Expr& arg) { return self(self, arg); });
    };
    if (!is_sure(beside) || reader.reduction) continue;
    for (Expr& each : reader.values) each = replace(replace, each);
    if (!CheckComplexity(reader).ok()) continue;
    program_.stages[id] = std::move(reader);
    NoteReads(id);
  }
  return absl::OkStatus();
}

}  // namespace hone::schedule
