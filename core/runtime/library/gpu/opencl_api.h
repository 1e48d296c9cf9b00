// The part of OpenCL 1.2 that libraries and the runner use. It is declared here so that Hone builds
// with no OpenCL headers; a test compares it with cl.h. Freestanding.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace hone::runtime::opencl {

using Handle = void*;  // Of a platform, device, context, queue, buffer, program, kernel or event.

inline constexpr int kErrorAllocation = -4;
inline constexpr int kErrorHostMemory = -6;
inline constexpr int kErrorBufferSize = -61;

inline constexpr unsigned kDeviceType = 0x1000;
inline constexpr unsigned kDeviceComputeUnits = 0x1002;
inline constexpr unsigned kDeviceMaxGroupSize = 0x1004;
inline constexpr unsigned kDeviceMaxItemSizes = 0x1005;
inline constexpr unsigned kDeviceSingleConfig = 0x101b;
inline constexpr unsigned kDeviceCacheSize = 0x101e;
inline constexpr unsigned kDeviceMemorySize = 0x101f;
inline constexpr unsigned kDeviceLocalSize = 0x1023;
inline constexpr unsigned kDeviceHasCompiler = 0x1028;
inline constexpr unsigned kDeviceName = 0x102b;
inline constexpr unsigned kDeviceDoubleConfig = 0x1032;
inline constexpr unsigned kDeviceLanguageVersion = 0x103d;
inline constexpr unsigned kQueueContext = 0x1090;
inline constexpr unsigned kQueueDevice = 0x1091;
inline constexpr unsigned kQueueProperties = 0x1093;
inline constexpr unsigned kMemorySize = 0x1102;
inline constexpr unsigned kMemoryContext = 0x1106;
inline constexpr unsigned kMemoryParent = 0x1107;
inline constexpr unsigned kMemoryOffset = 0x1108;
inline constexpr unsigned kProgramBuildLog = 0x1183;
inline constexpr unsigned kProfilingEnd = 0x1283;

inline constexpr uint64_t kTypeCpu = 2;
inline constexpr uint64_t kTypeAll = 0xffffffff;
inline constexpr uint64_t kCorrectlyRounded = 1 << 7;
inline constexpr uint64_t kQueueOutOfOrder = 1;
inline constexpr uint64_t kQueueProfiling = 2;
inline constexpr uint64_t kMemoryReadWrite = 1;
inline constexpr int kComplete = 0;

// Each function's name, its result and its parameters.
#define HONE_OPENCL_FUNCTIONS(F)                                                                \
  F(clGetPlatformIDs, int, unsigned, Handle*, unsigned*)                                        \
  F(clGetDeviceIDs, int, Handle, uint64_t, unsigned, Handle*, unsigned*)                        \
  F(clGetDeviceInfo, int, Handle, unsigned, size_t, void*, size_t*)                             \
  F(clCreateContext, Handle, const intptr_t*, unsigned, const Handle*, void*, void*, int*)      \
  F(clCreateCommandQueue, Handle, Handle, Handle, uint64_t, int*)                               \
  F(clGetCommandQueueInfo, int, Handle, unsigned, size_t, void*, size_t*)                       \
  F(clRetainCommandQueue, int, Handle)                                                          \
  F(clReleaseCommandQueue, int, Handle)                                                         \
  F(clFinish, int, Handle)                                                                      \
  F(clCreateBuffer, Handle, Handle, uint64_t, size_t, void*, int*)                              \
  F(clGetMemObjectInfo, int, Handle, unsigned, size_t, void*, size_t*)                          \
  F(clReleaseMemObject, int, Handle)                                                            \
  F(clEnqueueFillBuffer, int, Handle, Handle, const void*, size_t, size_t, size_t, unsigned,    \
    const Handle*, Handle*)                                                                     \
  F(clEnqueueWriteBuffer, int, Handle, Handle, unsigned, size_t, size_t, const void*, unsigned, \
    const Handle*, Handle*)                                                                     \
  F(clEnqueueReadBuffer, int, Handle, Handle, unsigned, size_t, size_t, void*, unsigned,        \
    const Handle*, Handle*)                                                                     \
  F(clCreateProgramWithSource, Handle, Handle, unsigned, const char**, const size_t*, int*)     \
  F(clBuildProgram, int, Handle, unsigned, const Handle*, const char*, void*, void*)            \
  F(clGetProgramBuildInfo, int, Handle, Handle, unsigned, size_t, void*, size_t*)               \
  F(clRetainProgram, int, Handle)                                                               \
  F(clReleaseProgram, int, Handle)                                                              \
  F(clCreateKernel, Handle, Handle, const char*, int*)                                          \
  F(clSetKernelArg, int, Handle, unsigned, size_t, const void*)                                 \
  F(clReleaseKernel, int, Handle)                                                               \
  F(clEnqueueNDRangeKernel, int, Handle, Handle, unsigned, const size_t*, const size_t*,        \
    const size_t*, unsigned, const Handle*, Handle*)                                            \
  F(clEnqueueMarkerWithWaitList, int, Handle, unsigned, const Handle*, Handle*)                 \
  F(clEnqueueBarrierWithWaitList, int, Handle, unsigned, const Handle*, Handle*)                \
  F(clCreateUserEvent, Handle, Handle, int*)                                                    \
  F(clSetUserEventStatus, int, Handle, int)                                                     \
  F(clGetEventProfilingInfo, int, Handle, unsigned, size_t, void*, size_t*)                     \
  F(clReleaseEvent, int, Handle)

// Null if `result` is a success; otherwise kOutOfMemory, or a message that names `action`.
const char* Check(int result, const char* action);

// One property of `object`, from a function such as clGetDeviceInfo; zero if it has none.
template <typename Value>
Value Property(int (*get)(Handle, unsigned, size_t, void*, size_t*), Handle object, unsigned name) {
  Value value = {};
  get(object, name, sizeof(value), static_cast<void*>(&value), nullptr);
  return value;
}

struct Api {
  // Returns null, or why there is no OpenCL.
  const char* Load();

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HONE_DECLARE(name, result, ...) result (*name)(__VA_ARGS__);
  HONE_OPENCL_FUNCTIONS(HONE_DECLARE)
#undef HONE_DECLARE
};

}  // namespace hone::runtime::opencl
