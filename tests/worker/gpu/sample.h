// Hand-written device code for
//   kernel add(A: i32[1001], W: const i32[1001]) -> (Y: i32[1001]) { Y[i] = A[i] + W[i] }
// `create` copies W. A run adds into scratch memory, and a second kernel copies that to Y.
#pragma once

#include <string>

#include "core/emit/llvm.h"
#include "core/ir/program.h"
#include "core/target/target.h"

namespace hone::worker {

inline constexpr int kSampleCount = 1001;
inline constexpr char kSampleCheck[] = "A[i] is out of range";

struct Sample {
  explicit Sample(const std::string& target_name, bool checks = false);

  // Puts the source's kernel of that name, which has some fault, in place of the last copy.
  Sample& EndingWith(const std::string& kernel);

  emit::Module Module() const { return emit::EmitBitcode(loops, target, code); }
  std::string Library(const std::string& name) const;

  target::Target target;
  ir::Program program;  // With checks, an element of A that is 123456789 fails one.
  lower::LoopProgram loops;
  emit::DeviceCode code;
};

bool HasNvrtc();

// Whether this machine has an OpenCL device. Its compiler's cache goes in the build's folder.
bool UseOpenCl();

// Makes later children find fixtures/fake_cuda.cc as their driver. False without a toolkit.
bool UseFakeCuda();

}  // namespace hone::worker
