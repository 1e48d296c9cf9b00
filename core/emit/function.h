// The statements of a loop program as LLVM functions.
#pragma once

#include "core/lower/loop_program.h"
#include "core/target/target.h"
#include "llvm/IR/Module.h"

namespace hone::emit {

// Adds `void name(HoneCall*)`, which runs `blocks` in order, and all that it calls.
llvm::Function* EmitFunction(llvm::Module& module, const lower::LoopProgram& program,
                             const target::Target& target, const std::vector<lower::Block>& blocks,
                             const char* name);

}  // namespace hone::emit
