#include "core/runtime/library/gpu/driver.h"
#include "core/runtime/library/gpu/opencl_api.h"
#include "core/runtime/library/gpu/symbols.h"
#include "core/runtime/library/memory.h"

namespace hone::runtime {
namespace opencl {

const char* Api::Load() {
  Symbols symbols("OpenCL library", "libOpenCL.so.1");
#define HONE_FIND_OPENCL(name, ...) symbols.Find(#name, name);
  HONE_OPENCL_FUNCTIONS(HONE_FIND_OPENCL)
  return symbols.failure();
}

const char* Check(int result, const char* action) {
  if (result == 0) return nullptr;
  if (result == kErrorAllocation || result == kErrorHostMemory || result == kErrorBufferSize) {
    return kOutOfMemory;
  }
  return Message() << kDriverFailed << "OpenCL error " << result << " in " << action;
}

namespace {

// OpenCL keeps each object for as long as queued work needs it, so nothing here waits to free one.
class OpenClDriver final : public Driver {
 public:
  const char* Open(Handle queue) {
    HONE_RETURN_IF_MESSAGE(api_.Load());
    if (queue == nullptr) return "options must be a HoneGpuOptions whose stream is a command queue";
    context_ = Property<Handle>(api_.clGetCommandQueueInfo, queue, kQueueContext);
    device_ = Property<Handle>(api_.clGetCommandQueueInfo, queue, kQueueDevice);
    return SetStream(queue);
  }

  void Close() override {
    for (int32_t i = 0; kernels_ != nullptr && i < program_.launch_count(); ++i) {
      if (kernels_[i] != nullptr) api_.clReleaseKernel(kernels_[i]);
    }
    if (built_ != nullptr) api_.clReleaseProgram(built_);
    if (queue_ != nullptr) api_.clReleaseCommandQueue(queue_);
    free(static_cast<void*>(kernels_));
    free(this);
  }

  Home home() const override {
    return {.device_type = kDlOpenCl, .locate = Locate, .driver = this};
  }

  void* stream() const override { return queue_; }

  const char* SetStream(void* queue) override {
    if (queue == nullptr) return "stream is NULL, expected a command queue";
    const auto get = api_.clGetCommandQueueInfo;
    if (Property<Handle>(get, queue, kQueueContext) != context_ ||
        Property<Handle>(get, queue, kQueueDevice) != device_) {
      return "stream is a queue of another context or device than the instance's";
    }
    if ((Property<uint64_t>(get, queue, kQueueProperties) & kQueueOutOfOrder) != 0) {
      return "stream is an out-of-order queue, expected an in-order one";
    }
    HONE_RETURN_IF_MESSAGE(Check(api_.clRetainCommandQueue(queue), "taking the queue"));
    if (queue_ != nullptr) api_.clReleaseCommandQueue(queue_);
    queue_ = queue;
    return nullptr;
  }

  const char* CheckCanWait() override { return nullptr; }
  const char* Wait() override { return Check(api_.clFinish(queue_), "running"); }

  const char* Allocate(int64_t bytes, void** memory) override {
    int result = 0;
    *memory = api_.clCreateBuffer(context_, kMemoryReadWrite, bytes, nullptr, &result);
    return Check(result, "allocating");
  }

  void Free(void* memory) override {
    if (memory != nullptr) api_.clReleaseMemObject(memory);
  }

  const char* Fill(Address address, int64_t bytes, uint8_t value) override {
    return Check(api_.clEnqueueFillBuffer(queue_, address.memory, &value, 1, address.offset, bytes,
                                          0, nullptr, nullptr),
                 "filling");
  }

  const char* Write(Address address, const void* source, int64_t bytes) override {
    return Check(api_.clEnqueueWriteBuffer(queue_, address.memory, /*blocking=*/1, address.offset,
                                           bytes, source, 0, nullptr, nullptr),
                 "writing");
  }

  const char* Read(Address address, void* destination, int64_t bytes) override {
    return Check(api_.clEnqueueReadBuffer(queue_, address.memory, /*blocking=*/1, address.offset,
                                          bytes, destination, 0, nullptr, nullptr),
                 "reading");
  }

  const char* Load(const DeviceProgram& program, const Driver* twin) override {
    program_ = program;
    if (twin != nullptr) {
      built_ = static_cast<const OpenClDriver*>(twin)->built_;
      api_.clRetainProgram(built_);
    } else {
      HONE_RETURN_IF_MESSAGE(Build());
    }
    kernels_ = runtime::Allocate<Handle>(program.launch_count());
    if (kernels_ == nullptr) return kOutOfMemory;
    const auto most_threads = Property<size_t>(api_.clGetDeviceInfo, device_, kDeviceMaxGroupSize);
    for (int32_t i = 0; i < program.launch_count(); ++i) {
      const HoneLaunch& launch = program.description->launches[i];
      if (static_cast<size_t>(launch.threads) > most_threads) {
        return Message() << kCannotLoad << "it needs " << launch.threads
                         << " threads in a group, and this device has " << most_threads;
      }
      int result = 0;
      kernels_[i] = api_.clCreateKernel(built_, launch.name, &result);
      HONE_RETURN_IF_MESSAGE(Check(result, "finding a kernel"));
    }
    return nullptr;
  }

  const char* Launch(Phase phase, const Address* bases, const int64_t* sizes) override {
    const LaunchRange range(*program_.description, phase);
    for (int32_t i = range.first; i < range.end; ++i) {
      const HoneLaunch& launch = program_.description->launches[i];
      const int64_t blocks = BlocksOf(launch, sizes);
      if (blocks == 0) continue;
      for (int32_t n = 0; n < launch.address_count; ++n) {
        const Address address = bases[launch.addresses[n].base] + launch.addresses[n].offset;
        HONE_RETURN_IF_MESSAGE(SetArgument(kernels_[i], 2 * n, address.memory));
        HONE_RETURN_IF_MESSAGE(SetArgument(kernels_[i], 2 * n + 1, address.offset));
      }
      for (int32_t n = 0; n < launch.size_count; ++n) {
        HONE_RETURN_IF_MESSAGE(SetArgument(kernels_[i], 2 * launch.address_count + n,
                                           sizes[launch.version.first_size + n]));
      }
      const size_t threads = launch.threads;
      const size_t all_threads = blocks * threads;
      HONE_RETURN_IF_MESSAGE(
          Check(api_.clEnqueueNDRangeKernel(queue_, kernels_[i], 1, nullptr, &all_threads, &threads,
                                            0, nullptr, nullptr),
                "launching"));
    }
    return nullptr;
  }

 private:
  // A tensor in a sub-buffer is placed in its parent, so that overlaps show.
  static Place Locate(const Driver* driver, const DlTensor& tensor) {
    const auto& self = *static_cast<const OpenClDriver*>(driver);
    const auto get = self.api_.clGetMemObjectInfo;
    if (Property<Handle>(get, tensor.data, kMemoryContext) != self.context_) {
      return {.fault = "data is not a cl_mem of the queue's context"};
    }
    const auto parent = Property<Handle>(get, tensor.data, kMemoryParent);
    const auto size = Property<size_t>(get, tensor.data, kMemorySize);
    return {.buffer = parent != nullptr ? parent : tensor.data,
            .start = Property<size_t>(get, tensor.data, kMemoryOffset) + tensor.byte_offset,
            .room = size > tensor.byte_offset ? size - tensor.byte_offset : 0};
  }

  template <typename Value>
  const char* SetArgument(Handle kernel, unsigned position, const Value& value) {
    return Check(
        api_.clSetKernelArg(kernel, position, sizeof(value), static_cast<const void*>(&value)),
        "setting an argument");
  }

  const char* Build() {
    int result = 0;
    built_ = api_.clCreateProgramWithSource(context_, 1, &program_.text, nullptr, &result);
    HONE_RETURN_IF_MESSAGE(Check(result, "compiling"));
    const auto floats = Property<uint64_t>(api_.clGetDeviceInfo, device_, kDeviceSingleConfig);
    const char* options = (floats & kCorrectlyRounded) != 0
                              ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                              : "-cl-std=CL1.2 -w";
    result = api_.clBuildProgram(built_, 1, &device_, options, nullptr, nullptr);
    if (result == 0) return nullptr;
    size_t size = 0;
    api_.clGetProgramBuildInfo(built_, device_, kProgramBuildLog, 0, nullptr, &size);
    char* log = runtime::Allocate<char>(size);
    if (log == nullptr) return kOutOfMemory;
    api_.clGetProgramBuildInfo(built_, device_, kProgramBuildLog, size, log, nullptr);
    const char* message = Message() << kCannotLoad << "OpenCL error " << result << ": " << log;
    free(log);
    return message;
  }

  Api api_ = {};
  Handle context_ = nullptr;
  Handle device_ = nullptr;
  Handle queue_ = nullptr;
  DeviceProgram program_ = {};
  Handle built_ = nullptr;
  Handle* kernels_ = nullptr;
};

}  // namespace
}  // namespace opencl

const char* OpenOpenCl(void* queue, Driver** driver) {
  void* memory = Allocate<opencl::OpenClDriver>();
  if (memory == nullptr) return kOutOfMemory;
  auto* opened = new (memory) opencl::OpenClDriver;
  *driver = opened;
  return opened->Open(queue);
}

}  // namespace hone::runtime
