#include "core/rules/pattern.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/sizes.h"
#include "core/ir/work.h"
#include "core/schedule/narrow.h"
#include "core/schedule/padding.h"

namespace hone::rules {
namespace {

using ir::Expr;
using ir::Op;

// Stands in for an extent that only the data bounds.
constexpr int64_t kTypicalExtent = 4096;

double WeightOf(const Expr& node) {
  const bool is_float = ir::IsFloat(node->type);
  const bool calls_library = node->type == ir::Type::kF64;
  switch (node->op) {
    case Op::kConstant:
    case Op::kVariable:
    case Op::kPartial:
    case Op::kRead:
    case Op::kPad:
      return 0;
    case Op::kDiv:
    case Op::kMod:
    case Op::kSqrt:
      return 7;
    case Op::kMin:
    case Op::kMax:
      return is_float && node[1]->op != Op::kConstant ? 3 : 1;
    case Op::kCast:
      return !is_float && ir::IsFloat(node[0]->type) ? 7 : 1;
    case Op::kChecked:
      return 4;
    case Op::kExp:
      return 20;
    case Op::kLog:
    case Op::kTanh:
      return 30;
    case Op::kErf:
      return calls_library ? 300 : 22;
    case Op::kSin:
    case Op::kCos:
      return calls_library ? 300 : 45;
    case Op::kPow:
      return calls_library ? 300 : 150;
    default:
      return 1;
  }
}

// Lists each distinct operation outside index arithmetic, and returns the variables of `expr`.
uint64_t Collect(const Expr& expr, absl::flat_hash_map<Expr, uint64_t>& seen,
                 std::vector<Operation>* operations) {
  if (const auto known = seen.find(expr); known != seen.end()) return known->second;
  uint64_t variables = expr->op == Op::kVariable ? Bit(expr->id) : 0;
  for (const Expr& arg : expr->args)
    variables |= Collect(arg, seen, expr->op == Op::kRead ? nullptr : operations);
  if (operations != nullptr && WeightOf(expr) > 0)
    operations->push_back({WeightOf(expr), variables});
  return seen[expr] = variables;
}

std::vector<Operation> OperationsOf(const ir::Stage& stage) {
  std::vector<Operation> operations;
  absl::flat_hash_map<Expr, uint64_t> seen;
  for (const Expr& value : stage.values) Collect(value, seen, &operations);
  return operations;
}

std::vector<int64_t> ExtentsOf(const ir::Stage& stage) {
  std::vector<int64_t> extents = ir::Shape(stage);
  const ir::Facts facts = ir::FactsOf(stage);
  for (int variable = stage.rank(); variable < stage.variable_count(); ++variable) {
    const int64_t most = facts.Bounds(stage.axis(variable).extent).max;
    const bool unknown = !ir::IsSize(stage.axis(variable).extent) && most >= INT32_MAX;
    extents.push_back(unknown ? kTypicalExtent : std::max<int64_t>(most, 1));
  }
  return extents;
}

// The longest aligned run of `variable` over which `index` is constant; 0 for any run.
int64_t PeriodOf(const Expr& index, int variable) {
  if (index->op == Op::kVariable) return index->id == variable;
  if (index->op == Op::kDiv && index[0] == ir::Variable(variable) && ir::AsInteger(index[1]) > 0)
    return index[1]->bits;
  int64_t period = 0;
  for (const Expr& arg : index->args) period = std::gcd(period, PeriodOf(arg, variable));
  return period;
}

Access AccessOf(const ir::Stage& tensor, const Expr& read, absl::Span<const int64_t> extents) {
  Access access{read->id, read->type, ir::Bytes(read->type), ir::ElementCount(tensor)};
  const std::vector<int64_t> shape = ir::Shape(tensor);
  const Expr flat = OffsetOf(tensor, read);
  for (int variable = 0; variable < extents.size(); ++variable) {
    ir::Facts alone;
    for (int other = 0; other < extents.size(); ++other)
      alone.Bind(other, other == variable ? extents[variable] : 1);
    Motion& motion = access.motions.emplace_back();
    if (extents[variable] > 1) {
      motion.stride = ir::Stride(flat, variable);
      access.innermost = variable;
    }
    motion.period = std::max<int64_t>(PeriodOf(flat, variable), 1);
    int moved = 0;
    for (int n = 0; n < shape.size(); ++n) {
      const ir::Interval range =
          ir::Uses(read[n], variable) ? alone.Bounds(read[n]) : ir::Interval{0, 0};
      const double reach =
          std::min(static_cast<double>(range.max) - static_cast<double>(range.min), shape[n] - 1.0);
      motion.slopes.push_back(reach / std::max<int64_t>(extents[variable] - 1, 1));
      moved += reach > 0;
      if (read[n] == ir::Variable(variable)) motion.dimension = n;
    }
    if (moved != 1) motion.dimension = -1;
  }
  return access;
}

// Whether `extent` is that of equal blocks along the first axis, of which only the last falls
// short.
bool IsLastBlockShort(const Expr& extent, int rank) {
  if (extent->op != Op::kMin || !ir::AsInteger(extent[1]) || rank == 0) return false;
  return ir::IsSize(ir::Linear(extent[0] + ir::Variable(0) * extent[1]).ToExpr());
}

// Whether the `pad` step applies, and makes a copy that is not much larger than the tensor.
bool WorthPadding(const ir::Program& program, int stage, int tensor) {
  const schedule::Padding padding = schedule::FindPadding(program.stages[stage], tensor);
  double elements = 1;
  for (const ir::Interval& range : padding.box)
    elements *= static_cast<double>(range.max - range.min + 1);
  const ir::Stage& source = program.stages[tensor];
  return !padding.pads.empty() && source.types.size() == 1 &&
         elements <= 4.0 * ir::ElementCount(source) + (1 << 16);
}

}  // namespace

double Access::Footprint(absl::Span<const int64_t> box) const {
  double count = 1;
  for (size_t n = 0; !motions.empty() && n < motions[0].slopes.size(); ++n) {
    double span = 1;
    double looked_up = 1;
    for (size_t variable = 0; variable < motions.size(); ++variable) {
      if (motions[variable].Leaps(n)) {
        looked_up *= box[variable];
      } else {
        span += motions[variable].slopes[n] * (box[variable] - 1);
      }
    }
    span *= looked_up;
    count *= static_cast<double>(static_cast<int64_t>(std::min(span, 1e18) + 1e-9));
  }
  return bytes * std::min<double>(count, elements);
}

Pattern::Pattern(const ir::Program& program, const std::vector<bool>& constant, int id)
    : stage(id) {
  ir::Stage own = program.stages[id];
  const ir::Facts facts = ir::FactsOf(own);
  ir::ChangeEachExpr(own, [&](const Expr& expr) { return facts.Simplify(expr); });
  rank = own.rank();
  least = extents = ExtentsOf(own);
  widest = ir::WidestBytes(own);
  interleaved = ir::InterleavedRegisters(own);
  components = static_cast<int>(own.types.size());
  operations = OperationsOf(own);
  factors = schedule::NarrowFactors(own);

  absl::flat_hash_map<int, bool> paddable;
  absl::flat_hash_map<int, int> counts;
  const std::vector<Expr> distinct = DistinctReads(own);
  for (const Expr& read : distinct) ++counts[read->id];
  for (const Expr& read : distinct) {
    Access& access = reads.emplace_back(AccessOf(program.stages[read->id], read, extents));
    access.constant = constant[read->id];
    access.alone = counts[read->id] == 1;
    access.guarded = !facts.Proves(ir::InRange(program, read));
    if (access.guarded && !paddable.contains(read->id))
      paddable[read->id] = WorthPadding(program, id, read->id);
    access.padded = access.guarded && paddable[read->id];
    if (program.stages[read->id].types.size() > 1) {
      for (Motion& motion : access.motions) motion.dimension = -1;
    }
  }
  write = AccessOf(own, ir::Read(own.types[0], id, ir::OwnIndices(own)), extents);
  for (int variable = 0; variable < extents.size(); ++variable) {
    const Expr& extent = own.axis(variable).extent;
    if (!ir::HasDimension(extent)) continue;
    open |= Bit(variable);
    if (ir::IsPositiveSize(extent)) least[variable] = facts.Bounds(extent).min;
    if (variable < rank) fill *= std::sqrt(1.0 * least[variable] / extents[variable]);
  }

  uint64_t earlier = 0;
  for (int variable = rank; variable < extents.size(); ++variable) {
    terms = ir::SaturatingProduct(terms, extents[variable]);
    const Expr& extent = program.stages[id].axis(variable).extent;
    if (ir::IsSize(extent) || IsLastBlockShort(extent, rank)) continue;
    varying |= Bit(variable);
    // Whether this extent is read at all depends on the earlier ones.
    absl::flat_hash_map<Expr, uint64_t> seen;
    earlier |= Collect(extent, seen, nullptr);
    if (ir::HasRead(extent) || facts.Bounds(extent).max > (1 << 20)) bounding = earlier;
  }
  if (!own.reduction) return;
  const bool fused = ir::IsFloatSum(*own.reduction) && own.values[0]->op == Op::kMul;
  if (fused) operations.pop_back();
  const double weight = TotalWeight(OperationsOf({.values = own.reduction->combiner}));
  operations.push_back({weight, ~uint64_t{0}});
  latency = ir::IsFloat(own.types[0]) ? 3 + weight : weight;
}

double Weight(const ir::Stage& stage) {
  return static_cast<double>(DistinctReads(stage).size()) + TotalWeight(OperationsOf(stage));
}

double TotalWeight(const std::vector<Operation>& operations) {
  double weight = 0;
  for (const Operation& operation : operations) weight += operation.weight;
  return weight;
}

Expr OffsetOf(const ir::Stage& tensor, const Expr& read) {
  const std::vector<int64_t> shape = ir::Shape(tensor);
  Expr offset = 0;
  for (int n = 0; n < shape.size(); ++n) offset = offset * shape[n] + read[n];
  return offset;
}

std::vector<Expr> DistinctReads(const ir::Stage& stage) {
  std::vector<Expr> reads = ir::Reads(stage);
  absl::flat_hash_set<Expr> seen;
  std::erase_if(reads, [&](const Expr& read) { return !seen.insert(read).second; });
  return reads;
}

}  // namespace hone::rules
