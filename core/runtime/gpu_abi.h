// What a GPU's library holds beside `hone_program` (abi.h), whose `prepare` and `run` are null
// there. Freestanding.
#pragma once

#include "core/runtime/abi.h"

extern "C" {

struct HoneLaunch {
  const char* name;
  const HoneAddress* addresses;  // Its parameters (core/emit/gpu/source.h).
  int64_t blocks;                // At the largest sizes.
  int32_t address_count;
  int32_t threads;
  int32_t shared_bytes;
  HoneVersion version;
  int32_t size_count;     // How many sizes follow the addresses among its parameters.
  int32_t needed_blocks;  // The entry in the list of sizes that says how many have work, or -1.
};

struct HoneGpuProgram {
  const HoneLaunch* launches;  // Those of `create`, then those of `run`.
  int32_t prepare_count;
  int32_t run_count;
  int32_t check_count;
  int32_t capability;  // CUDA's, as 80 for 8.0; 0 for OpenCL.
};

// Generated code defines these, with hidden visibility: the text is the device's source, and the
// cubin is empty. For CUDA, the builder replaces the source by PTX, and fills in the cubin.
extern const HoneGpuProgram hone_gpu_program;
extern const char hone_gpu_text[];
extern const char hone_gpu_cubin[];
}
