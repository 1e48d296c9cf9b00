// The types of a library's C interface, as the runtime and the runner see them. Users see the same
// layouts in the header that header.h writes. Freestanding.
#pragma once

#include <stdint.h>

namespace hone::runtime {

inline constexpr int32_t kDlCpu = 1;
inline constexpr int32_t kDlCuda = 2;
inline constexpr int32_t kDlOpenCl = 4;

// DLPack's DLTensor.
struct DlTensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

// HoneOptions.
struct Options {
  uint32_t size;
  int32_t threads;
  int32_t device;
};

// HoneGpuOptions.
struct GpuOptions {
  Options options;
  void* stream;
};

struct Instance;

// What create and clone return when they cannot get memory.
inline constexpr char kOutOfMemory[] = "out of memory";
// How a message starts if a GPU cannot take the library's code, and if its driver fails otherwise.
inline constexpr char kCannotLoad[] = "cannot load the code: ";
inline constexpr char kDriverFailed[] = "the driver failed: ";

}  // namespace hone::runtime

// The linker exports these as NAME_create, NAME_clone and so on.
extern "C" {
const char* HoneCreate(const hone::runtime::DlTensor* constants, int32_t count,
                       const hone::runtime::Options* options, hone::runtime::Instance** instance);
const char* HoneClone(const hone::runtime::Instance* original, hone::runtime::Instance** instance);
const char* HoneRun(hone::runtime::Instance* instance, const hone::runtime::DlTensor* tensors,
                    int32_t count);
void HoneDestroy(hone::runtime::Instance* instance);
const char* HoneDescribe();
// Only in a GPU's library.
const char* HoneSetStream(hone::runtime::Instance* instance, void* stream);
}
