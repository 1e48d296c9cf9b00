// Prints a GPU's loop program as CUDA C++ or as OpenCL C 1.2.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/lower/loop_program.h"
#include "core/target/target.h"

namespace hone::emit {

// One kernel, on a grid of one dimension. Its parameters are the addresses of `buffers`, and if the
// program has checks, that of an int. The kernel raises that int to 1 + the id of a failed check.
// The program's open dimensions follow, as 64-bit integers.
// In CUDA an address is a pointer. In OpenCL it is a cl_mem and then a ulong offset in bytes.
struct Launch {
  std::string name;
  int64_t blocks;
  int threads;
  int shared_bytes;          // Dynamic shared memory; OpenCL's source declares its own.
  std::vector<int> buffers;  // Of the scopes kArgument, kConstant and kShared.
  int size_count = 0;
  ir::Expr needed_blocks;  // If it is defined, a size: the blocks after so many have no work.
};

// The launches run in order, each after the one before has ended. A caller's tensor needs only its
// element's alignment; the constants and the scratch memory start on multiples of 64 bytes.
struct DeviceCode {
  // It includes nothing, and is blind to the user's names. NVRTC must be given --std=c++17 and
  // --fmad=false.
  std::string source;
  std::vector<Launch> prepare;
  std::vector<Launch> run;
};

// Deterministic, and safe to call from several threads.
DeviceCode EmitDeviceCode(const lower::LoopProgram& program, const target::Target& target);

// The same in two parts, for a source that holds several programs. Each has a `prefix` of its own.
std::string DevicePrelude(const target::Target& target);
DeviceCode EmitDeviceKernels(const lower::LoopProgram& program, const target::Target& target,
                             const std::string& prefix);

}  // namespace hone::emit
