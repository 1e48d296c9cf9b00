// The passes over statements. Each is in the file of its name; lower.cc gives their order.
#pragma once

#include "core/ir/facts.h"
#include "core/lower/loop_program.h"
#include "core/target/target.h"

namespace hone::lower {

enum class Unrolling : uint8_t { kLater, kNow };

// Simplifies each expression with what is known where it stands, removes the loops and tests that
// this decides, and reads tables at constant indices. It can expand unrolled loops as it goes.
Block Simplify(const LoopProgram& program, const Block& block, const ir::Facts& facts,
               Unrolling unrolling = Unrolling::kLater);

// Fetches the next piece of each buffer that asks for it into a cache of `cache_bytes`.
Block Preload(const LoopProgram& program, Block block, int64_t cache_bytes);

// Gives an innermost loop code of its own for each size that an open tile in it may have.
Block EnumerateTails(const LoopProgram& program, const Block& block, const ir::Facts& facts);

// Makes loops again of the open tiles that are left, where no register needs them unrolled.
void Reroll(const LoopProgram& program, Block& block);

// Leaves only the last turn of each innermost loop to test for the end of an open axis.
Block PeelLastTurns(const LoopProgram& program, const Block& block);

// Gives full tiles, and tiles away from any border, code of their own that has no tests.
Block Peel(const LoopProgram& program, const Block& block);

// Replaces vector loops by operations on vectors, and drops the masks of loads that are safe.
Block Vectorize(const LoopProgram& program, const Block& block, target::Isa isa);

// Sums the neighbouring terms of a tensorised stage with the target's dot product.
Block Tensorize(LoopProgram& program, Block block);

// Replaces strided accesses to neighbouring columns by whole vectors and shuffles.
Block Transpose(LoopProgram& program, Block block);

}  // namespace hone::lower
