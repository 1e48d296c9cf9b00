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
  const int64_t* sizes;  // Of the kernel's open dimensions, by id. Only `run` reads them.
};

// A run starts by filling in a list of sizes, whose first entries are the open dimensions. Each
// step sets entry `result` from the entries `left` and `right`, with the language's arithmetic.
struct HoneSizeStep {
  // kConstant gives `left` itself, and kExtent the extent of axis `right` of tensor `left`.
  enum Op : int32_t { kConstant, kExtent, kAdd, kSub, kMul, kDiv, kMod, kMin, kMax };

  Op op;
  int32_t result;
  int64_t left;
  int64_t right;
};

struct HoneDimension {
  const char* name;
  int64_t min;
  int64_t max;
  int32_t tensor;  // The one of the run's that it is read from.
};

// All zeros if no dimension is open.
struct HoneSizes {
  const HoneDimension* dimensions;
  const HoneSizeStep* steps;
  int32_t dimension_count;
  int32_t step_count;
  int32_t entry_count;
};

// When a run uses some code, and at what sizes. Both are entries in its list of sizes.
struct HoneVersion {
  int32_t slack;       // The code is left out if this entry is negative; -1 if it never is.
  int32_t first_size;  // The kernel's own open dimensions start here.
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
  HoneVersion version;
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
  const int64_t* shape;  // At the largest sizes.
  int32_t rank;
  uint8_t code;  // DLPack's.
  uint8_t bits;
  // These two are null if no extent is open.
  const int32_t* entries;  // For each axis, its extent's in the list of sizes; -1 for a closed one.
  const char* shape_text;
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
  HoneSizes sizes;
};

// Defined by generated code, with hidden visibility. Generated code also calls memcpy, memset and
// libm's scalar functions, and takes less than 256 KiB of stack.
extern const HoneProgram hone_program;

// Defined by the runtime. Calls task(closure, index, thread) once for each index in [0, count),
// and returns when all have. Tasks that run at the same time have different `thread`s, each less
// than the instance's thread count; the caller's is 0. Calls are never nested.
void hone_parallel_for(HonePool* pool, void (*task)(void* closure, int64_t index, int64_t thread),
                       void* closure, int64_t count);

// Defined by the runtime. Makes the calls that the sizes choose, in order, until a check fails.
void hone_call_kernels(HoneCall* call, const HoneKernelCalls* calls);
}
