#include "core/target/target.h"

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace hone::target {
namespace {

struct Instructions {
  std::string_view triple;
  std::string_view cpu;
  int vector_registers;
};

// Indexed by Isa. Code uses these instructions and no others, whatever it is tuned for, so that
// the Isa and the features say where a library runs.
constexpr Instructions kInstructions[] = {
    {"x86_64-unknown-linux-gnu", "x86-64-v3", 16},
    {"x86_64-unknown-linux-gnu", "x86-64-v4", 32},
    {"aarch64-unknown-linux-gnu", "generic", 32},
};

// Caches and cores are those of a typical, modest machine of the kind.
struct Kind {
  std::string_view name;
  Isa isa;
  std::string_view tune;
  int64_t l1_kib;
  int64_t l2_kib;
  int64_t l3_mib;
  int cores;
  uint32_t features = 0;
};

constexpr Kind kKinds[] = {
    {"x86-64-v3", Isa::kAvx2, "x86-64-v3", 32, 256, 8, 4},
    {"x86-64-v4", Isa::kAvx512, "x86-64-v4", 32, 1024, 16, 4},
    {"haswell", Isa::kAvx2, "haswell", 32, 256, 8, 4},
    {"broadwell", Isa::kAvx2, "broadwell", 32, 256, 8, 4},
    {"skylake", Isa::kAvx2, "skylake", 32, 256, 8, 4},
    {"alderlake", Isa::kAvx2, "alderlake", 48, 1280, 18, 4, kVnni},
    {"skylake-avx512", Isa::kAvx512, "skylake-avx512", 32, 1024, 24, 4},
    {"cascadelake", Isa::kAvx512, "cascadelake", 32, 1024, 32, 4, kVnni},
    {"icelake-server", Isa::kAvx512, "icelake-server", 48, 1280, 48, 4, kVnni},
    {"sapphirerapids", Isa::kAvx512, "sapphirerapids", 48, 2048, 96, 4, kVnni},
    {"znver1", Isa::kAvx2, "znver1", 32, 512, 8, 4},
    {"znver2", Isa::kAvx2, "znver2", 32, 512, 16, 4},
    {"znver3", Isa::kAvx2, "znver3", 32, 512, 32, 4},
    {"znver4", Isa::kAvx512, "znver4", 32, 1024, 32, 4, kVnni},
    {"znver5", Isa::kAvx512, "znver4", 48, 1024, 32, 4, kVnni},
    {"armv8-a", Isa::kNeon, "generic", 32, 256, 0, 4},
    {"cortex-a53", Isa::kNeon, "cortex-a53", 32, 128, 0, 4},
    {"cortex-a72", Isa::kNeon, "cortex-a72", 32, 256, 0, 4},
    {"cortex-a76", Isa::kNeon, "cortex-a76", 64, 512, 2, 4, kDot},
    {"neoverse-n1", Isa::kNeon, "neoverse-n1", 64, 1024, 32, 4, kDot},
    {"neoverse-n2", Isa::kNeon, "neoverse-n2", 64, 1024, 32, 4, kDot | kMixedDot},
    {"neoverse-v1", Isa::kNeon, "neoverse-v1", 64, 1024, 32, 4, kDot | kMixedDot},
    {"neoverse-v2", Isa::kNeon, "neoverse-v2", 64, 2048, 32, 4, kDot | kMixedDot},
};

struct GpuKind {
  std::string_view name;
  int multiprocessors;
  int64_t cache_mib;
  Gpu gpu;
};

constexpr GpuKind kGpuKinds[] = {
    {"sm_75", 40, 4, {75, 1024, 64 << 10}},    {"sm_80", 108, 40, {80, 1024, 163 << 10}},
    {"sm_86", 72, 6, {86, 1024, 99 << 10}},    {"sm_89", 58, 48, {89, 1024, 99 << 10}},
    {"sm_90", 132, 50, {90, 1024, 227 << 10}}, {"opencl", 16, 2, {0, 256, 32 << 10}},
};

#ifdef __aarch64__
constexpr std::string_view kHostTriple = "aarch64-unknown-linux-gnu";
constexpr std::string_view kHostCpu = "generic";
#else
constexpr std::string_view kHostTriple = "x86_64-unknown-linux-gnu";
constexpr std::string_view kHostCpu = "x86-64";
#endif

}  // namespace

Target OfGpu(std::string name, const Gpu& gpu, int multiprocessors, int64_t cache_bytes) {
  return {.isa = gpu.capability > 0 ? Isa::kCuda : Isa::kOpenCl,
          .name = std::move(name),
          .triple = std::string(kHostTriple),
          .cpu = std::string(kHostCpu),
          .tune = "generic",
          .l3_bytes = cache_bytes,
          .cores = multiprocessors,
          .gpu = gpu};
}

absl::StatusOr<Target> Named(std::string_view name) {
  std::vector<std::string> names;
  for (const Kind& kind : kKinds) {
    names.emplace_back(kind.name);
    if (kind.name != name) continue;
    const Instructions& instructions = kInstructions[static_cast<int>(kind.isa)];
    return Target{.isa = kind.isa,
                  .name = std::string(kind.name),
                  .triple = std::string(instructions.triple),
                  .cpu = std::string(instructions.cpu),
                  .tune = std::string(kind.tune),
                  .vector_bytes = VectorBytes(kind.isa),
                  .vector_registers = instructions.vector_registers,
                  .l1_bytes = kind.l1_kib << 10,
                  .l2_bytes = kind.l2_kib << 10,
                  .l3_bytes = kind.l3_mib << 20,
                  .cores = kind.cores,
                  .features = kind.features};
  }
  for (const GpuKind& kind : kGpuKinds) {
    if (names.emplace_back(kind.name) == name)
      return OfGpu(names.back(), kind.gpu, kind.multiprocessors, kind.cache_mib << 20);
  }
  return absl::InvalidArgumentError(absl::StrCat("there is no target '", std::string(name),
                                                 "'; the targets are ",
                                                 absl::StrJoin(names, ", ")));
}

}  // namespace hone::target
