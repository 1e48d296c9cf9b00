#include "worker/runner/cold.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <ctime>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace hone::worker {
namespace {

std::atomic<bool> clock_stopped = false;
thread_local bool keeps_its_clock = false;

template <typename Flush>
void ForEachLine(std::span<const std::byte> bytes, uintptr_t line_bytes, Flush flush) {
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  for (uintptr_t line = start & -line_bytes; line < start + bytes.size(); line += line_bytes) {
    flush(line);
  }
}

}  // namespace

#if defined(__x86_64__)

void Evict(std::span<const std::byte> bytes) {
  // Intel's `clflush` waits for the one before it, but is all that the first with AVX2 have.
  static const bool unordered = [] {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    __cpuid_count(7, 0, eax, ebx, ecx, edx);
    return (ebx & bit_CLFLUSHOPT) != 0;
  }();
  ForEachLine(bytes, 64, [](uintptr_t line) {
    if (unordered) {  // NOLINT(bugprone-branch-clone): it does not compare assembly.
      __asm__ volatile("clflushopt (%0)" : : "r"(line) : "memory");
    } else {
      __asm__ volatile("clflush (%0)" : : "r"(line) : "memory");
    }
  });
  __asm__ volatile("mfence" : : : "memory");
}

#else

void Evict(std::span<const std::byte> bytes) {
  uint64_t cache_type = 0;  // Bits 16 to 19 are the logarithm of the words in the shortest line.
  __asm__("mrs %0, ctr_el0" : "=r"(cache_type));
  ForEachLine(bytes, uintptr_t{4} << (cache_type >> 16 & 15), [](uintptr_t line) {
    __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
  });
  __asm__ volatile("dsb sy" : : : "memory");
}

#endif

void KeepOtherThreadsAwake() {
  keeps_its_clock = true;
  clock_stopped = true;
}

}  // namespace hone::worker

// Stands in for the C library's function, with which the runtime's threads time their spinning.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real =
      reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  if (!hone::worker::clock_stopped || hone::worker::keeps_its_clock) return real(clock, time);
  *time = {};
  return 0;
}
