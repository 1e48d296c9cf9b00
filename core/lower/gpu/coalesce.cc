#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "core/lower/gpu/passes.h"
#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;
using Kind = Statement::Kind;

// Divides each comparison by its coefficients' divisor, so that lanes which must agree have the
// very same condition: 4 * i + 3 < 100 is i < 25, as is 4 * i < 100.
Expr Reduced(const ir::Facts& facts, const Expr& condition) {
  if (condition->op == Op::kAnd)
    return ir::And(Reduced(facts, condition[0]), Reduced(facts, condition[1]));
  if ((condition->op != Op::kLess && condition->op != Op::kLessEqual) ||
      condition[0]->type != ir::Type::kI64 || ir::HasCheck(condition) ||
      !facts.Bounds(condition[0]).modest() || !facts.Bounds(condition[1]).modest())
    return condition;
  ir::Linear slack(condition[1] - condition[0] - (condition->op == Op::kLess ? 1 : 0));
  const int64_t divisor = std::max<int64_t>(slack.Divisor(), 1);
  for (ir::Linear::Term& term : slack.terms) term.coefficient /= divisor;
  slack.constant = ir::FloorDiv(slack.constant, divisor);
  return ir::LessEqual(0, slack.ToExpr());
}

// Accesses that differ only in a constant offset.
struct Family {
  int buffer;
  Expr base;
  Expr mask;
  std::map<int64_t, std::vector<Expr>> offsets;  // With the loads that are at each.
};

std::pair<Expr, int64_t> BaseAndOffset(const Expr& index) {
  ir::Linear sum(index);
  const int64_t offset = std::exchange(sum.constant, 0);
  return {sum.ToExpr(), offset};
}

bool IsAligned(const Expr& index, int64_t count) {
  const ir::Linear sum(index);
  return sum.Divisor() % count == 0 && sum.constant % count == 0;
}

// Merges the accesses of statements that follow one another.
class Merger {
 public:
  Merger(LoopProgram& program, const ir::Facts& facts, Block run)
      : program_(program), facts_(facts), run_(std::move(run)) {
    for (const Statement& statement : run_)
      VisitBuffers(statement, [&](int id, bool writes) { (writes ? written_ : read_).insert(id); });
  }

  Block Run() && {
    if (std::ranges::all_of(run_,
                            [](const Statement& each) { return each.kind == Kind::kAsyncCopy; }))
      return MergeCopies();
    if (std::ranges::count(run_, Kind::kStore, &Statement::kind) != run_.size()) return run_;
    Block result = HoistLoads();
    Block stores = SinkStores();
    Append(result, std::move(run_));
    Append(result, std::move(stores));
    return result;
  }

 private:
  int64_t Widest(int buffer) const {
    return target::kWidestAccess / ir::Bytes(program_.buffers[buffer].type);
  }

  // Whether an access can move to either end of the run.
  bool IsMovable(int buffer, const Expr& index, const Expr& mask) const {
    const auto is_tied = [&](const Expr& node) {
      return node->op == Op::kChecked || (node->op == Op::kLoad && written_.contains(node->id));
    };
    return !program_.buffers[buffer].is_private() &&
           program_.buffers[buffer].scope != Scope::kTable &&
           !(read_.contains(buffer) && written_.contains(buffer)) &&
           !ir::Contains(index, is_tied) && !ir::Contains(mask, is_tied);
  }

  static std::vector<Expr>& Note(std::vector<Family>& families, int buffer, const Expr& index,
                                 const Expr& mask) {
    const auto [base, offset] = BaseAndOffset(index);
    for (Family& family : families) {
      if (family.buffer == buffer && family.base == base && family.mask == mask)
        return family.offsets[offset];
    }
    return families.emplace_back(Family{buffer, base, mask}).offsets[offset];
  }

  // Calls `merge` on each longest aligned stretch of a family that has no gaps.
  void ForEachStretch(const Family& family,
                      absl::FunctionRef<void(int64_t first, int count, int registers)> merge) {
    for (auto at = family.offsets.begin(); at != family.offsets.end();) {
      const auto is_whole = [&](int64_t count) {
        return std::distance(at, family.offsets.lower_bound(at->first + count)) == count &&
               IsAligned(family.base + at->first, count);
      };
      int count = static_cast<int>(Widest(family.buffer));
      while (count > 1 && !is_whole(count)) count /= 2;
      if (count > 1) {
        merge(at->first, count,
              program_.AddRegisters("wide", program_.buffers[family.buffer].type, count, 1));
      }
      std::advance(at, count);
    }
  }

  Block HoistLoads() {
    std::vector<Family> families;
    for (const Statement& store : run_) {
      ir::Visit(store.value, [&](const Expr& node) {
        if (node->op == Op::kLoad && IsMovable(node->id, node[0], node[1]))
          Note(families, node->id, node[0], Reduced(facts_, node[1])).push_back(node);
      });
    }
    Block copies;
    absl::flat_hash_map<Expr, Expr> replacements;
    for (const Family& family : families) {
      const ir::Type type = program_.buffers[family.buffer].type;
      ForEachStretch(family, [&](int64_t first, int count, int registers) {
        copies.push_back({.kind = Kind::kCopy,
                          .id = registers,
                          .value = Load(type, family.buffer, family.base + first, family.mask),
                          .index = 0,
                          .lanes = count});
        for (int n = 0; n < count; ++n) {
          for (const Expr& load : family.offsets.at(first + n))
            replacements[load] = Load(type, registers, n);
        }
      });
    }
    for (Statement& store : run_) {
      store.value = ir::Rewrite(store.value, [&](const Expr& node) {
        return node->op == Op::kLoad && replacements.contains(node) ? replacements.at(node) : node;
      });
    }
    return copies;
  }

  Block SinkStores() {
    std::vector<Family> families;
    for (const Statement& store : run_) {
      if (IsMovable(store.id, store.index, store.mask))
        Note(families, store.id, store.index, store.mask).push_back(store.index);
    }
    Block copies;
    for (const Family& family : families) {
      ForEachStretch(family, [&](int64_t first, int count, int registers) {
        for (Statement& store : run_) {
          for (int n = 0; n < count && store.id == family.buffer; ++n) {
            if (store.index == family.offsets.at(first + n)[0])
              store = Store(registers, n, store.value);
          }
        }
        copies.push_back({.kind = Kind::kCopy,
                          .id = family.buffer,
                          .value = Load(program_.buffers[family.buffer].type, registers, 0),
                          .index = family.base + first,
                          .lanes = count});
      });
    }
    return copies;
  }

  Block MergeCopies() const {
    Block copies;
    for (size_t at = 0; at < run_.size(); at += copies.back().lanes) {
      const Statement& first = run_[at];
      const auto follows = [&](int64_t n) {
        const Statement& next = run_[at + n];
        return facts_.Proves(ir::Equal(next.index, first.index + n)) &&
               facts_.Proves(ir::Equal(next.value[0], first.value[0] + n)) &&
               Reduced(facts_, next.value[1]) == Reduced(facts_, first.value[1]);
      };
      int64_t length = 1;
      while (at + length < run_.size() && follows(length)) ++length;
      int64_t count = Widest(first.id);
      while (count > length || !IsAligned(first.index, count) || !IsAligned(first.value[0], count))
        count /= 2;
      copies.emplace_back(first).lanes = static_cast<int>(count);
    }
    return copies;
  }

  LoopProgram& program_;
  const ir::Facts& facts_;
  Block run_;
  absl::flat_hash_set<int> read_;
  absl::flat_hash_set<int> written_;
};

// Where lanes are tested, only a vector whose lanes all pass is merged.
Block Unroll(LoopProgram& program, Statement loop, const ir::Facts& facts) {
  loop.loop = schedule::LoopKind::kUnrolled;
  Block lanes = Simplify(program, {loop}, facts, Unrolling::kNow);
  std::vector<Expr> conditions;
  Block run;
  bool all_tested = true;
  for (const Statement& lane : lanes) {
    if (lane.kind != Kind::kIf || !lane.otherwise.empty() || ir::HasCheck(lane.value)) {
      all_tested = false;
      run.push_back(lane);
      continue;
    }
    const Expr condition = Reduced(facts, lane.value);
    if (std::ranges::count(conditions, condition) == 0) conditions.push_back(condition);
    Append(run, lane.body);
  }
  Expr whole = ir::Boolean(true);
  for (const Expr& condition : conditions) whole = ir::And(whole, condition);
  const size_t buffers = program.buffers.size();
  const size_t statements = run.size();
  Block merged = Merger(program, facts, std::move(run)).Run();
  if (conditions.empty()) return merged;
  if (conditions.size() == 1 && all_tested) return {If(whole, std::move(merged))};
  if (program.buffers.size() == buffers && merged.size() == statements) return lanes;
  return {If(whole, std::move(merged), lanes)};
}

}  // namespace

Block Coalesce(LoopProgram& program, const Block& block, const ir::Facts& facts) {
  Block result;
  for (const Statement& statement : block) {
    if (statement.loop == schedule::LoopKind::kVector) {
      Append(result, Unroll(program, statement, facts));
      continue;
    }
    ir::Facts inside = facts;
    if (statement.kind == Kind::kFor) inside.Bind(statement.id, statement.value);
    if (statement.kind == Kind::kIf) inside.Assume(statement.value);
    Statement& copy = result.emplace_back(statement);
    copy.body = Coalesce(program, statement.body, inside);
    copy.otherwise = Coalesce(program, statement.otherwise, facts);
  }
  return result;
}

}  // namespace hone::lower
