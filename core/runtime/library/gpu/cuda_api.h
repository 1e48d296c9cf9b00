// The part of CUDA's driver API, 12.0 and later, that libraries and the runner use. It is declared
// here so that Hone builds with no toolkit; a test compares it with cuda.h. Freestanding.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace hone::runtime::cuda {

using Handle = void*;  // Of a context, stream, module, function, graph, node or event.
using Pointer = uint64_t;

inline constexpr int kErrorOutOfMemory = 2;
inline constexpr int kErrorNoDevice = 100;
inline constexpr char kNoDevice[] = "the CUDA driver finds no device";

inline constexpr int kMaxThreadsPerBlock = 1;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kL2CacheSize = 38;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kMaxSharedPerBlockOptIn = 97;

inline constexpr int kFunctionMaxDynamicShared = 8;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kCaptureStatusNone = 0;
inline constexpr int kCaptureModeThreadLocal = 1;
inline constexpr unsigned kEventRecordExternal = 1;

struct KernelNode {
  Handle function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra;
  Handle kernel;
  Handle context;
};

// Each function's name, the version in its symbol, and its parameters.
#define HONE_CUDA_FUNCTIONS(F)                                                              \
  F(cuGetErrorName, "", int, const char**)                                                  \
  F(cuInit, "", unsigned)                                                                   \
  F(cuDeviceGetCount, "", int*)                                                             \
  F(cuDeviceGet, "", int*, int)                                                             \
  F(cuDeviceGetName, "", char*, int, int)                                                   \
  F(cuDeviceGetAttribute, "", int*, int, int)                                               \
  F(cuDeviceTotalMem, "_v2", size_t*, int)                                                  \
  F(cuDevicePrimaryCtxRetain, "", Handle*, int)                                             \
  F(cuDevicePrimaryCtxRelease, "_v2", int)                                                  \
  F(cuCtxPushCurrent, "_v2", Handle)                                                        \
  F(cuCtxPopCurrent, "_v2", Handle*)                                                        \
  F(cuCtxSynchronize, "", void)                                                             \
  F(cuMemAlloc, "_v2", Pointer*, size_t)                                                    \
  F(cuMemFree, "_v2", Pointer)                                                              \
  F(cuMemsetD8Async, "", Pointer, unsigned char, size_t, Handle)                            \
  F(cuMemcpyHtoDAsync, "_v2", Pointer, const void*, size_t, Handle)                         \
  F(cuMemcpyDtoHAsync, "_v2", void*, Pointer, size_t, Handle)                               \
  F(cuModuleLoadData, "", Handle*, const void*)                                             \
  F(cuModuleUnload, "", Handle)                                                             \
  F(cuModuleGetFunction, "", Handle*, Handle, const char*)                                  \
  F(cuFuncSetAttribute, "", Handle, int, int)                                               \
  F(cuLaunchKernel, "", Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, Handle, void**, void**)                                                       \
  F(cuStreamCreate, "", Handle*, unsigned)                                                  \
  F(cuStreamSynchronize, "", Handle)                                                        \
  F(cuStreamIsCapturing, "", Handle, int*)                                                  \
  F(cuStreamBeginCapture, "_v2", Handle, int)                                               \
  F(cuStreamEndCapture, "", Handle, Handle*)                                                \
  F(cuGraphCreate, "", Handle*, unsigned)                                                   \
  F(cuGraphAddKernelNode, "_v2", Handle*, Handle, const Handle*, size_t, const KernelNode*) \
  F(cuGraphInstantiateWithFlags, "", Handle*, Handle, unsigned long long)                   \
  F(cuGraphExecKernelNodeSetParams, "_v2", Handle, Handle, const KernelNode*)               \
  F(cuGraphUpload, "", Handle, Handle)                                                      \
  F(cuGraphLaunch, "", Handle, Handle)                                                      \
  F(cuGraphExecDestroy, "", Handle)                                                         \
  F(cuGraphDestroy, "", Handle)                                                             \
  F(cuEventCreate, "", Handle*, unsigned)                                                   \
  F(cuEventRecordWithFlags, "", Handle, Handle, unsigned)                                   \
  F(cuEventElapsedTime, "", float*, Handle, Handle)

struct Api {
  // Loads the driver, and initialises it. Returns null, or why there is no CUDA device.
  const char* Load();

  // Null if `result` is a success; otherwise kOutOfMemory, or a message that names `action`.
  const char* Check(int result, const char* action) const;
  const char* ErrorName(int result) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HONE_DECLARE(name, version, ...) int (*name)(__VA_ARGS__);
  HONE_CUDA_FUNCTIONS(HONE_DECLARE)
#undef HONE_DECLARE
};

}  // namespace hone::runtime::cuda
