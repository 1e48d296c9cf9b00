// A device's limits, as data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace hone::target {

enum class Isa : uint8_t { kAvx2, kAvx512, kNeon, kCuda, kOpenCl };

// Instructions beyond an Isa's own, as bits. A library needs only those that its code uses.
inline constexpr uint32_t kVnni = 1;      // AVX-VNNI with AVX2, and AVX-512 VNNI with AVX-512.
inline constexpr uint32_t kDot = 2;       // Arm's sdot and udot.
inline constexpr uint32_t kMixedDot = 4;  // Arm's usdot.

inline constexpr int kCacheLine = 64;
// Up to this stride, loading whole vectors and shuffling beats loading each lane.
inline constexpr int64_t kMaxShuffledStride = 4;

constexpr int VectorBytes(Isa isa) {
  return isa == Isa::kAvx512 ? 64 : isa == Isa::kAvx2 ? 32 : 16;
}

// Whether one instruction loads some lanes of a vector of such elements, and leaves the rest alone.
constexpr bool HasMaskedLoads(Isa isa, int element_bytes) {
  return isa == Isa::kAvx512 || (isa == Isa::kAvx2 && element_bytes >= 4);
}

// Neighbouring threads of a GPU that exchange registers and share a matrix instruction.
inline constexpr int kWarp = 32;
// Neighbouring threads that share a group's matrix instruction.
inline constexpr int kGroup = 4 * kWarp;
// The rows of that instruction's operands are multiples of this.
inline constexpr int kPanelBytes = 128;
// The most that one thread of a GPU loads or stores at once.
inline constexpr int kWidestAccess = 16;
// The least that it copies asynchronously.
inline constexpr int kNarrowestAsyncCopy = 4;

struct Gpu {
  int capability = 0;        // CUDA's, as 80 for 8.0; 0 for OpenCL.
  int block_threads = 0;     // The most in one block.
  int64_t shared_bytes = 0;  // The most for one block.
  bool doubles = true;       // Whether it has f64.

  // Without them, matrix instructions and asynchronous copies run as their plain definitions.
  bool has_matrix_instructions() const { return capability >= 80; }
  // wgmma, which no later generation has.
  bool has_group_instructions() const { return capability == 90; }
};

// Of a GPU, `triple`, `cpu` and `tune` describe its host, `cores` counts its multiprocessors, and
// `l3_bytes` is its last cache. It has no vectors and no other caches.
struct Target {
  Isa isa = Isa::kAvx2;
  std::string name;    // For people: "x86-64-v3", "znver3".
  std::string triple;  // LLVM's.
  std::string cpu;     // LLVM's name for the instructions that code may use, such as "x86-64-v3".
  std::string tune;    // LLVM's name for the scheduling model.
  int vector_bytes = 0;
  int vector_registers = 0;
  int64_t l1_bytes = 0;  // Data cache, for each core.
  int64_t l2_bytes = 0;  // For each core.
  int64_t l3_bytes = 0;  // Shared; 0 if there is none.
  int cores = 1;
  uint32_t features = 0;
  Gpu gpu;

  bool is_gpu() const { return isa >= Isa::kCuda; }
};

// A GPU whose host has this program's architecture.
Target OfGpu(std::string name, const Gpu& gpu, int multiprocessors, int64_t cache_bytes);

// The kind of hardware that `--target NAME` names. The error lists the names that there are.
absl::StatusOr<Target> Named(std::string_view name);

}  // namespace hone::target
