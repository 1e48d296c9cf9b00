// A GPU's passes over one launch. Each is in the file of its name; lower.cc gives their order.
#pragma once

#include "core/lower/loop_program.h"
#include "core/lower/plan.h"

namespace hone::lower {

// Puts a barrier wherever one thread may read shared memory that another writes.
void PlaceBarriers(const LoopProgram& program, Block& block);

// Turns bound loops into coordinates of `grid`, so that what is left is the code of one thread.
Block Spread(const Plan& plan, Block block, Grid& grid);

// Unrolls vector loops, and merges their accesses to neighbouring elements into aligned copies.
Block Coalesce(LoopProgram& program, const Block& block, const ir::Facts& facts);

// Replaces the instructions that the target lacks by their plain definitions.
Block ExpandMissing(const target::Target& target, const Grid& grid, Plan& plan,
                    LoopProgram& program, const Block& block);

// Moves each element of a buffer that has panels to its place in them.
void Swizzle(const LoopProgram& program, Block& block, const ir::Facts& facts);

// Makes every barrier one that is always reached, unless data decides that. PoCL miscompiles some
// barriers that may be skipped, and a spare one costs little.
Block HoistBarriers(Block block);

// Lays out the launch's shared memory, and refuses a launch that is past the target's limits.
absl::Status Fit(const target::Target& target, const Block& block, LoopProgram& program,
                 Grid& grid);

// Whether `statement` is where a block's threads part ways: a loop that is bound to them, or code
// for the first alone. Around such statements, they all take the same path.
bool IsDivergent(const Statement& statement);

}  // namespace hone::lower
