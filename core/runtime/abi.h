// What generated code and the runtime that is linked with it promise each other. Freestanding, so
// that it compiles for any processor with no sysroot.
#pragma once

#include <stdint.h>

extern "C" {

struct HonePool;

// One call of `prepare` or `run`. The three blocks are aligned to 64 bytes.
struct HoneCall {
  void* const* tensors;  // prepare: the const inputs. run: the other inputs, then the outputs.
  char* constants;       // Written by prepare and read by run; clones share it.
  char* scratch;
  char* thread_scratch;  // Thread n's part starts at n * thread_scratch_bytes.
  HonePool* pool;
  int32_t failed_check;  // 0 on entry. Any thread may store 1 + the id of a check that failed.
};

// Where a kernel's operand is.
struct HoneAddress {
  static constexpr int32_t kConstants = -1;
  static constexpr int32_t kScratch = -2;
  static constexpr int32_t kFailedCheck = -3;  // A GPU's int32_t, which is 0 when a call starts.
  static constexpr int32_t kWeights = -4;      // Only while preparing.

  int32_t base;  // One of the above, or the position of a tensor in the call.
  int64_t offset;
};

struct HoneKernelCall {
  void (*function)(HoneCall* call);
  const HoneAddress* addresses;  // Its tensors.
  int64_t constants;             // Where its own start.
  int32_t address_count;
};

// One phase of a model, on a CPU.
struct HoneKernelCalls {
  const HoneKernelCall* calls;
  int64_t arena_bytes;  // Each kernel's own scratch memory starts after these.
  int32_t count;
  int32_t most_addresses;
};

struct HoneTensorInfo {
  const char* name;
  const int64_t* shape;
  int32_t rank;
  uint8_t code;  // DLPack's.
  uint8_t bits;
};

struct HoneProgram {
  void (*prepare)(HoneCall* call);
  void (*run)(HoneCall* call);
  const HoneTensorInfo* tensors;  // The const inputs, the other inputs, the outputs.
  const char* const* checks;      // The message of each check.
  const char* description;        // JSON.
  const char* weights;            // A model's, in the library's file.
  int64_t weight_bytes;
  int64_t constant_bytes;
  int64_t scratch_bytes;
  int64_t thread_scratch_bytes;  // A multiple of 64.
  int32_t constant_count;
  int32_t input_count;
  int32_t output_count;
  int32_t threads;    // The count that it was tuned for.
  int32_t parallel;   // Whether either function calls hone_parallel_for.
  int32_t isa;        // A hone::target::Isa.
  uint32_t features;  // What the code uses beyond that Isa.
};

// Defined by generated code, with hidden visibility. Generated code also calls memcpy, memset and
// libm's scalar functions, and takes less than 256 KiB of stack.
extern const HoneProgram hone_program;

// Defined by the runtime. Calls task(closure, index, thread) once for each index in [0, count),
// and returns when all have. Tasks that run at the same time have different `thread`s, each less
// than the instance's thread count; the caller's is 0. Calls are never nested.
void hone_parallel_for(HonePool* pool, void (*task)(void* closure, int64_t index, int64_t thread),
                       void* closure, int64_t count);

// Defined by the runtime. Makes the calls in order, until a check fails.
void hone_call_kernels(HoneCall* call, const HoneKernelCalls* calls);
}
