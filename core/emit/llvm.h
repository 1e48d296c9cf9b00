// Turns a loop program into an LLVM module that defines `hone_program` (core/runtime/abi.h). A
// GPU's also holds the device's source and its launches (core/runtime/gpu_abi.h).
#pragma once

#include <string>
#include <string_view>

#include "core/emit/gpu/source.h"
#include "core/lower/loop_program.h"
#include "core/target/target.h"

namespace hone::emit {

// Changes whenever the same steps may give other code, so that times are compared within one.
inline constexpr std::string_view kCompilerVersion = "5";

struct Module {
  // Position-independent, with its triple, and with the target's processor on each function. It
  // needs no passes before code generation but to promote registers and to share and hoist values.
  std::string bitcode;
  // SHA-256 of the code, in hexadecimal. Blind to the names of the kernel and its tensors.
  std::string code_hash;
};

// Deterministic, and safe to call from several threads. `threads` is the library's default count.
Module EmitBitcode(const lower::LoopProgram& program, const target::Target& target, int threads);

// For a GPU, with `code` as the program's statements.
Module EmitBitcode(const lower::LoopProgram& program, const target::Target& target,
                   const DeviceCode& code);

// The same module as text; for a GPU, the device's source.
std::string EmitText(const lower::LoopProgram& program, const target::Target& target, int threads);

}  // namespace hone::emit
