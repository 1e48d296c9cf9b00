// Code for each value of something that open dimensions leave to run time, where it has few.
#include <algorithm>
#include <utility>

#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Facts;
using schedule::LoopKind;

constexpr int64_t kFewSizes = 4;
// In all the versions of one loop.
constexpr double kMostStores = 400;

// A test for each value in `range`, the largest first, that leads to its `version`.
Block Cases(const Expr& value, ir::Interval range, const Facts& facts,
            absl::FunctionRef<Block(int64_t, const Facts&)> version) {
  Block chain;
  for (int64_t each = range.min; each <= range.max; ++each) {
    Facts known = facts;
    known.Assume(ir::Equal(value, each));
    Block own = version(each, known);
    chain = each == range.min ? std::move(own)
                              : Block{If(ir::Less(each - 1, value), own, std::move(chain))};
  }
  return chain;
}

double StoresIn(const Block& block, const Facts& facts) {
  double count = 0;
  for (const Statement& statement : block) {
    const double copies =
        statement.loop == LoopKind::kUnrolled ? facts.Bounds(statement.value).max : 1;
    count += copies * (StoresIn(statement.body, facts) + StoresIn(statement.otherwise, facts)) +
             (statement.kind == Statement::Kind::kStore ? 1 : 0);
  }
  return count;
}

// The open extent of an unrolled loop in `loop` that is the same in each of its turns; that of the
// innermost, since a test there costs most.
std::optional<Expr> SteadyExtent(const Statement& loop, const Facts& facts) {
  std::vector<int> variables = {loop.id};
  std::optional<Expr> found;
  Visit(loop.body, [&](const Statement& inner) {
    if (inner.kind != Statement::Kind::kFor) return;
    variables.push_back(inner.id);
    const auto moves = [&](const Expr& node) {
      return node->op == ir::Op::kLoad || node->op == ir::Op::kChecked ||
             (node->op == ir::Op::kVariable && std::ranges::contains(variables, node->id));
    };
    if (inner.loop == LoopKind::kUnrolled && ir::HasDimension(inner.value) &&
        !ir::Contains(inner.value, moves) && facts.Bounds(inner.value).max > 1)
      found = inner.value;
  });
  return found;
}

void SetExtent(Block& block, const Expr& extent, int64_t count) {
  for (Statement& statement : block) {
    if (statement.kind == Statement::Kind::kFor && statement.value == extent)
      statement.value = count;
    SetExtent(statement.body, extent, count);
    SetExtent(statement.otherwise, extent, count);
  }
}

Block Unswitch(const LoopProgram& program, const Statement& loop, const Facts& facts, double room) {
  const std::optional<Expr> extent = SteadyExtent(loop, facts);
  if (!extent) return {loop};
  const ir::Interval range = facts.Bounds(*extent);
  const int64_t least = std::max<int64_t>(range.min, 0);
  const double stores = StoresIn(loop.body, facts);
  const double all = stores * (range.max - least + 1) * (range.max + least) / (2 * range.max);
  if (all > room) return {loop};
  return Cases(*extent, {least, range.max}, facts, [&](int64_t count, const Facts& known) {
    Block version = {loop};
    SetExtent(version, *extent, count);
    // The case of none takes the negative extents too.
    version = Simplify(program, version, count == 0 ? facts : known);
    if (version.size() != 1 || version[0].kind != Statement::Kind::kFor) return version;
    return Unswitch(program, version[0], known, room * stores * count / range.max / all);
  });
}

}  // namespace

Block EnumerateSizes(const LoopProgram& program, Block block) {
  int64_t room = kFewSizes;
  for (int id = 0; id < program.dimensions.size(); ++id) {
    const ir::Interval range = program.dimensions[id].range;
    const Expr size = ir::Open(id, range.min, range.max);
    // Only a row's length gains more than its loops do from EnumerateTails.
    const auto has_rows_of = [&](const Parameter& tensor) {
      return tensor.shape.size() > 1 && tensor.shape.back() == size;
    };
    const int64_t count = range.max - range.min + 1;
    if (count == 1 || count > room || std::ranges::none_of(program.parameters, has_rows_of))
      continue;
    room /= count;
    block = Cases(size, range, {},
                  [&](int64_t, const Facts& known) { return Simplify(program, block, known); });
  }
  return block;
}

Block EnumerateTails(const LoopProgram& program, const Block& block, const Facts& facts) {
  if (program.dimensions.empty()) return block;
  Block result;
  for (const Statement& statement : block) {
    const bool is_loop = statement.kind == Statement::Kind::kFor;
    if (is_loop && statement.loop == LoopKind::kSerial && !HasRealLoop(statement.body)) {
      Append(result, Unswitch(program, statement, facts, kMostStores));
      continue;
    }
    Statement& copy = result.emplace_back(statement);
    if (!is_loop && statement.kind != Statement::Kind::kIf) continue;
    Facts inside = facts;
    is_loop ? inside.Bind(statement.id, statement.value) : inside.Assume(statement.value);
    copy.body = EnumerateTails(program, statement.body, inside);
    if (statement.otherwise.empty()) continue;
    Facts otherwise = facts;
    otherwise.Assume(ir::Not(statement.value));
    copy.otherwise = EnumerateTails(program, statement.otherwise, otherwise);
  }
  return result;
}

}  // namespace hone::lower
