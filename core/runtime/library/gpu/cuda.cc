#include "core/runtime/library/gpu/cuda_api.h"
#include "core/runtime/library/gpu/driver.h"
#include "core/runtime/library/gpu/symbols.h"
#include "core/runtime/library/memory.h"

namespace hone::runtime {
namespace cuda {

const char* Api::Load() {
  Symbols symbols("CUDA driver", "libcuda.so.1");
#define HONE_FIND_CUDA(name, version, ...) symbols.Find(#name version, name);
  HONE_CUDA_FUNCTIONS(HONE_FIND_CUDA)
  HONE_RETURN_IF_MESSAGE(symbols.failure());
  const int result = cuInit(0);
  return result == kErrorNoDevice ? kNoDevice : Check(result, "starting");
}

const char* Api::ErrorName(int result) const {
  const char* name = nullptr;
  return cuGetErrorName(result, &name) == 0 ? name : "an unknown error";
}

const char* Api::Check(int result, const char* action) const {
  if (result == 0) return nullptr;
  if (result == kErrorOutOfMemory) return kOutOfMemory;
  return Message() << kDriverFailed << ErrorName(result) << " in " << action;
}

namespace {

// A kernel must ask for more than this.
constexpr int32_t kUsualSharedBytes = 48 << 10;

Pointer Flat(Address address) { return reinterpret_cast<Pointer>(address.memory) + address.offset; }

struct Kernel {
  KernelNode launch;   // Its parameters point to `arguments`.
  Pointer* arguments;  // The addresses, then the sizes.
  Handle node;
  bool node_is_stale;
};

class CudaDriver final : public Driver {
 public:
  const char* Open(int32_t ordinal, Handle stream) {
    HONE_RETURN_IF_MESSAGE(api_.Load());
    int count = 0;
    HONE_RETURN_IF_MESSAGE(api_.Check(api_.cuDeviceGetCount(&count), "counting devices"));
    if (ordinal < 0 || ordinal >= count) {
      return Message() << "options->device is " << ordinal << ", and this machine has " << count
                       << (count == 1 ? " CUDA device" : " CUDA devices");
    }
    ordinal_ = ordinal;
    stream_ = stream;
    HONE_RETURN_IF_MESSAGE(api_.Check(api_.cuDeviceGet(&device_, ordinal), "finding the device"));
    return api_.Check(api_.cuDevicePrimaryCtxRetain(&context_, device_), "making a context");
  }

  void Close() override {
    if (context_ != nullptr) {
      Unload();
      api_.cuDevicePrimaryCtxRelease(device_);
    }
    for (int32_t i = 0; kernels_ != nullptr && i < program_.launch_count(); ++i) {
      free(kernels_[i].arguments);
      free(static_cast<void*>(kernels_[i].launch.parameters));
    }
    free(kernels_);
    free(this);
  }

  Home home() const override { return {.device_type = kDlCuda, .device_id = ordinal_}; }
  void* stream() const override { return stream_; }

  const char* SetStream(void* stream) override {
    stream_ = stream;
    return nullptr;
  }

  const char* CheckCanWait() override {
    const Current current(*this);
    bool captured = false;
    HONE_RETURN_IF_MESSAGE(IsCaptured(captured));
    return captured ? "the stream is being captured, and this call must wait for it" : nullptr;
  }

  const char* Wait() override {
    const Current current(*this);
    return api_.Check(api_.cuStreamSynchronize(stream_), "running");
  }

  const char* Allocate(int64_t bytes, void** memory) override {
    const Current current(*this);
    Pointer pointer = 0;
    HONE_RETURN_IF_MESSAGE(api_.Check(api_.cuMemAlloc(&pointer, bytes), "allocating"));
    *memory = reinterpret_cast<void*>(pointer);
    return nullptr;
  }

  // This and Unload wait for the whole context, since the stream may be gone, or not the only one.
  void Free(void* memory) override {
    if (memory == nullptr) return;
    const Current current(*this);
    api_.cuCtxSynchronize();
    api_.cuMemFree(Flat({memory, 0}));
  }

  const char* Fill(Address address, int64_t bytes, uint8_t value) override {
    const Current current(*this);
    return api_.Check(api_.cuMemsetD8Async(Flat(address), value, bytes, stream_), "filling");
  }

  const char* Write(Address address, const void* source, int64_t bytes) override {
    const Current current(*this);
    const int result = api_.cuMemcpyHtoDAsync(Flat(address), source, bytes, stream_);
    return result == 0 ? Wait() : api_.Check(result, "writing");
  }

  const char* Read(Address address, void* destination, int64_t bytes) override {
    const Current current(*this);
    const int result = api_.cuMemcpyDtoHAsync(destination, Flat(address), bytes, stream_);
    return result == 0 ? Wait() : api_.Check(result, "reading");
  }

  const char* Load(const DeviceProgram& program, const Driver* /*twin*/) override {
    const Current current(*this);
    program_ = program;
    HONE_RETURN_IF_MESSAGE(LoadModule());
    kernels_ = runtime::Allocate<Kernel>(program.launch_count());
    if (kernels_ == nullptr) return kOutOfMemory;
    for (int32_t i = 0; i < program.launch_count(); ++i) {
      HONE_RETURN_IF_MESSAGE(LoadKernel(program.description->launches[i], kernels_[i]));
    }
    return program.description->run_count > 1 && LaunchesAreFixed() ? MakeGraph() : nullptr;
  }

  const char* Launch(Phase phase, const Address* bases, const int64_t* sizes) override {
    const Current current(*this);
    const LaunchRange range(*program_.description, phase);
    for (int32_t i = range.first; i < range.end; ++i) {
      Bind(program_.description->launches[i], bases, sizes, kernels_[i]);
    }
    if (phase == Phase::kRun && executable_ != nullptr) {
      // A graph cannot be launched into a capture, which gets the kernels themselves.
      bool captured = false;
      HONE_RETURN_IF_MESSAGE(IsCaptured(captured));
      if (!captured) return LaunchGraph(range);
    }
    for (int32_t i = range.first; i < range.end; ++i) {
      const KernelNode& launch = kernels_[i].launch;
      if (launch.grid[0] == 0) continue;
      HONE_RETURN_IF_MESSAGE(api_.Check(
          api_.cuLaunchKernel(launch.function, launch.grid[0], 1, 1, launch.block[0], 1, 1,
                              launch.shared_bytes, stream_, launch.parameters, nullptr),
          "launching"));
    }
    return nullptr;
  }

 private:
  // Makes the context the thread's, for as long as it lasts.
  class Current {
   public:
    explicit Current(const CudaDriver& driver)
        : api_(driver.api_), pushed_(api_.cuCtxPushCurrent(driver.context_) == 0) {}
    ~Current() {
      Handle popped = nullptr;
      if (pushed_) api_.cuCtxPopCurrent(&popped);
    }

   private:
    const Api& api_;
    bool pushed_;
  };

  const char* IsCaptured(bool& captured) const {
    int status = kCaptureStatusNone;
    const int result = api_.cuStreamIsCapturing(stream_, &status);
    captured = status != kCaptureStatusNone;
    return api_.Check(result, "asking about the stream");
  }

  int Attribute(int attribute) const {
    int value = 0;
    api_.cuDeviceGetAttribute(&value, attribute, device_);
    return value;
  }

  const char* LoadModule() {
    const int capability = 10 * Attribute(kCapabilityMajor) + Attribute(kCapabilityMinor);
    if (capability < program_.description->capability) {
      return Message() << kCannotLoad << "it is for sm_" << program_.description->capability
                       << ", and this GPU is sm_" << capability;
    }
    // A cubin serves only its own generation. For a later one the driver compiles the PTX.
    Handle module = nullptr;
    int result = api_.cuModuleLoadData(&module, program_.cubin);
    if (result != 0) result = api_.cuModuleLoadData(&module, program_.text);
    if (result == kErrorOutOfMemory) return kOutOfMemory;
    if (result != 0) {
      return Message() << kCannotLoad << api_.ErrorName(result)
                       << "; the driver may be older than the toolkit that compiled it"
                       << (capability > program_.description->capability
                               ? ", or it may use instructions that this later GPU lacks"
                               : "");
    }
    module_ = module;
    return nullptr;
  }

  const char* LoadKernel(const HoneLaunch& launch, Kernel& kernel) {
    const int32_t count = launch.address_count + launch.size_count;
    kernel.arguments = runtime::Allocate<Pointer>(count);
    kernel.launch = {.grid = {static_cast<unsigned>(launch.blocks), 1, 1},
                     .block = {static_cast<unsigned>(launch.threads), 1, 1},
                     .shared_bytes = static_cast<unsigned>(launch.shared_bytes),
                     .parameters = runtime::Allocate<void*>(count)};
    if (kernel.arguments == nullptr || kernel.launch.parameters == nullptr) return kOutOfMemory;
    for (int32_t i = 0; i < count; ++i) kernel.launch.parameters[i] = &kernel.arguments[i];
    Handle& function = kernel.launch.function;
    HONE_RETURN_IF_MESSAGE(
        api_.Check(api_.cuModuleGetFunction(&function, module_, launch.name), "finding a kernel"));
    if (launch.shared_bytes <= kUsualSharedBytes) return nullptr;
    if (const int most = Attribute(kMaxSharedPerBlockOptIn); launch.shared_bytes > most) {
      return Message() << kCannotLoad << "it needs " << launch.shared_bytes
                       << " bytes of shared memory in a block, and this GPU has " << most;
    }
    return api_.Check(
        api_.cuFuncSetAttribute(function, kFunctionMaxDynamicShared, launch.shared_bytes),
        "reserving shared memory");
  }

  // Whether every run makes the same launches, addresses aside.
  bool LaunchesAreFixed() const {
    for (int32_t i = 0; i < program_.launch_count(); ++i) {
      const HoneLaunch& launch = program_.description->launches[i];
      if (launch.version.slack >= 0 || launch.size_count > 0) return false;
    }
    return true;
  }

  // A chain of the run's kernels, whose arguments the first run fills in.
  const char* MakeGraph() {
    constexpr char kAction[] = "making a graph";
    HONE_RETURN_IF_MESSAGE(api_.Check(api_.cuGraphCreate(&graph_, 0), kAction));
    const LaunchRange range(*program_.description, Phase::kRun);
    for (int32_t i = range.first; i < range.end; ++i) {
      const bool follows = i > range.first;
      HONE_RETURN_IF_MESSAGE(
          api_.Check(api_.cuGraphAddKernelNode(&kernels_[i].node, graph_,
                                               follows ? &kernels_[i - 1].node : nullptr,
                                               follows ? 1 : 0, &kernels_[i].launch),
                     kAction));
    }
    HONE_RETURN_IF_MESSAGE(
        api_.Check(api_.cuGraphInstantiateWithFlags(&executable_, graph_, 0), kAction));
    return api_.Check(api_.cuGraphUpload(executable_, stream_), kAction);
  }

  static void Bind(const HoneLaunch& launch, const Address* bases, const int64_t* sizes,
                   Kernel& kernel) {
    kernel.launch.grid[0] = static_cast<unsigned>(BlocksOf(launch, sizes));
    for (int32_t i = 0; i < launch.size_count; ++i) {
      kernel.arguments[launch.address_count + i] = sizes[launch.version.first_size + i];
    }
    for (int32_t i = 0; i < launch.address_count; ++i) {
      const Pointer pointer = Flat(bases[launch.addresses[i].base] + launch.addresses[i].offset);
      kernel.node_is_stale |= pointer != kernel.arguments[i];
      kernel.arguments[i] = pointer;
    }
  }

  // Launches that are already queued keep the arguments that they had.
  const char* LaunchGraph(const LaunchRange& range) {
    for (int32_t i = range.first; i < range.end; ++i) {
      Kernel& kernel = kernels_[i];
      if (!kernel.node_is_stale) continue;
      HONE_RETURN_IF_MESSAGE(
          api_.Check(api_.cuGraphExecKernelNodeSetParams(executable_, kernel.node, &kernel.launch),
                     "updating a graph"));
      kernel.node_is_stale = false;
    }
    return api_.Check(api_.cuGraphLaunch(executable_, stream_), "launching");
  }

  void Unload() {
    if (module_ == nullptr) return;
    const Current current(*this);
    api_.cuCtxSynchronize();
    if (executable_ != nullptr) api_.cuGraphExecDestroy(executable_);
    if (graph_ != nullptr) api_.cuGraphDestroy(graph_);
    api_.cuModuleUnload(module_);
  }

  Api api_ = {};
  int32_t ordinal_ = 0;
  int device_ = 0;
  Handle context_ = nullptr;
  Handle stream_ = nullptr;
  DeviceProgram program_ = {};
  Handle module_ = nullptr;
  Kernel* kernels_ = nullptr;
  Handle graph_ = nullptr;  // Kept, since its nodes name those of the executable.
  Handle executable_ = nullptr;
};

}  // namespace
}  // namespace cuda

const char* OpenCuda(int32_t device, void* stream, Driver** driver) {
  void* memory = Allocate<cuda::CudaDriver>();
  if (memory == nullptr) return kOutOfMemory;
  auto* opened = new (memory) cuda::CudaDriver;
  *driver = opened;
  return opened->Open(device, stream);
}

}  // namespace hone::runtime
