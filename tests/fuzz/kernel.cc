// Any bytes are a kernel, or are refused as the user's fault.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "core/ir/canonical.h"
#include "core/ir/serialize.h"
#include "core/language/language.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // A dimension that the kernel lacks is an error, so sizes come from the text alone.
  const auto kernel = hone::language::Compile({reinterpret_cast<const char*>(data), size});
  if (!kernel.ok()) {
    if (!absl::IsInvalidArgument(kernel.status())) std::abort();
    return 0;
  }
  // It must reach a worker as the same kernel.
  const auto copy = hone::ir::Deserialize(hone::ir::Serialize(kernel->program));
  if (!copy.ok() || hone::ir::CanonicalHash(*copy) != hone::ir::CanonicalHash(kernel->program)) {
    std::abort();
  }
  return 0;
}
