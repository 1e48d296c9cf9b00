// A warp's matrix instructions: how a tensorised stage's loops map to them, and what they compute.
//
// A *piece* is a matrix of 8 lines by 16 bytes that a warp holds between its threads: thread
// 4 * g + q has word q of line g. An operand's buffer holds pairs of pieces, whose lines are rows
// of the left factor or columns of the right one, and which together span 32 bytes of terms.
//
// kMultiply takes R pairs on the left and C on the right. Each thread has R by 2 * C sums, and sum
// (r, c) of thread 4 * g + q gains the products of line g of left pair r with line 2 * q + c % 2 of
// right pair c / 2. That is PTX's mma.m16n8k16, or for bytes m16n8k32, R / 2 by C times over.
//
// kLoadMatrix fills piece n from 8 lines of shared memory, which start at the addresses of threads
// 8 * n to 8 * n + 7. kLoadTransposed does so with the 8 by 8 elements transposed.
//
// kGroupMultiply is PTX's wgmma. Four neighbouring warps each have the sums of a kMultiply with
// R = 2, for 16 of the 64 left lines, and it reads both operands from shared memory. Their tiles
// are stored as *panels*, each of which has 128 bytes of every row, and in which run n of 16 bytes
// of row r is at place n ^ (r % 8).
#pragma once

#include "core/lower/flatten.h"

namespace hone::lower {

using target::kPanelBytes;

struct MatrixTile {
  struct Side {
    ir::Expr factor;                  // In terms of loops.
    ir::Type type;                    // What the instruction takes it as.
    int thread;                       // The variable of the loop of g, or of q.
    std::vector<PlannedLoop> copies;  // The unrolled loops of a thread's rows, or of its columns.
  };
  int term;  // The tensorised loop's variable.
  std::vector<PlannedLoop> threads;
  std::array<Side, 2> sides;
};

// The error says how the loops of `stage` fail to fit the instruction.
absl::StatusOr<MatrixTile> FindMatrixTile(const schedule::Schedule& schedule, const Plan& plan,
                                          int stage);

// Stands for the tensorised loop and all inside it. `slot` is where a term goes in buffer `sums`.
Block MultiplyTile(const Context& context, int stage, int sums, const ir::Expr& slot);

inline Statement AwaitGroups(int sums, int unfinished) {
  return {.kind = Statement::Kind::kGroupWait, .id = sums, .lanes = unfinished};
}

// How many elements of `buffer` are in a word, and how many pairs of pieces it holds.
inline int64_t WordOf(const Buffer& buffer) { return 4 / ir::Bytes(buffer.type); }
inline int64_t PairsOf(const Buffer& buffer) { return buffer.elements() / (2 * WordOf(buffer)); }

}  // namespace hone::lower
