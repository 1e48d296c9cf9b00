#include "tests/compiler/opencl.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <memory>

#include "core/emit/gpu/source.h"
#include "core/lower/lower.h"
#include "core/runtime/interface.h"
#include "core/status/macros.h"
#include "worker/process/file.h"

namespace hone {
namespace {

using reference::Tensor;

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

absl::Status Check(cl_int code, const char* what) {
  return code == CL_SUCCESS ? absl::OkStatus()
                            : absl::InternalError(absl::StrCat(what, ": OpenCL error ", code));
}

struct Device {
  Device() {
    cl_platform_id platform = nullptr;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, nullptr);
    context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, id, 0, nullptr);
  }

  cl_device_id id = nullptr;
  cl_context context;
  cl_command_queue queue;
};

const Device& TheDevice() {
  static const Device device;
  return device;
}

struct Memory {
  // It starts with `bytes`, after `offset` others. On a processor, the page after it faults.
  Memory(const std::vector<std::byte>& bytes, cl_ulong offset) : offset(offset) {
    constexpr int64_t kGuard = 1 << 20;
    const auto size = static_cast<int64_t>(offset + bytes.size());
    const int64_t room = ir::RoundUp(size, kGuard);
    void* pages = mmap(nullptr, room + kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, room, PROT_READ | PROT_WRITE);
    std::byte* start =
        static_cast<std::byte*>(pages) + room - ir::RoundUp(size, target::kWidestAccess);
    std::ranges::copy(bytes, std::fill_n(start, offset, std::byte{0xff}));
    buffer.reset(clCreateBuffer(TheDevice().context, CL_MEM_USE_HOST_PTR, size, start, nullptr),
                 [=](cl_mem memory) {
                   clFinish(TheDevice().queue);
                   clReleaseMemObject(memory);
                   munmap(pages, room + kGuard);
                 });
  }

  absl::Status Read(void* to, size_t size) const {
    return Check(clEnqueueReadBuffer(TheDevice().queue, buffer.get(), CL_TRUE, offset, size, to, 0,
                                     nullptr, nullptr),
                 "reading");
  }

  Owned<cl_mem> buffer;
  cl_ulong offset;
};

absl::StatusOr<Owned<cl_program>> Build(const std::string& source) {
  const char* text = source.c_str();
  Owned<cl_program> program(
      clCreateProgramWithSource(TheDevice().context, 1, &text, nullptr, nullptr), clReleaseProgram);
  if (clBuildProgram(program.get(), 0, nullptr, "-w", nullptr, nullptr) == CL_SUCCESS)
    return program;
  std::string log(1 << 20, '\0');
  clGetProgramBuildInfo(program.get(), TheDevice().id, CL_PROGRAM_BUILD_LOG, log.size(), log.data(),
                        nullptr);
  return absl::InternalError(
      absl::StrCat("OpenCL did not build it: ", log.substr(0, log.find('\0'))));
}

absl::Status Start(cl_program program, const emit::Launch& launch,
                   const std::vector<const Memory*>& arguments, const ir::Sizes& sizes) {
  const Owned<cl_kernel> kernel(clCreateKernel(program, launch.name.c_str(), nullptr),
                                clReleaseKernel);
  if (kernel == nullptr) return absl::InternalError("OpenCL has no kernel " + launch.name);
  cl_uint n = 0;
  for (const Memory* argument : arguments) {
    cl_mem buffer = argument->buffer.get();
    clSetKernelArg(kernel.get(), n++, sizeof(cl_mem), static_cast<const void*>(&buffer));
    clSetKernelArg(kernel.get(), n++, sizeof(cl_ulong), &argument->offset);
  }
  for (int id = 0; id < launch.size_count; ++id)
    clSetKernelArg(kernel.get(), n++, sizeof(cl_long), &sizes[id]);
  const size_t threads = launch.threads;
  const size_t all =
      threads *
      (launch.needed_blocks.defined() ? ir::Evaluate(launch.needed_blocks, sizes) : launch.blocks);
  return Check(clEnqueueNDRangeKernel(TheDevice().queue, kernel.get(), 1, nullptr, &all, &threads,
                                      0, nullptr, nullptr),
               "launching");
}

// The memory of each of the parameters of a program with no open dimension, by name.
std::map<std::string, Memory> Upload(const ir::Program& program, absl::Span<const Tensor> inputs,
                                     bool shifted) {
  std::map<std::string, Memory> memories;
  for (size_t n = 0; n < program.parameters.size(); ++n) {
    const ir::Stage& stage = program.stages[program.parameters[n]];
    memories.try_emplace(
        stage.name,
        n < inputs.size() ? inputs[n].bytes : std::vector(ir::ByteCount(stage), std::byte{0xff}),
        shifted ? ir::Bytes(stage.types[0]) : 0);
  }
  return memories;
}

absl::StatusOr<std::vector<Tensor>> Download(const ir::Program& program,
                                             const std::map<std::string, Memory>& memories) {
  std::vector<Tensor> outputs;
  for (int id : reference::OutputIds(program)) {
    Tensor& output = outputs.emplace_back(reference::Zeros(program.stages[id]));
    HONE_RETURN_IF_ERROR(
        memories.at(program.stages[id].name).Read(output.bytes.data(), output.bytes.size()));
  }
  return outputs;
}

struct BuiltProgram {
  absl::StatusOr<std::vector<Tensor>> operator()(const ir::Sizes& sizes,
                                                 absl::Span<const Tensor> inputs) const {
    const ir::Program bound = ir::Bind(program, sizes);
    std::map<std::string, Memory> memories = Upload(bound, inputs, code.source.size() % 2 == 1);
    const Memory failed(std::vector<std::byte>(sizeof(int32_t)), 0);
    for (const std::vector<emit::Launch>* launches : {&code.prepare, &code.run}) {
      for (const emit::Launch& launch : *launches) {
        std::vector<const Memory*> arguments;
        for (int id : launch.buffers) {
          const lower::Buffer& buffer = loops.buffers[id];
          const auto memory =
              memories.try_emplace(buffer.name, std::vector(buffer.bytes(), std::byte{0xff}), 0);
          arguments.push_back(&memory.first->second);
        }
        if (!loops.checks.empty()) arguments.push_back(&failed);
        HONE_RETURN_IF_ERROR(Start(built.get(), launch, arguments, sizes));
      }
    }
    int32_t check = 0;
    HONE_RETURN_IF_ERROR(failed.Read(&check, sizeof check));
    if (check != 0) return absl::OutOfRangeError(loops.checks[check - 1]);
    return Download(bound, memories);
  }

  ir::Program program;
  lower::LoopProgram loops;
  emit::DeviceCode code;
  Owned<cl_program> built;
};

}  // namespace

absl::StatusOr<Callable> CallableOnOpenCl(const schedule::Schedule& schedule,
                                          const target::Target& target) {
  HONE_RETURN_IF_ERROR(lower::Lower(schedule, target).status());
  const target::Target roomy =
      target::OfGpu(target.name, {0, target.gpu.block_threads, 512 << 10}, 1, 0);
  BuiltProgram result{.program = schedule.original()};
  HONE_ASSIGN_OR_RETURN(result.loops, lower::Lower(schedule, roomy));
  result.code = emit::EmitDeviceCode(result.loops, roomy);
  HONE_ASSIGN_OR_RETURN(result.built, Build(result.code.source));
  return Callable(std::move(result));
}

absl::StatusOr<std::vector<Tensor>> CallOpenClLibrary(std::string_view code,
                                                      const ir::Program& program,
                                                      absl::Span<const Tensor> inputs) {
  HONE_ASSIGN_OR_RETURN(const worker::File file, worker::File::InMemory(code));
  const std::shared_ptr<void> library(dlopen(file.path().c_str(), RTLD_NOW), [](void* handle) {
    if (handle != nullptr) dlclose(handle);
  });
  if (library == nullptr) return absl::InternalError(dlerror());

  const std::map<std::string, Memory> memories = Upload(program, inputs, /*shifted=*/false);
  std::vector<std::vector<int64_t>> shapes;
  std::vector<runtime::DlTensor> constants;
  std::vector<runtime::DlTensor> tensors;
  for (const int id : program.parameters) {
    const ir::Stage& stage = program.stages[id];
    (stage.role == ir::Role::kConstantInput ? constants : tensors)
        .push_back({.data = memories.at(stage.name).buffer.get(),
                    .device_type = runtime::kDlOpenCl,
                    .rank = stage.rank(),
                    .code = ir::Info(stage.types[0]).dlpack_code,
                    .bits = static_cast<uint8_t>(ir::Bits(stage.types[0])),
                    .lanes = 1,
                    .shape = shapes.emplace_back(ir::Shape(stage)).data()});
  }
  const auto create =
      reinterpret_cast<decltype(&HoneCreate)>(dlsym(library.get(), "kernel_create"));
  const auto run = reinterpret_cast<decltype(&HoneRun)>(dlsym(library.get(), "kernel_run"));
  const auto destroy =
      reinterpret_cast<decltype(&HoneDestroy)>(dlsym(library.get(), "kernel_destroy"));
  const runtime::GpuOptions options = {{.size = sizeof options}, TheDevice().queue};
  runtime::Instance* instance = nullptr;
  const char* message =
      create(constants.data(), static_cast<int32_t>(constants.size()), &options.options, &instance);
  if (message == nullptr)
    message = run(instance, tensors.data(), static_cast<int32_t>(tensors.size()));
  auto outputs = message == nullptr ? Download(program, memories) : absl::OutOfRangeError(message);
  destroy(instance);
  return outputs;
}

}  // namespace hone
