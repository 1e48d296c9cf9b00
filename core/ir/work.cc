#include "core/ir/work.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "core/ir/facts.h"

namespace hone::ir {
namespace {

// Stands in for an extent that only the data limits.
constexpr double kUnknownExtent = 64;

double Operations(const Expr& expr) {
  if (expr->op == Op::kRead) return 0;
  const bool reads = Contains(expr, [](const Expr& node) { return node->op == Op::kRead; });
  double count = reads && expr->op >= Op::kAdd ? 1 : 0;
  for (const Expr& arg : expr->args) count += Operations(arg);
  return count;
}

}  // namespace

double Evaluations(const Stage& stage) {
  Facts facts;
  double count = 1;
  for (int variable = 0; variable < stage.variable_count(); ++variable) {
    const Expr& extent = stage.axis(variable).extent;
    const Interval range = facts.Bounds(extent);
    const double low = std::max<double>(range.min, 0);
    const double high = std::max<double>(range.max, 0);
    const bool unknown = high - low >= std::numeric_limits<int32_t>::max() / 2.0;
    count *= IsSize(extent) ? high : unknown ? kUnknownExtent : (low + high) / 2;
    facts.Bind(variable, extent);
  }
  return count;
}

Work CountWork(const Program& program) {
  Work work{.bytes = static_cast<double>(ParameterBytes(program))};
  for (int id : TopologicalOrder(program)) {
    const Stage& stage = program.stages[id];
    if (!stage.computed()) continue;
    const double evaluations = Evaluations(stage);
    work.nodes += static_cast<double>(ElementCount(stage));
    for (const Expr& value : stage.values) {
      work.flops += evaluations * Operations(value);
      work.nodes += evaluations * value->size;
    }
    if (!stage.reduction) continue;
    work.flops += evaluations;
    for (const Expr& combiner : stage.reduction->combiner)
      work.nodes += evaluations * combiner->size;
  }
  return work;
}

bool IsProduct(const Stage& stage) {
  const auto is_shared = [&](const Expr& read) {
    const auto moves = [&](int variable) { return Uses(read, variable); };
    return std::ranges::any_of(std::views::iota(stage.rank(), stage.variable_count()), moves) &&
           !std::ranges::all_of(std::views::iota(0, stage.rank()), moves);
  };
  return std::ranges::any_of(Reads(stage), is_shared);
}

int InterleavedRegisters(const Stage& stage) {
  const auto is_maths = [](const Expr& node) {
    return node->op == Op::kExp || node->op == Op::kLog || node->op == Op::kErf ||
           node->op == Op::kTanh;
  };
  return Contains(stage.values[0], is_maths) ? 4 : 1;
}

int64_t ByteCount(const Stage& stage) {
  int bytes = 0;
  for (Type type : stage.types) bytes += Bytes(type);
  return SaturatingProduct(ElementCount(stage), bytes);
}

int64_t ParameterBytes(const Program& program) {
  int64_t total = 0;
  for (int id : program.parameters)
    total += std::min(ByteCount(program.stages[id]), std::numeric_limits<int64_t>::max() - total);
  return total;
}

}  // namespace hone::ir
