// The six functions of a GPU's library.
#include "core/runtime/abi.h"
#include "core/runtime/gpu_abi.h"
#include "core/runtime/interface.h"
#include "core/runtime/library/arguments.h"
#include "core/runtime/library/gpu/driver.h"
#include "core/runtime/library/memory.h"
#include "core/runtime/library/message.h"

namespace hone::runtime {

struct Instance {
  // Indexed by HoneAddress::base: the instance's own memory, then one call's tensors.
  Address* bases() const { return addresses - HoneAddress::kWeights; }

  Driver* driver;
  Address* addresses;
  int64_t* sizes;             // One call's list.
  int64_t* constants_owners;  // How many instances share the constants.
};

namespace {

const char* Reserve(const Instance& instance, int32_t base, int64_t bytes) {
  return bytes == 0 ? nullptr : instance.driver->Allocate(bytes, &instance.bases()[base].memory);
}

// All but the constants. A clone names its `twin`.
const char* Open(Instance& instance, int32_t device, void* stream, const Driver* twin) {
  instance.addresses = Allocate<Address>(hone_program.constant_count + hone_program.input_count +
                                         hone_program.output_count - HoneAddress::kWeights);
  instance.sizes = Allocate<int64_t>(hone_program.sizes.entry_count);
  if (instance.addresses == nullptr || instance.sizes == nullptr) return kOutOfMemory;
  HONE_RETURN_IF_MESSAGE(hone_gpu_program.capability > 0
                             ? OpenCuda(device, stream, &instance.driver)
                             : OpenOpenCl(stream, &instance.driver));
  HONE_RETURN_IF_MESSAGE(instance.driver->CheckCanWait());
  HONE_RETURN_IF_MESSAGE(
      instance.driver->Load({&hone_gpu_program, hone_gpu_text, hone_gpu_cubin}, twin));
  HONE_RETURN_IF_MESSAGE(Reserve(instance, HoneAddress::kScratch, hone_program.scratch_bytes));
  return Reserve(instance, HoneAddress::kFailedCheck,
                 hone_gpu_program.check_count > 0 ? sizeof(int32_t) : 0);
}

const char* Call(Phase phase, const Instance& instance, const DlTensor* tensors, int32_t count) {
  Driver& driver = *instance.driver;
  Address* bases = instance.bases();
  for (int32_t i = 0; i < count; ++i) bases[i] = {tensors[i].data, tensors[i].byte_offset};
  if (hone_gpu_program.check_count == 0) return driver.Launch(phase, bases, instance.sizes);

  int32_t failed = 0;
  HONE_RETURN_IF_MESSAGE(driver.CheckCanWait());
  HONE_RETURN_IF_MESSAGE(driver.Fill(bases[HoneAddress::kFailedCheck], sizeof(failed), 0));
  HONE_RETURN_IF_MESSAGE(driver.Launch(phase, bases, instance.sizes));
  HONE_RETURN_IF_MESSAGE(driver.Read(bases[HoneAddress::kFailedCheck], &failed, sizeof(failed)));
  return failed == 0 ? nullptr : hone_program.checks[failed - 1];
}

// As NaN, so that the runner catches code that reads what it has not written.
const char* Poison(const Instance& instance, int32_t base, int64_t bytes) {
  return bytes == 0 ? nullptr : instance.driver->Fill(instance.bases()[base], bytes, 0xff);
}

// A model's weights are on the device only until its kernels have their own copies.
const char* Prepare(const Instance& instance, const DlTensor* constants, int32_t count) {
  Address& weights = instance.bases()[HoneAddress::kWeights];
  HONE_RETURN_IF_MESSAGE(Reserve(instance, HoneAddress::kWeights, hone_program.weight_bytes));
  const char* message = nullptr;
  if (hone_program.weight_bytes > 0)
    message = instance.driver->Write(weights, hone_program.weights, hone_program.weight_bytes);
  if (message == nullptr) message = Call(Phase::kPrepare, instance, constants, count);
  if (message == nullptr) message = instance.driver->Wait();
  instance.driver->Free(weights.memory);
  return message;
}

const char* Create(Instance& instance, const DlTensor* constants, int32_t count,
                   const Options* options) {
  HONE_RETURN_IF_MESSAGE(CheckOptions(options));
  const bool has_stream = options != nullptr && options->size >= sizeof(GpuOptions);
  void* stream = has_stream ? reinterpret_cast<const GpuOptions*>(options)->stream : nullptr;
  HONE_RETURN_IF_MESSAGE(Open(instance, options != nullptr ? options->device : 0, stream, nullptr));
  HONE_RETURN_IF_MESSAGE(CheckConstants(hone_program, constants, count, instance.driver->home()));
  instance.constants_owners = Allocate<int64_t>();
  if (instance.constants_owners == nullptr) return kOutOfMemory;
  *instance.constants_owners = 1;
  HONE_RETURN_IF_MESSAGE(Reserve(instance, HoneAddress::kConstants, hone_program.constant_bytes));
  HONE_RETURN_IF_MESSAGE(Poison(instance, HoneAddress::kConstants, hone_program.constant_bytes));
  HONE_RETURN_IF_MESSAGE(Poison(instance, HoneAddress::kScratch, hone_program.scratch_bytes));
  return Prepare(instance, constants, count);
}

const char* Clone(Instance& clone, const Instance* original) {
  if (original == nullptr) return "original is NULL";
  const Driver& twin = *original->driver;
  HONE_RETURN_IF_MESSAGE(Open(clone, twin.home().device_id, twin.stream(), &twin));
  clone.bases()[HoneAddress::kConstants] = original->bases()[HoneAddress::kConstants];
  clone.constants_owners = original->constants_owners;
  __atomic_add_fetch(clone.constants_owners, 1, __ATOMIC_RELAXED);
  return nullptr;
}

// Sets `instance` to one that `fill` has filled in, or to null.
template <typename Fill>
const char* Make(Instance** instance, const Fill& fill) {
  if (instance == nullptr) return "instance is NULL";
  *instance = nullptr;
  auto* made = Allocate<Instance>();
  if (made == nullptr) return kOutOfMemory;
  if (const char* message = fill(*made)) {
    HoneDestroy(made);
    return message;
  }
  *instance = made;
  return nullptr;
}

}  // namespace
}  // namespace hone::runtime

using hone::runtime::DlTensor;
using hone::runtime::Instance;
namespace runtime = hone::runtime;

const char* HoneCreate(const DlTensor* constants, int32_t count, const runtime::Options* options,
                       Instance** instance) {
  return runtime::Make(
      instance, [&](Instance& made) { return runtime::Create(made, constants, count, options); });
}

const char* HoneClone(const Instance* original, Instance** instance) {
  return runtime::Make(instance, [&](Instance& made) { return runtime::Clone(made, original); });
}

const char* HoneSetStream(Instance* instance, void* stream) {
  return instance == nullptr ? "instance is NULL" : instance->driver->SetStream(stream);
}

const char* HoneRun(Instance* instance, const DlTensor* tensors, int32_t count) {
  if (instance == nullptr) return "instance is NULL";
  HONE_RETURN_IF_MESSAGE(runtime::CheckTensors(hone_program, tensors, count,
                                               instance->driver->home(), instance->sizes));
  return runtime::Call(runtime::Phase::kRun, *instance, tensors, count);
}

void HoneDestroy(Instance* instance) {
  if (instance == nullptr) return;
  if (runtime::Driver* driver = instance->driver) {
    int64_t* owners = instance->constants_owners;
    if (owners != nullptr && __atomic_sub_fetch(owners, 1, __ATOMIC_ACQ_REL) == 0) {
      driver->Free(instance->bases()[HoneAddress::kConstants].memory);
      runtime::free(owners);
    }
    driver->Free(instance->bases()[HoneAddress::kScratch].memory);
    driver->Free(instance->bases()[HoneAddress::kFailedCheck].memory);
    driver->Close();
  }
  runtime::free(instance->addresses);
  runtime::free(instance->sizes);
  runtime::free(instance);
}

const char* HoneDescribe() { return hone_program.description; }
