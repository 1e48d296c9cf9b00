// How much a program has to do, whatever its schedule.
#pragma once

#include <cstdint>

#include "core/ir/program.h"

namespace hone::ir {

// Of one call, at the largest sizes. A reduction whose extent varies within the call counts at the
// middle of its range.
struct Work {
  double flops = 0;  // Arithmetic on values, integers too; not on indices. A multiply-add is two.
  double bytes = 0;  // Each parameter, moved once.
  double nodes = 0;  // Expression nodes to evaluate: the interpreter takes a few ns over each.
};

Work CountWork(const Program& program);

// How many times a stage evaluates its values.
double Evaluations(const Stage& stage);

// Whether `stage` is a reduction in which an operand serves several outputs.
bool IsProduct(const Stage& stage);

// How many registers may make one vector of `stage`. A maths function is one long chain of
// operations that wait for each other, so the chains of several registers are interleaved.
int InterleavedRegisters(const Stage& stage);

// These two stop at the largest i64.
int64_t ByteCount(const Stage& stage);
int64_t ParameterBytes(const Program& program);

}  // namespace hone::ir
