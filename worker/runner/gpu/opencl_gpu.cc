#include <algorithm>
#include <array>
#include <string>

#include "core/runtime/library/gpu/opencl_api.h"
#include "core/status/macros.h"
#include "worker/runner/gpu/gpu.h"
#include "worker/runner/library.h"

namespace hone::worker {
namespace {

namespace opencl = runtime::opencl;
using opencl::Handle;
using opencl::Property;

std::string Text(const opencl::Api& api, Handle device, unsigned name) {
  return Property<std::array<char, 1024>>(api.clGetDeviceInfo, device, name).data();
}

// Those of every platform that can compile OpenCL C 1.2.
std::vector<Handle> Devices(const opencl::Api& api) {
  unsigned count = 0;
  if (api.clGetPlatformIDs(0, nullptr, &count) != 0) return {};
  std::vector<Handle> platforms(count);
  api.clGetPlatformIDs(count, platforms.data(), nullptr);
  std::vector<Handle> devices;
  for (Handle platform : platforms) {
    if (api.clGetDeviceIDs(platform, opencl::kTypeAll, 0, nullptr, &count) != 0) continue;
    devices.resize(devices.size() + count);
    api.clGetDeviceIDs(platform, opencl::kTypeAll, count, devices.data() + devices.size() - count,
                       nullptr);
  }
  std::erase_if(devices, [&](Handle device) {
    return Property<unsigned>(api.clGetDeviceInfo, device, opencl::kDeviceHasCompiler) == 0 ||
           Text(api, device, opencl::kDeviceLanguageVersion) < "OpenCL C 1.2";
  });
  return devices;
}

GpuInfo Describe(const opencl::Api& api, Handle device) {
  const auto get = api.clGetDeviceInfo;
  const auto number = [&](unsigned name) { return Property<int64_t>(get, device, name); };
  const int64_t widest =
      Property<std::array<int64_t, 16>>(get, device, opencl::kDeviceMaxItemSizes)[0];
  GpuInfo gpu = {.limits = {.block_threads = static_cast<int>(
                                std::min(number(opencl::kDeviceMaxGroupSize), widest)),
                            .shared_bytes = number(opencl::kDeviceLocalSize),
                            .doubles = number(opencl::kDeviceDoubleConfig) != 0},
                 .multiprocessors = Property<int>(get, device, opencl::kDeviceComputeUnits),
                 .cache_bytes = number(opencl::kDeviceCacheSize),
                 .memory_bytes = number(opencl::kDeviceMemorySize),
                 .is_host_processor = (number(opencl::kDeviceType) & opencl::kTypeCpu) != 0};
  Text(api, device, opencl::kDeviceName).copy(gpu.model, sizeof(gpu.model) - 1);
  return gpu;
}

class OpenClGpu final : public Gpu {
 public:
  absl::Status Open(int ordinal) {
    HONE_RETURN_IF_ERROR(CallStatus(api_.Load()));
    Handle device = Devices(api_)[ordinal];
    int result = 0;
    context_ = api_.clCreateContext(nullptr, 1, &device, nullptr, nullptr, &result);
    HONE_RETURN_IF_ERROR(CallStatus(opencl::Check(result, "making a context")));
    queue_ = api_.clCreateCommandQueue(context_, device, opencl::kQueueProfiling, &result);
    HONE_RETURN_IF_ERROR(CallStatus(opencl::Check(result, "making a queue")));
    return CallStatus(runtime::OpenOpenCl(queue_, &driver_));
  }

  runtime::Driver& driver() override { return *driver_; }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue, bool waits) override {
    int result = 0;
    Handle gate = api_.clCreateUserEvent(context_, &result);
    HONE_RETURN_IF_ERROR(Check(result));
    const auto open_gate = [&] {
      return Check(api_.clSetUserEventStatus(gate, opencl::kComplete));
    };
    if (waits) HONE_RETURN_IF_ERROR(open_gate());
    Handle events[2] = {};
    HONE_RETURN_IF_ERROR(Check(api_.clEnqueueBarrierWithWaitList(queue_, 1, &gate, &events[0])));
    HONE_RETURN_IF_ERROR(enqueue());
    HONE_RETURN_IF_ERROR(Check(api_.clEnqueueMarkerWithWaitList(queue_, 0, nullptr, &events[1])));
    if (!waits) HONE_RETURN_IF_ERROR(open_gate());
    HONE_RETURN_IF_ERROR(CallStatus(driver_->Wait()));
    api_.clReleaseEvent(gate);
    int64_t nanoseconds[2] = {};
    for (int i = 0; i < 2; ++i) {
      HONE_RETURN_IF_ERROR(Check(api_.clGetEventProfilingInfo(
          events[i], opencl::kProfilingEnd, sizeof(int64_t), &nanoseconds[i], nullptr)));
      api_.clReleaseEvent(events[i]);
    }
    return 1e-9 * static_cast<double>(nanoseconds[1] - nanoseconds[0]);
  }

 private:
  static absl::Status Check(int result) { return CallStatus(opencl::Check(result, "timing")); }

  opencl::Api api_ = {};
  Handle context_ = nullptr;
  Handle queue_ = nullptr;
  runtime::Driver* driver_ = nullptr;
};

}  // namespace

absl::StatusOr<std::vector<GpuInfo>> ListOpenClGpus() {
  opencl::Api api = {};
  if (const char* absence = api.Load()) return absl::NotFoundError(absence);
  std::vector<GpuInfo> gpus;
  for (Handle device : Devices(api)) gpus.push_back(Describe(api, device));
  if (gpus.empty())
    return absl::NotFoundError("no OpenCL driver has a device of version 1.2 or later");
  return gpus;
}

absl::StatusOr<std::unique_ptr<Gpu>> OpenOpenClGpu(int ordinal) {
  auto gpu = std::make_unique<OpenClGpu>();
  HONE_RETURN_IF_ERROR(gpu->Open(ordinal));
  return gpu;
}

}  // namespace hone::worker
