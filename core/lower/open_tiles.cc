// The tiles whose size an open dimension leaves to run time.
#include <algorithm>
#include <utility>

#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Facts;
using schedule::LoopKind;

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

// Whether `loop` runs over the registers of one long vector.
bool CountsRegisters(const Statement& loop) {
  bool found = false;
  Visit(loop.body, [&](const Statement& inner) {
    found |= inner.loop == LoopKind::kVector && ir::Uses(inner.value, loop.id);
  });
  return found;
}

// Whether the last tile may be half of all the work. Otherwise a test for each row costs less than
// the code would.
bool IsOftenShort(const Statement& loop, const Facts& facts) {
  return ir::Contains(loop.value, [&](const Expr& node) {
    return node->op == ir::Op::kDimension &&
           Facts().Bounds(node).min < 2 * facts.Bounds(loop.value).max;
  });
}

bool IndexesRegisters(const LoopProgram& program, const Statement& loop) {
  const auto chooses = [&](int buffer, const Expr& index) {
    return program.buffers[buffer].scope == Scope::kRegister && ir::Uses(index, loop.id);
  };
  bool found = false;
  Visit(loop.body, [&](const Statement& inner) {
    if (inner.kind != Statement::Kind::kStore) return;
    found |= chooses(inner.id, inner.index) || ir::Contains(inner.value, [&](const Expr& node) {
               return node->op == ir::Op::kLoad && chooses(node->id, node[0]);
             });
  });
  return found;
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
        (CountsRegisters(inner) || IsOftenShort(inner, facts)) &&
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

void Reroll(const LoopProgram& program, Block& block) {
  for (Statement& statement : block) {
    if (statement.loop == LoopKind::kUnrolled && ir::HasDimension(statement.value) &&
        !IndexesRegisters(program, statement))
      statement.loop = LoopKind::kSerial;
    Reroll(program, statement.body);
    Reroll(program, statement.otherwise);
  }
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
