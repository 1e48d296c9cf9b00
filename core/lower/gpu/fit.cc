#include <set>

#include "core/lower/gpu/matrix.h"
#include "core/lower/gpu/passes.h"

namespace hone::lower {
namespace {

using schedule::Refusal;

// A kernel's parameters may take 4,096 bytes in CUDA, at 8 for an address, and 1,024 in OpenCL,
// at 16. A size takes 8.
constexpr int kMaxCudaAddresses = 511;
constexpr int kMaxOpenClAddresses = 63;
// Twice a multiprocessor's registers. What does not fit those is kept in slow memory.
constexpr int64_t kMaxPrivateBytes = 512 << 10;

bool UsesDoubles(const Statement& statement) {
  return statement.value.defined() && ir::Contains(statement.value, [](const ir::Expr& node) {
           return node->type == ir::Type::kF64;
         });
}

}  // namespace

absl::Status Fit(const target::Target& target, const Block& block, LoopProgram& program,
                 Grid& grid) {
  std::set<int> used;
  bool doubles = false;
  Visit(block, [&](const Statement& statement) {
    VisitBuffers(statement, [&](int id, bool /*writes*/) { used.insert(id); });
    doubles |= UsesDoubles(statement);
  });
  if (doubles && !target.gpu.doubles)
    return Refusal("kernel ", program.name, " uses f64, which ", target.name, " lacks");

  const int most_addresses =
      (target.isa == target::Isa::kCuda ? kMaxCudaAddresses : kMaxOpenClAddresses) -
      static_cast<int>(program.dimensions.size());
  int addresses = 0;
  int64_t private_bytes = 0;
  for (int id : used) {
    Buffer& buffer = program.buffers[id];
    if (buffer.scope == Scope::kBlock) {
      buffer.offset = ir::RoundUp(grid.shared_bytes, buffer.panels ? 8 * kPanelBytes : 1);
      grid.shared_bytes = buffer.offset + ir::RoundUp(buffer.bytes(), target::kWidestAccess);
    } else if (buffer.is_private()) {
      private_bytes += std::min(buffer.bytes(), kMaxPrivateBytes) * grid.threads;
    } else if (buffer.scope != Scope::kTable) {
      ++addresses;
    }
    const auto refuse = [&](int64_t amount, const char* what, int64_t most) {
      return Refusal("with `", buffer.name, "`, a block would have ", amount, what, ", and ",
                     target.name, " allows ", most);
    };
    if (grid.shared_bytes > target.gpu.shared_bytes)
      return refuse(grid.shared_bytes, " bytes of shared memory", target.gpu.shared_bytes);
    if (private_bytes > kMaxPrivateBytes)
      return refuse(private_bytes, " bytes of its threads' own", kMaxPrivateBytes);
    if (addresses > most_addresses) return refuse(addresses, " tensors", most_addresses);
  }
  return absl::OkStatus();
}

}  // namespace hone::lower
