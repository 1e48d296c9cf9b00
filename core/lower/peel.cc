#include <functional>
#include <utility>

#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Facts;
using ir::Op;
using schedule::LoopKind;

// How many times any one statement may be copied into two versions.
constexpr int kMaxSplits = 5;
// One fewer for each doubling past this many expression nodes.
constexpr double kSmall = 1 << 14;

double UnrolledSize(const Block& block) {
  double size = 0;
  for (const Statement& statement : block) {
    const double copies =
        statement.loop == LoopKind::kUnrolled ? Facts().Bounds(statement.value).max : 1;
    size += copies * (UnrolledSize(statement.body) + UnrolledSize(statement.otherwise));
    if (statement.kind == Statement::Kind::kStore) size += statement.value->size;
  }
  return size;
}

// Finds, in the body of one loop, conditions on that loop's variable that would make the body
// simpler. Each is a `slack` that is not negative in most iterations.
class Finder {
 public:
  Finder(int variable, const Facts& facts) : variable_(variable), facts_(facts) {}

  void Search(std::span<const Statement> block) {
    for (const Statement& statement : block) {
      if (statement.kind == Statement::Kind::kStore) {
        ir::Visit(statement.value, [&](const Expr& node) {
          if (node->op == Op::kLoad) NoteMask(node[1]);
          if (node->op == Op::kSelect && node[1]->op == Op::kLoad) NoteMask(node[0]);
        });
      }
      const bool is_loop = statement.kind == Statement::Kind::kFor;
      if (is_loop) inner_.push_back(&statement);
      Search(statement.body);
      Search(statement.otherwise);
      if (is_loop) inner_.pop_back();
      // After the body, since a full inner loop often implies a full outer one.
      if (is_loop && IsTile(statement))
        NoteExtent(statement.value, facts_.Bounds(statement.value).max);
    }
  }

  std::vector<Expr> tails;    // A tile is full.
  std::vector<Expr> borders;  // A guarded read is in range.

 private:
  void NoteExtent(const Expr& extent, int64_t full) {
    if (extent->op == Op::kMin) {
      for (const Expr& side : extent->args) NoteExtent(side, full);
    } else {
      Note(extent - full, tails);
    }
  }

  void NoteMask(const Expr& mask) {
    if (mask->op == Op::kAnd) {
      for (const Expr& side : mask->args) NoteMask(side);
    } else if ((mask->op == Op::kLess || mask->op == Op::kLessEqual) &&
               mask[0]->type == ir::Type::kI64) {
      Note(mask[1] - mask[0] - (mask->op == Op::kLess ? 1 : 0), borders);
    }
  }

  void Note(const Expr& slack, std::vector<Expr>& found) {
    const auto is_data = [](const Expr& node) {
      return node->op == Op::kLoad || node->op == Op::kChecked;
    };
    if (!ir::Uses(slack, variable_) || ir::Contains(slack, is_data)) return;
    ir::Linear least(slack);
    for (const Statement* loop : inner_) {
      const std::optional<int64_t> stride = ir::Stride(slack, loop->id);
      if (stride == 0) continue;
      const bool is_window = loop->reduces && &found == &borders;
      if (!stride || !(IsTile(*loop) || is_window)) return;
      least.Add(ir::Variable(loop->id), -*stride);
      if (*stride < 0) least.Add(facts_.Bounds(loop->value).max - 1, *stride);
    }
    const Expr simple = facts_.Simplify(least.ToExpr());
    const ir::Interval range = facts_.Bounds(simple);
    if (range.modest() && range.min < 0 && range.max >= 0 && std::ranges::count(found, simple) == 0)
      found.push_back(simple);
  }

  const int variable_;
  const Facts& facts_;
  std::vector<const Statement*> inner_;
};

class Peeler {
 public:
  Peeler(const LoopProgram& program, bool last_turns)
      : program_(program), last_turns_(last_turns) {}

  struct Scope {
    Facts facts;
    int splits = 0;
    bool at_border = false;  // Such code is rare, and not worth more versions.
    bool ragged = false;     // Whether an open tile is short.

    Scope Assuming(const Expr& condition) const {
      Scope inner = *this;
      inner.facts.Assume(condition);
      return inner;
    }
  };

  Block Run(const Block& block, const Scope& scope) const {
    Block result;
    for (const Statement& statement : block) {
      if (statement.kind == Statement::Kind::kFor && statement.loop != LoopKind::kVector) {
        Append(result, Loop(statement, scope));
      } else if (statement.kind == Statement::Kind::kIf) {
        result.push_back(If(statement.value, Run(statement.body, scope.Assuming(statement.value)),
                            Run(statement.otherwise, scope.Assuming(ir::Not(statement.value)))));
      } else {
        result.push_back(statement);
      }
    }
    return result;
  }

 private:
  Block Loop(const Statement& loop, const Scope& outside) const {
    Scope inside = outside;
    inside.facts.Bind(loop.id, loop.value);
    Statement result = loop;
    if (IsTile(loop)) {
      result.body = Run(loop.body, inside);
      return {std::move(result)};
    }
    if (loop.loop == LoopKind::kSerial && !HasRealLoop(loop.body) && outside.splits < kMaxSplits) {
      Finder finder(loop.id, inside.facts);
      finder.Search(loop.body);
      if (last_turns_) std::erase_if(finder.tails, std::not_fn(ir::HasDimension));
      if (!finder.tails.empty() && ir::Stride(finder.tails[0], loop.id).value_or(0) < 0)
        return Partition(loop, finder.tails[0], outside);
    }
    result.body = last_turns_ ? Run(loop.body, inside) : Specialize(loop.body, loop.id, inside);
    return {std::move(result)};
  }

  // An innermost loop becomes two, so that it does not test for its last tile each time round.
  Block Partition(const Statement& loop, const Expr& slack, Scope scope) const {
    const Expr bound = ir::Substitute(slack, loop.id, 0) / -*ir::Stride(slack, loop.id) + 1;
    Block full = {loop};
    full[0].value = ir::Min(loop.value, bound);
    Block rest = {loop};
    const Expr start = scope.facts.Simplify(ir::Max(bound, 0));
    ChangeEachExpr(rest[0].body, [&](const Expr& expr) {
      return ir::Substitute(expr, loop.id, ir::Variable(loop.id) + start);
    });
    rest[0].value = loop.value - start;
    ++scope.splits;
    Block result = Run(Simplify(program_, full, scope.facts), scope);
    Append(result, Simplify(program_, rest, scope.facts));
    return result;
  }

  // `body`, in versions chosen by tests on `variable`.
  Block Specialize(const Block& body, int variable, const Scope& scope) const {
    Finder finder(variable, scope.facts);
    if (scope.splits < kMaxSplits) finder.Search(body);
    // An open tile that is not full has no usual size.
    if (scope.ragged) std::erase_if(finder.tails, ir::HasDimension);
    Expr usual = ir::Boolean(true);
    if (!finder.tails.empty()) {
      usual = ir::LessEqual(0, finder.tails[0]);
    } else if (!scope.at_border) {
      for (const Expr& slack : finder.borders) usual = ir::And(usual, ir::LessEqual(0, slack));
    }
    if (ir::IsTrue(usual)) return Run(body, scope);
    if (ir::HasDimension(usual) && !finder.tails.empty()) {
      // An open tail has as much code as a full tile, so leave out what has no part in it.
      const auto takes_part = [&](const Statement& statement) {
        Finder own(variable, scope.facts);
        own.Search({&statement, 1});
        return std::ranges::contains(own.tails, finder.tails[0]);
      };
      const auto first = std::ranges::find_if(body, takes_part);
      const auto end = std::find_if(first, body.end(), [&](const Statement& statement) {
        return HasRealLoop(statement.body) && !takes_part(statement);
      });
      if (first != body.begin() || end != body.end()) {
        Block parts = Specialize({body.begin(), first}, variable, scope);
        Append(parts, Specialize({first, end}, variable, scope));
        Append(parts, Specialize({end, body.end()}, variable, scope));
        return parts;
      }
    }
    const auto version = [&](bool is_usual) {
      Scope inner = scope.Assuming(is_usual ? usual : ir::Not(usual));
      ++inner.splits;
      inner.at_border |= !is_usual && finder.tails.empty();
      inner.ragged |= !is_usual && !finder.tails.empty() && ir::HasDimension(usual);
      return Specialize(Simplify(program_, body, inner.facts), variable, inner);
    };
    return {If(usual, version(true), version(false))};
  }

  const LoopProgram& program_;
  const bool last_turns_;  // Whether to do no more than PeelLastTurns.
};

}  // namespace

Block Peel(const LoopProgram& program, const Block& block) {
  Peeler::Scope scope;
  const double size = UnrolledSize(block);
  while (size / (1 << scope.splits) > kSmall && scope.splits < kMaxSplits) ++scope.splits;
  return Peeler(program, /*last_turns=*/false).Run(block, scope);
}

Block PeelLastTurns(const LoopProgram& program, const Block& block) {
  if (program.dimensions.empty()) return block;
  return Peeler(program, /*last_turns=*/true).Run(block, {.splits = kMaxSplits - 1});
}

}  // namespace hone::lower
