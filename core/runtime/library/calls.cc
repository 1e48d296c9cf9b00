// Runs the kernels of a model, for a CPU's library.
#include "core/runtime/abi.h"
#include "core/runtime/library/memory.h"
#include "core/runtime/library/sizes.h"

namespace hone::runtime {
namespace {

// A kernel keeps its own copy of its weights, so the pages of the library's file can go.
void ReleaseWeights() {
  const auto start = reinterpret_cast<uintptr_t>(hone_program.weights);
  const uintptr_t begin = RoundUp(start, kLargestPage);
  const uintptr_t end = (start + hone_program.weight_bytes) / kLargestPage * kLargestPage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, kAdviseDontNeed);
}

char* Base(const HoneCall& call, int32_t base) {
  if (base == HoneAddress::kWeights) return const_cast<char*>(hone_program.weights);
  if (base == HoneAddress::kConstants) return call.constants;
  return base == HoneAddress::kScratch ? call.scratch : static_cast<char*>(call.tensors[base]);
}

}  // namespace
}  // namespace hone::runtime

void hone_call_kernels(HoneCall* call, const HoneKernelCalls* calls) {
  auto** tensors = static_cast<void**>(__builtin_alloca(calls->most_addresses * sizeof(void*)));
  HoneCall inner = *call;
  inner.tensors = tensors;
  inner.scratch += calls->arena_bytes;
  for (int32_t i = 0; i < calls->count && inner.failed_check == 0; ++i) {
    const HoneKernelCall& kernel = calls->calls[i];
    if (!hone::runtime::IsChosen(kernel.version, call->sizes)) continue;
    bool has_weights = false;
    for (int32_t n = 0; n < kernel.address_count; ++n) {
      has_weights |= kernel.addresses[n].base == HoneAddress::kWeights;
      tensors[n] =
          hone::runtime::Base(*call, kernel.addresses[n].base) + kernel.addresses[n].offset;
    }
    inner.constants = call->constants + kernel.constants;
    inner.sizes = call->sizes + kernel.version.first_size;
    kernel.function(&inner);
    if (has_weights) hone::runtime::ReleaseWeights();
  }
  call->failed_check = inner.failed_check;
}
