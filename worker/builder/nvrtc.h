// Compiles CUDA source with NVRTC, which is loaded when it is first needed.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace hone::worker {

struct CudaCode {
  std::string cubin;
  std::string ptx;
  std::string log;  // With what ptxas says of each kernel's registers and spills.
};

// `capability` is as 80 for 8.0. FailedPrecondition if this machine has no NVRTC.
absl::StatusOr<CudaCode> CompileCuda(const std::string& source, int capability);

}  // namespace hone::worker
