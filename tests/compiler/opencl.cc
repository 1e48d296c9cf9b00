#include "tests/compiler/opencl.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <map>
#include <memory>

#include "core/emit/gpu/source.h"
#include "core/lower/lower.h"
#include "core/status/macros.h"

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
  // It starts with `bytes`, after `offset` others.
  Memory(std::vector<std::byte> bytes, cl_ulong offset) : offset(offset) {
    bytes.insert(bytes.begin(), offset, std::byte{0xff});
    buffer.reset(clCreateBuffer(TheDevice().context, CL_MEM_COPY_HOST_PTR, bytes.size(),
                                bytes.data(), nullptr),
                 clReleaseMemObject);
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
                   const std::vector<const Memory*>& arguments) {
  const Owned<cl_kernel> kernel(clCreateKernel(program, launch.name.c_str(), nullptr),
                                clReleaseKernel);
  if (kernel == nullptr) return absl::InternalError("OpenCL has no kernel " + launch.name);
  for (cl_uint n = 0; const Memory* argument : arguments) {
    cl_mem buffer = argument->buffer.get();
    clSetKernelArg(kernel.get(), n++, sizeof(cl_mem), static_cast<const void*>(&buffer));
    clSetKernelArg(kernel.get(), n++, sizeof(cl_ulong), &argument->offset);
  }
  const size_t threads = launch.threads;
  const size_t all = launch.blocks * threads;
  return Check(clEnqueueNDRangeKernel(TheDevice().queue, kernel.get(), 1, nullptr, &all, &threads,
                                      0, nullptr, nullptr),
               "launching");
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> ExecuteOnOpenCl(const schedule::Schedule& schedule,
                                                    const target::Target& target,
                                                    absl::Span<const Tensor> inputs) {
  HONE_RETURN_IF_ERROR(lower::Lower(schedule, target).status());
  const target::Target roomy =
      target::OfGpu(target.name, {0, target.gpu.block_threads, 512 << 10}, 1, 0);
  HONE_ASSIGN_OR_RETURN(const lower::LoopProgram loops, lower::Lower(schedule, roomy));
  const emit::DeviceCode code = emit::EmitDeviceCode(loops, roomy);
  HONE_ASSIGN_OR_RETURN(const Owned<cl_program> built, Build(code.source));

  const ir::Program& program = schedule.original();
  std::map<std::string, Memory> memories;
  for (size_t n = 0; n < inputs.size(); ++n) {
    const ir::Stage& input = program.stages[program.parameters[n]];
    memories.try_emplace(input.name, inputs[n].bytes,
                         code.source.size() % 2 * ir::Bytes(input.types[0]));
  }
  const Memory failed(std::vector<std::byte>(sizeof(int32_t)), 0);
  for (const std::vector<emit::Launch>* launches : {&code.prepare, &code.run}) {
    for (const emit::Launch& launch : *launches) {
      std::vector<const Memory*> arguments;
      for (int id : launch.buffers) {
        const lower::Buffer& buffer = loops.buffers[id];
        const bool shifted = buffer.scope == lower::Scope::kArgument && code.source.size() % 2 == 1;
        arguments.push_back(&memories
                                 .try_emplace(buffer.name,
                                              std::vector(buffer.bytes(), std::byte{0xff}),
                                              shifted ? ir::Bytes(buffer.type) : 0)
                                 .first->second);
      }
      if (!loops.checks.empty()) arguments.push_back(&failed);
      HONE_RETURN_IF_ERROR(Start(built.get(), launch, arguments));
    }
  }
  int32_t check = 0;
  HONE_RETURN_IF_ERROR(failed.Read(&check, sizeof check));
  if (check != 0) return absl::OutOfRangeError(loops.checks[check - 1]);
  std::vector<Tensor> outputs;
  for (int id : reference::OutputIds(program)) {
    Tensor& output = outputs.emplace_back(reference::Zeros(program.stages[id]));
    HONE_RETURN_IF_ERROR(
        memories.at(program.stages[id].name).Read(output.bytes.data(), output.bytes.size()));
  }
  return outputs;
}

}  // namespace hone
