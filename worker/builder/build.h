// Turns bitcode that defines `hone_program` (core/runtime/abi.h) into machine code, for the
// bitcode's own target: x86-64 or aarch64 Linux. The CUDA source in a GPU's module (gpu_abi.h) is
// compiled too; that is FailedPrecondition where there is no NVRTC.
//
// Deterministic. Not safe to call from several threads. LLVM ends the process on some errors, so a
// service calls these in a child.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hone::worker {

// A shared library, with the runtime, that exports `name`_create, `name`_run and so on. Its code is
// the same under any name.
absl::StatusOr<std::string> BuildLibrary(std::string_view bitcode, std::string_view name);

// The generated code alone, as assembly text. For CUDA that is the PTX, after ptxas's log as
// comments. OpenCL has none, which is InvalidArgument.
absl::StatusOr<std::string> BuildAssembly(std::string_view bitcode);

}  // namespace hone::worker
