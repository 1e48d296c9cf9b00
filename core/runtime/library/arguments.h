// Checks what a caller passes. Each check returns null, or a message that lasts until this thread's
// next call.
#pragma once

#include "core/runtime/abi.h"
#include "core/runtime/interface.h"

namespace hone::runtime {

class Driver;

// Where a tensor's first element is.
struct Place {
  const void* buffer;  // Null where all memory has one range of addresses.
  uint64_t start;
  uint64_t room;      // The bytes that a buffer has from `start` on.
  const char* fault;  // Why the tensor cannot be used.
};

inline Place AtItsAddress(const DlTensor& tensor) {
  return {.start = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset};
}

// Where tensors must be.
struct Home {
  int32_t device_type;
  int32_t device_id;  // Only CUDA's is compared.
  // Null for AtItsAddress.
  Place (*locate)(const Driver* driver, const DlTensor& tensor);
  const Driver* driver;
};

// What every kind of library asks of its options, which may be null.
const char* CheckOptions(const Options* options);

// The tensors of `create`.
const char* CheckConstants(const HoneProgram& program, const DlTensor* given, int32_t count,
                           const Home& home);

// The tensors of `run`. It fills in the list of `sizes` that their shapes give, which must be all
// zeros or as an earlier call left it.
const char* CheckTensors(const HoneProgram& program, const DlTensor* given, int32_t count,
                         const Home& home, int64_t* sizes);

}  // namespace hone::runtime
