// Compares Hone's own declarations of CUDA and OpenCL with the vendors' headers, where there are
// any.
#include <gtest/gtest.h>

#include <cstddef>
#include <string>
#include <type_traits>

#include "core/runtime/library/gpu/cuda_api.h"
#include "core/runtime/library/gpu/opencl_api.h"

#ifdef HONE_CUDA_INCLUDE_DIR
#include <cuda.h>
#endif
#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#endif

namespace hone::runtime {
namespace {

// Whether the types are passed alike. Our `void*` stands for any pointer.
template <typename Ours, typename Theirs>
constexpr bool Alike() {
  if constexpr (std::is_same_v<std::remove_const_t<Ours>, void*> ||
                std::is_same_v<Ours, const void*>) {
    return std::is_pointer_v<Theirs>;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return Alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool CalledAlike(OurResult (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
  return Alike<OurResult, TheirResult>() && (Alike<Ours, Theirs>() && ...);
}

#ifdef HONE_CUDA_INCLUDE_DIR
#define HONE_QUOTE(name) #name

TEST(Declarations, AreThoseOfCudaH) {
  using namespace cuda;  // NOLINT(google-build-using-namespace)
  // Drivers before 12.8 have only the first version of one function, which is called alike.
  const auto is_symbol = [](const std::string& ours, const std::string& theirs) {
    return ours == theirs || ours == "cuEventElapsedTime";
  };
#define HONE_COMPARE(name, version, ...)                    \
  EXPECT_PRED2(is_symbol, #name version, HONE_QUOTE(name)); \
  static_assert(CalledAlike(static_cast<int (*)(__VA_ARGS__)>(nullptr), decltype (&name)()), #name);
  HONE_CUDA_FUNCTIONS(HONE_COMPARE)
#undef HONE_COMPARE

  using Theirs = CUDA_KERNEL_NODE_PARAMS;
  static_assert(offsetof(KernelNode, grid) == offsetof(Theirs, gridDimX) &&
                offsetof(KernelNode, block) == offsetof(Theirs, blockDimX) &&
                offsetof(KernelNode, shared_bytes) == offsetof(Theirs, sharedMemBytes) &&
                offsetof(KernelNode, parameters) == offsetof(Theirs, kernelParams) &&
                offsetof(KernelNode, context) == offsetof(Theirs, ctx));
  static_assert(kErrorOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
  static_assert(kErrorNoDevice == CUDA_ERROR_NO_DEVICE);
  static_assert(kMaxThreadsPerBlock == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  static_assert(kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  static_assert(kL2CacheSize == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  static_assert(kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  static_assert(kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  static_assert(kMaxSharedPerBlockOptIn == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  static_assert(kFunctionMaxDynamicShared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
  static_assert(kCaptureStatusNone == CU_STREAM_CAPTURE_STATUS_NONE);
  static_assert(kCaptureModeThreadLocal == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  static_assert(kEventRecordExternal == CU_EVENT_RECORD_EXTERNAL);
}
#endif

#ifdef CL_TARGET_OPENCL_VERSION
namespace cl_h {
using namespace opencl;  // NOLINT(google-build-using-namespace)

#define HONE_COMPARE(name, ...) \
  static_assert(CalledAlike(decltype(Api::name)(), decltype (&::name)()), #name);
HONE_OPENCL_FUNCTIONS(HONE_COMPARE)

static_assert(kErrorAllocation == CL_MEM_OBJECT_ALLOCATION_FAILURE);
static_assert(kErrorHostMemory == CL_OUT_OF_HOST_MEMORY);
static_assert(kErrorBufferSize == CL_INVALID_BUFFER_SIZE);
static_assert(kDeviceType == CL_DEVICE_TYPE);
static_assert(kDeviceComputeUnits == CL_DEVICE_MAX_COMPUTE_UNITS);
static_assert(kDeviceMaxGroupSize == CL_DEVICE_MAX_WORK_GROUP_SIZE);
static_assert(kDeviceMaxItemSizes == CL_DEVICE_MAX_WORK_ITEM_SIZES);
static_assert(kDeviceSingleConfig == CL_DEVICE_SINGLE_FP_CONFIG);
static_assert(kDeviceCacheSize == CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
static_assert(kDeviceMemorySize == CL_DEVICE_GLOBAL_MEM_SIZE);
static_assert(kDeviceLocalSize == CL_DEVICE_LOCAL_MEM_SIZE);
static_assert(kDeviceHasCompiler == CL_DEVICE_COMPILER_AVAILABLE);
static_assert(kDeviceName == CL_DEVICE_NAME);
static_assert(kDeviceDoubleConfig == CL_DEVICE_DOUBLE_FP_CONFIG);
static_assert(kDeviceLanguageVersion == CL_DEVICE_OPENCL_C_VERSION);
static_assert(kQueueContext == CL_QUEUE_CONTEXT);
static_assert(kQueueDevice == CL_QUEUE_DEVICE);
static_assert(kQueueProperties == CL_QUEUE_PROPERTIES);
static_assert(kMemorySize == CL_MEM_SIZE);
static_assert(kMemoryContext == CL_MEM_CONTEXT);
static_assert(kMemoryParent == CL_MEM_ASSOCIATED_MEMOBJECT);
static_assert(kMemoryOffset == CL_MEM_OFFSET);
static_assert(kProgramBuildLog == CL_PROGRAM_BUILD_LOG);
static_assert(kProfilingEnd == CL_PROFILING_COMMAND_END);
static_assert(kTypeCpu == CL_DEVICE_TYPE_CPU);
static_assert(kTypeAll == CL_DEVICE_TYPE_ALL);
static_assert(kCorrectlyRounded == CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
static_assert(kQueueOutOfOrder == CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
static_assert(kQueueProfiling == CL_QUEUE_PROFILING_ENABLE);
static_assert(kMemoryReadWrite == CL_MEM_READ_WRITE);
static_assert(kComplete == CL_COMPLETE);
}  // namespace cl_h
#endif

}  // namespace
}  // namespace hone::runtime
