// The rewrite that gathers a reduction's operands into matrices. Computed a tile at a time, they
// make a convolution an implicit matrix product.
#include "core/schedule/matrix.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "core/ir/sizes.h"
#include "core/schedule/rewrites.h"
#include "core/schedule/schedule.h"
#include "core/status/macros.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;

using Users = std::vector<bool>;  // For each read, whether it depends on some variable.

// The terms of `stage`, over `parts` and then the reduction's axes.
std::vector<Expr> OverParts(const ir::Stage& stage, const std::vector<AxisPart>& parts) {
  std::vector<Expr> indices(stage.rank(), 0);
  ir::Facts facts;
  int next = 0;
  for (const auto& [axis, divisor, extent] : parts) {
    facts.Bind(next, extent);
    indices[axis] = indices[axis] + ir::Variable(next++) * divisor;
  }
  for (const ir::Axis& axis : stage.reduction->axes) {
    facts.Bind(next, axis.extent);
    indices.push_back(ir::Variable(next++));
  }
  std::vector<Expr> values = stage.values;
  for (Expr& value : values) value = facts.Simplify(ir::Substitute(value, indices));
  return values;
}

Users UsersOf(const std::vector<Expr>& values, int variable) {
  Users users;
  for (const Expr& read : ir::Reads({.values = values})) users.push_back(ir::Uses(read, variable));
  return users;
}

bool AreDisjoint(const Users& a, const Users& b) {
  return std::ranges::equal(a, b, [](bool one, bool other) { return !(one && other); });
}

// An axis that moves every operand may move only one within each group of a convolution, or within
// each phase of a transposed one. It then counts as two parts.
std::vector<AxisPart> FindParts(const ir::Stage& stage) {
  const std::vector<int64_t> shape = ir::Shape(stage);
  std::vector<AxisPart> parts;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    parts.push_back({axis, 1, shape[axis]});
    if (std::ranges::count(UsersOf(stage.values, axis), false) > 0 ||
        ir::HasDimension(stage.axes[axis].extent))
      continue;
    int64_t period = 1;
    ir::Visit(stage.values[0], [&](const Expr& node) {
      if ((node->op == Op::kDiv || node->op == Op::kMod) && ir::Uses(node[0], axis))
        period = std::max(period, ir::AsInteger(node[1]).value_or(1));
    });
    if (period == 1 || period >= shape[axis] || shape[axis] % period != 0) continue;
    parts.back() = {axis, period, shape[axis] / period};
    parts.push_back({axis, 1, period});
  }
  return parts;
}

// The rows and the columns are the two largest sets of parts that move different reads.
absl::Status SortParts(const ir::Stage& stage, MatrixForm& form) {
  const std::vector<AxisPart> parts = FindParts(stage);
  const std::vector<Expr> values = OverParts(stage, parts);
  std::map<Users, std::vector<AxisPart>> sets;
  for (int n = 0; n < parts.size(); ++n) sets[UsersOf(values, n)].push_back(parts[n]);
  std::erase_if(sets, [](const auto& set) { return std::ranges::count(set.first, true) == 0; });
  const auto size = [](const auto& rows, const auto& columns) {
    return rows.empty() ? 0 : ExtentOf(rows) * ExtentOf(columns);
  };
  std::set<Users> chosen;
  for (const auto& [row_users, rows] : sets) {
    for (const auto& [column_users, columns] : sets) {
      if (!AreDisjoint(row_users, column_users) || rows.back().axis > columns.back().axis ||
          size(rows, columns) <= size(form.rows, form.columns))
        continue;
      std::tie(form.rows, form.columns) = std::pair(rows, columns);
      chosen = {row_users, column_users};
    }
  }
  if (chosen.empty()) return Refusal("it has no two axes that move different operands");
  for (int n = 0; n < parts.size(); ++n) {
    if (!chosen.contains(UsersOf(values, n))) form.batch.push_back(parts[n]);
  }
  return absl::OkStatus();
}

// Moves the largest parts of `expr` that belong to a row or to a column into operands. A cast to a
// wider type stays behind, so that the operand is stored narrow.
absl::Status TakeOperands(Expr& expr, MatrixForm& form) {
  if (!ir::HasRead(expr)) return absl::OkStatus();
  const auto uses = [&](size_t first, size_t count) {
    return ir::Contains(expr, [&](const Expr& node) {
      return node->op == Op::kVariable && node->id >= first && node->id < first + count;
    });
  };
  const bool of_rows = uses(form.batch.size(), form.rows.size());
  const bool of_columns = uses(form.batch.size() + form.rows.size(), form.columns.size());
  const bool widens = expr->op == Op::kCast && ir::Bytes(expr->type) > ir::Bytes(expr[0]->type);
  if (!(of_rows && of_columns) && !widens) {
    const int id = static_cast<int>(std::ranges::find(form.operands, expr, &MatrixOperand::value) -
                                    form.operands.begin());
    if (id == form.operands.size()) form.operands.push_back({expr, of_columns});
    expr = ir::Partial(expr->type, id, 0);
    return absl::OkStatus();
  }
  if (expr->op <= Op::kSelect || expr->op == Op::kAnd || expr->op == Op::kOr)
    return Refusal("a read or a choice in it depends on both the row and the column");
  absl::Status status;
  expr = ir::MapArgs(expr, [&](Expr arg) {
    status.Update(TakeOperands(arg, form));
    return arg;
  });
  return status;
}

// Adds the digits of `index` to `digits`, most significant first.
void AddDigits(const Expr& index, const std::vector<int64_t>& extents, std::vector<Expr>& digits) {
  int64_t weight = std::reduce(extents.begin(), extents.end(), int64_t{1}, std::multiplies<>());
  for (const int64_t& extent : extents) {
    weight /= extent;
    digits.push_back(&extent == extents.data() ? index / weight : index / weight % extent);
  }
}

// The variables of a form's expressions, at one element and term of the product.
std::vector<Expr> PartsAt(const MatrixForm& form, const std::array<Expr, 4>& position) {
  std::vector<Expr> digits;
  for (int n = 0; const auto* parts : {&form.batch, &form.rows, &form.columns}) {
    std::vector<int64_t> extents;
    for (const AxisPart& part : *parts) extents.push_back(part.extent);
    AddDigits(position[n++], extents, digits);
  }
  AddDigits(position[3], form.terms, digits);
  return digits;
}

Expr PositionOf(const std::vector<AxisPart>& parts) {
  Expr position = 0;
  for (const auto& [axis, divisor, extent] : parts)
    position = position * extent + ir::Variable(axis) / divisor % extent;
  return position;
}

// One axis of the matrices, which runs over some of the stage's in row-major order. Each has room
// for its largest size, so an open one leaves gaps unless it is the first.
struct JoinedAxis {
  JoinedAxis(const ir::Stage& stage, const std::vector<AxisPart>& parts) {
    for (const auto& [axis, divisor, extent] : parts) {
      const Expr& whole = stage.axes[axis].extent;
      sizes.push_back(ir::HasDimension(whole) ? whole : extent);
    }
  }

  explicit JoinedAxis(const ir::Stage& stage) {
    for (const ir::Axis& axis : stage.reduction->axes)
      sizes.push_back(ir::FactsOf(stage).Simplify(axis.extent));
  }

  std::vector<int64_t> Rooms() const {
    return {std::from_range, sizes | std::views::transform(ir::Largest)};
  }
  bool HasGaps() const {
    return std::ranges::any_of(sizes | std::views::drop(1), ir::HasDimension);
  }

  Expr Length() const {
    Expr length = sizes.empty() ? 1 : sizes[0];
    for (const int64_t room : Rooms() | std::views::drop(1)) length = length * room;
    return ir::Facts().Simplify(length);
  }

  Expr PaddedTo(int64_t multiple) const {
    return ir::Facts().Simplify(ir::PiecesOf(Length(), multiple) * multiple);
  }

  // Whether `index` is neither in a gap nor in the padding.
  Expr Has(const Expr& index) const {
    std::vector<Expr> digits;
    AddDigits(index, Rooms(), digits);
    Expr inside = ir::Less(index, Length());
    for (size_t n = 1; n < sizes.size(); ++n) {
      if (ir::HasDimension(sizes[n])) inside = ir::And(inside, ir::Less(digits[n], sizes[n]));
    }
    return inside;
  }

  std::vector<Expr> sizes;
};

}  // namespace

int64_t ExtentOf(const std::vector<AxisPart>& parts) {
  int64_t extent = 1;
  for (const AxisPart& part : parts) extent *= part.extent;
  return extent;
}

absl::StatusOr<MatrixForm> FindMatrixForm(const ir::Stage& stage) {
  if (!stage.reduction) return Refusal("it is not a reduction");
  if (std::ranges::any_of(stage.values, ir::HasCheck))
    return Refusal("it checks an index at run time");
  MatrixForm form;
  int64_t terms = 1;
  const JoinedAxis depth(stage);
  for (const Expr& size : depth.sizes) {
    form.terms.push_back(ir::IsPositiveSize(size) ? ir::Largest(size) : 0);
    terms = ir::SaturatingProduct(terms, form.terms.back());
  }
  if (terms == 0 || terms > INT32_MAX) return Refusal("its length varies, or is 0 or 2^31 or more");
  HONE_RETURN_IF_ERROR(SortParts(stage, form));
  std::vector<AxisPart> parts = form.batch;
  parts.insert(parts.end(), form.rows.begin(), form.rows.end());
  parts.insert(parts.end(), form.columns.begin(), form.columns.end());
  form.values = OverParts(stage, parts);
  for (Expr& value : form.values) HONE_RETURN_IF_ERROR(TakeOperands(value, form));

  const auto is_operand = [](const Expr& factor) {
    return (factor->op == Op::kCast ? factor[0] : factor)->op == Op::kPartial;
  };
  form.pads_terms = form.values.size() == 1 && stage.reduction->combiner[0]->op == Op::kAdd &&
                    form.values[0]->op == Op::kMul &&
                    std::ranges::all_of(form.values[0]->args, is_operand);
  if (!form.pads_terms && depth.HasGaps())
    return Refusal("it is no sum of products, so only its reduction's first axis may be open");
  return form;
}

absl::Status Schedule::Matrix(int stage, absl::Span<const int64_t> multiples) {
  HONE_RETURN_IF_ERROR(CheckUnscheduled(stage));
  ir::Stage product = program_.stages[stage];
  const absl::StatusOr<MatrixForm> form = FindMatrixForm(product);
  if (!form.ok())
    return Refusal("`", product.name, "` is no matrix product: ", form.status().message());
  const JoinedAxis batches(product, form->batch);
  const JoinedAxis all_rows(product, form->rows);
  const JoinedAxis all_columns(product, form->columns);
  const JoinedAxis terms(product);
  const ir::Axis batch{"b", batches.Length()};
  const ir::Axis rows{"m", all_rows.PaddedTo(multiples[0])};
  const ir::Axis columns{"n", all_columns.PaddedTo(multiples[1])};
  const ir::Axis depth{"k", terms.PaddedTo(form->pads_terms ? multiples[2] : 1)};
  const Expr b = ir::Variable(0);
  const Expr line = ir::Variable(1);
  const Expr k = ir::Variable(2);

  std::vector<ir::Stage> added;
  for (const auto& [value, of_columns] : form->operands) {
    ir::Stage& operand =
        added.emplace_back(ir::Stage{.name = product.name + (of_columns ? ".right" : ".left"),
                                     .types = {value->type},
                                     .axes = {batch, of_columns ? columns : rows, depth}});
    Expr inside = ir::And((of_columns ? all_columns : all_rows).Has(line), terms.Has(k));
    if (batches.HasGaps()) inside = ir::And(inside, batches.Has(b));
    operand.values = {ir::FactsOf(operand).Simplify(ir::Select(
        inside, ir::Substitute(value, PartsAt(*form, {b, line, line, k})), ir::Zero(value->type)))};
  }
  const int first = static_cast<int>(program_.stages.size());
  product.name += ".matrix";
  product.axes = {batch, rows, columns};
  product.reduction->axes = {depth};
  product.values.clear();
  for (const Expr& value : form->values) {
    const Expr placed =
        ir::Substitute(value, PartsAt(*form, {b, line, ir::Variable(2), ir::Variable(3)}));
    product.values.push_back(ir::Rewrite(placed, [&](const Expr& node) {
      if (node->op != Op::kPartial) return node;
      return ir::Read(
          node->type, first + node->id,
          {b, ir::Variable(form->operands[node->id].of_columns ? 2 : 1), ir::Variable(3)});
    }));
  }
  added.push_back(product);
  for (const ir::Stage& each : added) {
    HONE_RETURN_IF_ERROR(CheckSize(each));
    HONE_RETURN_IF_ERROR(CheckComplexity(each));
  }
  int id = 0;
  for (ir::Stage& each : added) id = AddStage(std::move(each));
  std::vector<Expr> values(product.types.size());
  for (int n = 0; n < values.size(); ++n) {
    values[n] =
        ir::FactsOf(program_.stages[stage])
            .Simplify(ir::Read(
                product.types[n], id,
                {PositionOf(form->batch), PositionOf(form->rows), PositionOf(form->columns)}, n));
  }
  Redefine(stage, std::move(values));
  return absl::OkStatus();
}

}  // namespace hone::schedule
