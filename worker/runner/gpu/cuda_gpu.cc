#include "absl/cleanup/cleanup.h"
#include "core/runtime/library/gpu/cuda_api.h"
#include "core/status/macros.h"
#include "worker/runner/gpu/gpu.h"
#include "worker/runner/library.h"

namespace hone::worker {
namespace {

namespace cuda = runtime::cuda;
using cuda::Handle;

class CudaGpu final : public Gpu {
 public:
  absl::Status Open(int ordinal) {
    HONE_RETURN_IF_ERROR(CallStatus(api_.Load()));
    int device = 0;
    Handle context = nullptr;
    HONE_RETURN_IF_ERROR(Check(api_.cuDeviceGet(&device, ordinal)));
    HONE_RETURN_IF_ERROR(Check(api_.cuDevicePrimaryCtxRetain(&context, device)));
    HONE_RETURN_IF_ERROR(Check(api_.cuCtxPushCurrent(context)));
    HONE_RETURN_IF_ERROR(Check(api_.cuStreamCreate(&stream_, cuda::kStreamNonBlocking)));
    HONE_RETURN_IF_ERROR(Check(api_.cuEventCreate(&start_, 0)));
    HONE_RETURN_IF_ERROR(Check(api_.cuEventCreate(&end_, 0)));
    return CallStatus(runtime::OpenCuda(ordinal, stream_, &driver_));
  }

  runtime::Driver& driver() override { return *driver_; }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue, bool waits) override {
    HONE_RETURN_IF_ERROR(waits ? BetweenEvents(enqueue, 0) : Replay(enqueue));
    HONE_RETURN_IF_ERROR(CallStatus(driver_->Wait()));
    float milliseconds = 0;
    HONE_RETURN_IF_ERROR(Check(api_.cuEventElapsedTime(&milliseconds, start_, end_)));
    return 1e-3 * milliseconds;
  }

 private:
  absl::Status Check(int result) const {
    return CallStatus(api_.Check(result, driver_ == nullptr ? "making a stream" : "timing"));
  }

  absl::Status BetweenEvents(absl::FunctionRef<absl::Status()> enqueue, unsigned flags) {
    HONE_RETURN_IF_ERROR(Check(api_.cuEventRecordWithFlags(start_, stream_, flags)));
    HONE_RETURN_IF_ERROR(enqueue());
    return Check(api_.cuEventRecordWithFlags(end_, stream_, flags));
  }

  // The events are nodes of the graph, so that its launch is not between them.
  absl::Status Replay(absl::FunctionRef<absl::Status()> enqueue) {
    HONE_RETURN_IF_ERROR(Check(api_.cuStreamBeginCapture(stream_, cuda::kCaptureModeThreadLocal)));
    HONE_RETURN_IF_ERROR(BetweenEvents(enqueue, cuda::kEventRecordExternal));
    Handle graph = nullptr;
    HONE_RETURN_IF_ERROR(Check(api_.cuStreamEndCapture(stream_, &graph)));
    const absl::Cleanup destroy_graph = [&] { api_.cuGraphDestroy(graph); };
    Handle executable = nullptr;
    HONE_RETURN_IF_ERROR(Check(api_.cuGraphInstantiateWithFlags(&executable, graph, 0)));
    const absl::Cleanup destroy_executable = [&] { api_.cuGraphExecDestroy(executable); };
    HONE_RETURN_IF_ERROR(Check(api_.cuGraphUpload(executable, stream_)));
    HONE_RETURN_IF_ERROR(Check(api_.cuGraphLaunch(executable, stream_)));
    return CallStatus(driver_->Wait());
  }

  cuda::Api api_ = {};
  Handle stream_ = nullptr;
  Handle start_ = nullptr;
  Handle end_ = nullptr;
  runtime::Driver* driver_ = nullptr;
};

}  // namespace

absl::StatusOr<std::vector<GpuInfo>> ListCudaGpus() {
  cuda::Api api = {};
  if (const char* absence = api.Load()) return absl::NotFoundError(absence);
  absl::Status status;
  const auto check = [&](int result) {
    status.Update(CallStatus(api.Check(result, "describing a device")));
  };
  int count = 0;
  check(api.cuDeviceGetCount(&count));
  std::vector<GpuInfo> gpus(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    check(api.cuDeviceGet(&device, ordinal));
    const auto attribute = [&](int name) {
      int value = 0;
      check(api.cuDeviceGetAttribute(&value, name, device));
      return value;
    };
    size_t memory_bytes = 0;
    check(api.cuDeviceTotalMem(&memory_bytes, device));
    GpuInfo& gpu = gpus[ordinal];
    gpu = {.limits = {.capability = 10 * attribute(cuda::kCapabilityMajor) +
                                    attribute(cuda::kCapabilityMinor),
                      .block_threads = attribute(cuda::kMaxThreadsPerBlock),
                      .shared_bytes = attribute(cuda::kMaxSharedPerBlockOptIn)},
           .multiprocessors = attribute(cuda::kMultiprocessorCount),
           .cache_bytes = attribute(cuda::kL2CacheSize),
           .memory_bytes = static_cast<int64_t>(memory_bytes)};
    check(api.cuDeviceGetName(gpu.model, sizeof(gpu.model) - 1, device));
  }
  HONE_RETURN_IF_ERROR(status);
  if (gpus.empty()) return absl::NotFoundError(cuda::kNoDevice);
  return gpus;
}

absl::StatusOr<std::unique_ptr<Gpu>> OpenCudaGpu(int ordinal) {
  auto gpu = std::make_unique<CudaGpu>();
  HONE_RETURN_IF_ERROR(gpu->Open(ordinal));
  return gpu;
}

}  // namespace hone::worker
