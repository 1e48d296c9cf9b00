// Networks of shuffles that turn a matrix's columns into its rows, and back. Until their last step
// they move nothing between the 128-bit blocks of a register, so each shuffle is one instruction.
#pragma once

#include <vector>

#include "core/lower/loop_program.h"

namespace hone::lower {

// Computes `value` into a new register at the end of `block`, and returns a load of that.
ir::Expr Hold(LoopProgram& program, Block& block, const ir::Expr& value);

// How many lanes of a vector make one block.
int BlockLanes(ir::Type type, int lanes);

// One row for each lane of `columns`, whose number is a power of two and at most their lanes.
std::vector<ir::Expr> RowsOf(LoopProgram& program, Block& block, std::vector<ir::Expr> columns);

// The reverse. The rows' number and their lanes are powers of two, the latter at most BlockLanes.
std::vector<ir::Expr> ColumnsOf(LoopProgram& program, Block& block,
                                absl::Span<const ir::Expr> rows);

// The first `rows` rows of two to four `columns`, end to end.
ir::Expr Interleave(absl::Span<const ir::Expr> columns, int rows);

// Every `stride`-th lane of `vector` from `first`, the last repeated to make `lanes` lanes.
ir::Expr Slice(const ir::Expr& vector, int first, int stride, int lanes);

}  // namespace hone::lower
