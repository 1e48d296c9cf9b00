// The five functions of a CPU's library.
#include "core/runtime/abi.h"
#include "core/runtime/interface.h"
#include "core/runtime/library/arguments.h"
#include "core/runtime/library/memory.h"
#include "core/runtime/library/pool.h"
#include "core/runtime/processor.h"

namespace hone::runtime {

// What an instance shares with its clones.
struct Constants {
  Arena arena;
  int64_t owners;
};

struct Instance {
  Constants* constants;
  Arena scratch;  // The shared part, then each thread's.
  HonePool* pool;
  int32_t threads;
  void** addresses;  // Room for one call's tensors.
  int64_t* sizes;    // And for its list of sizes.
};

namespace {

constexpr int32_t kMostThreads = 1024;
constexpr Home kHost = {.device_type = kDlCpu};

// Indexed by HoneProgram::isa.
constexpr const char* kMissingInstructions[] = {
    "this processor lacks instructions that the library needs: AVX2, FMA and F16C (x86-64-v3)",
    "this processor lacks instructions that the library needs: AVX-512 (x86-64-v4)",
    "this processor lacks instructions that the library needs: NEON",
};
constexpr const char* kMissingFeatures[] = {
    "this processor lacks instructions that the library needs: AVX-VNNI",
    "this processor lacks instructions that the library needs: AVX-512 VNNI",
    "this processor lacks instructions that the library needs: Arm's 8-bit dot products",
};

size_t SharedScratchBytes() { return RoundUp(hone_program.scratch_bytes, kCacheLine); }

// An instance with no constants yet, or null.
Instance* NewInstance(int32_t threads) {
  auto* instance = Allocate<Instance>();
  if (instance == nullptr) return nullptr;
  instance->threads = threads;
  instance->addresses = Allocate<void*>(hone_program.constant_count + hone_program.input_count +
                                        hone_program.output_count);
  instance->sizes = Allocate<int64_t>(hone_program.sizes.entry_count);
  instance->pool = StartPool(threads);
  if (instance->addresses == nullptr || instance->sizes == nullptr || instance->pool == nullptr ||
      !Map(instance->scratch, SharedScratchBytes() + threads * hone_program.thread_scratch_bytes)) {
    HoneDestroy(instance);
    return nullptr;
  }
  return instance;
}

const char* Call(void (*function)(HoneCall*), const Instance& instance, const DlTensor* tensors,
                 int32_t count) {
  for (int32_t i = 0; i < count; ++i) {
    instance.addresses[i] = static_cast<char*>(tensors[i].data) + tensors[i].byte_offset;
  }
  HoneCall call = {.tensors = instance.addresses,
                   .constants = instance.constants->arena.data,
                   .scratch = instance.scratch.data,
                   .thread_scratch = instance.scratch.data + SharedScratchBytes(),
                   .pool = instance.pool,
                   .failed_check = 0,
                   .sizes = instance.sizes};
  function(&call);
  return call.failed_check == 0 ? nullptr : hone_program.checks[call.failed_check - 1];
}

const char* Prepare(Instance& instance, const DlTensor* constants, int32_t count) {
  if (const char* message = CheckConstants(hone_program, constants, count, kHost)) {
    return message;
  }
  instance.constants = Allocate<Constants>();
  if (instance.constants == nullptr) return kOutOfMemory;
  instance.constants->owners = 1;
  if (!Map(instance.constants->arena, hone_program.constant_bytes)) return kOutOfMemory;
  return Call(hone_program.prepare, instance, constants, count);
}

}  // namespace
}  // namespace hone::runtime

using hone::runtime::DlTensor;
using hone::runtime::Instance;
using hone::runtime::Options;
namespace runtime = hone::runtime;

const char* HoneCreate(const DlTensor* constants, int32_t count, const Options* options,
                       Instance** instance) {
  if (instance == nullptr) return "instance is NULL";
  *instance = nullptr;
  if (!runtime::Supports(hone_program.isa)) return runtime::kMissingInstructions[hone_program.isa];
  if (hone_program.features != 0 &&
      (hone_program.features & ~runtime::Features(hone_program.isa)) != 0)
    return runtime::kMissingFeatures[hone_program.isa];
  if (const char* message = runtime::CheckOptions(options)) return message;
  int32_t threads = hone_program.threads;
  if (options != nullptr) {
    if (options->device != 0) return "options->device must be 0 for a CPU's library";
    if (options->threads > 0) threads = options->threads;
  }
  if (threads > runtime::kMostThreads) threads = runtime::kMostThreads;
  Instance* created = runtime::NewInstance(hone_program.parallel != 0 ? threads : 1);
  if (created == nullptr) return runtime::kOutOfMemory;
  if (const char* message = runtime::Prepare(*created, constants, count)) {
    HoneDestroy(created);
    return message;
  }
  *instance = created;
  return nullptr;
}

const char* HoneClone(const Instance* original, Instance** instance) {
  if (instance == nullptr) return "instance is NULL";
  *instance = nullptr;
  if (original == nullptr) return "original is NULL";
  Instance* clone = runtime::NewInstance(original->threads);
  if (clone == nullptr) return runtime::kOutOfMemory;
  clone->constants = original->constants;
  __atomic_add_fetch(&clone->constants->owners, 1, __ATOMIC_RELAXED);
  *instance = clone;
  return nullptr;
}

const char* HoneRun(Instance* instance, const DlTensor* tensors, int32_t count) {
  if (instance == nullptr) return "instance is NULL";
  const char* message =
      runtime::CheckTensors(hone_program, tensors, count, runtime::kHost, instance->sizes);
  return message != nullptr ? message : runtime::Call(hone_program.run, *instance, tensors, count);
}

void HoneDestroy(Instance* instance) {
  if (instance == nullptr) return;
  runtime::StopPool(instance->pool);
  runtime::Constants* constants = instance->constants;
  if (constants != nullptr && __atomic_sub_fetch(&constants->owners, 1, __ATOMIC_ACQ_REL) == 0) {
    runtime::Unmap(constants->arena);
    runtime::free(constants);
  }
  runtime::Unmap(instance->scratch);
  runtime::free(static_cast<void*>(instance->addresses));
  runtime::free(instance->sizes);
  runtime::free(instance);
}

const char* HoneDescribe() { return hone_program.description; }
