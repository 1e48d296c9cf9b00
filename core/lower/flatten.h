// Turns the IR's expressions into the loop program's: reads become loads at flat indices, and what
// the IR evaluates only on a condition is masked by that condition.
#pragma once

#include "core/lower/allocate.h"

namespace hone::lower {

// What the passes that build statements work from, and the program that they add buffers to.
struct Context {
  const schedule::Schedule& schedule;
  Plan& plan;
  const Homes& homes;
  LoopProgram& loops;
  bool preparing;

  int BufferOf(int stage) const { return (preparing ? homes.in_prepare : homes.in_run)[stage]; }
};

// Where element `indices` of `stage` is in its buffer.
ir::Expr FlatIndex(const Context& context, int stage, absl::Span<const ir::Expr> indices);

// `expr` is over loop variables already. With `before`, conditions that depend on data are computed
// there once, into registers of `lanes` lanes.
ir::Expr Flatten(const Context& context, const ir::Expr& expr, Block* before = nullptr,
                 int lanes = 1);

}  // namespace hone::lower
