#include <algorithm>
#include <set>

#include "core/lower/gpu/passes.h"

namespace hone::lower {
namespace {

// The shared buffers that were touched since the last barrier. Two writes need none between them:
// within a stage they are to different elements, and a stage is read before it is computed again.
struct Touched {
  std::set<int> reads;
  std::set<int> writes;

  void Add(const Touched& other) {
    reads.insert(other.reads.begin(), other.reads.end());
    writes.insert(other.writes.begin(), other.writes.end());
  }
  bool Precedes(const Touched& later) const {
    return std::ranges::any_of(later.reads, [&](int id) { return writes.contains(id); }) ||
           std::ranges::any_of(later.writes, [&](int id) { return reads.contains(id); });
  }
};

Touched TouchedBy(const LoopProgram& program, const Statement& statement) {
  Touched touched;
  VisitBuffers(statement, [&](int id, bool writes) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.scope == Scope::kBlock && !buffer.pipelined)
      (writes ? touched.writes : touched.reads).insert(id);
  });
  for (const Block* block : {&statement.body, &statement.otherwise}) {
    for (const Statement& inner : *block) touched.Add(TouchedBy(program, inner));
  }
  // A reduction that adds to its buffer reads only what the same thread stored.
  if (IsDivergent(statement))
    std::erase_if(touched.reads, [&](int id) { return touched.writes.contains(id); });
  return touched;
}

Touched PlaceBarriersIn(const LoopProgram& program, Block& block, Touched pending) {
  Block result;
  for (Statement& statement : block) {
    const Touched own = TouchedBy(program, statement);
    // Before a loop, a barrier is passed once.
    if (pending.Precedes(own)) {
      result.push_back({.kind = Statement::Kind::kBarrier});
      pending = {};
    }
    if (statement.kind == Statement::Kind::kBarrier) {
      pending = {};
    } else if (IsDivergent(statement)) {
      pending.Add(own);
    } else {
      Touched after = PlaceBarriersIn(program, statement.body, pending);
      const std::optional<int64_t> count = ir::AsInteger(statement.value);
      if (statement.kind == Statement::Kind::kFor && statement.loop != schedule::LoopKind::kBlock &&
          count != 1)
        PlaceBarriersIn(program, statement.body, after);
      if (count.value_or(0) == 0) after.Add(PlaceBarriersIn(program, statement.otherwise, pending));
      pending = std::move(after);
    }
    result.push_back(std::move(statement));
  }
  block = std::move(result);
  return pending;
}

}  // namespace

void PlaceBarriers(const LoopProgram& program, Block& block) {
  PlaceBarriersIn(program, block, {});
}

}  // namespace hone::lower
