// Which vector instructions this processor, and its system, can run. Freestanding.
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#else
extern "C" unsigned long getauxval(unsigned long type) noexcept;
#endif

namespace hone::runtime {

// The values of HoneProgram::isa, which are those of target::Isa.
enum : int { kIsaAvx2, kIsaAvx512, kIsaNeon };

// The bits of HoneProgram::features, which are those of target::Target.
inline constexpr unsigned kVnni = 1;
inline constexpr unsigned kDot = 2;
inline constexpr unsigned kMixedDot = 4;

#if defined(__x86_64__)

// AVX2 stands for all of x86-64-v3, and AVX-512 for all of x86-64-v4.
inline bool Supports(int isa) {
  const auto all = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __cpuid(1, eax, ebx, ecx, edx);
  if (!all(ecx, bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE)) return false;
  unsigned saved_registers = 0;  // Those that the system keeps across a switch of threads.
  __asm__ volatile("xgetbv" : "=a"(saved_registers), "=d"(edx) : "c"(0));
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  if (!all(ebx, bit_AVX2 | bit_BMI | bit_BMI2) || !all(saved_registers, 0x06)) return false;
  if (isa != kIsaAvx512) return isa == kIsaAvx2;
  return all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) &&
         all(saved_registers, 0xe6);
}

// What a processor that supports `isa` has beyond it.
inline unsigned Features(int isa) {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __cpuid_count(7, isa == kIsaAvx512 ? 0 : 1, eax, ebx, ecx, edx);
  return (isa == kIsaAvx512 ? ecx & bit_AVX512VNNI : eax & bit_AVXVNNI) != 0 ? kVnni : 0;
}

#else

// Linux's calling convention for aarch64 already needs Advanced SIMD.
inline bool Supports(int isa) { return isa == kIsaNeon; }

inline unsigned Features(int /*isa*/) {
  constexpr unsigned long kHwcap = 16;
  constexpr unsigned long kHwcap2 = 26;
  constexpr unsigned long kHwcapAsimddp = 1 << 20;
  constexpr unsigned long kHwcap2I8mm = 1 << 13;
  return ((getauxval(kHwcap) & kHwcapAsimddp) != 0 ? kDot : 0) |
         ((getauxval(kHwcap2) & kHwcap2I8mm) != 0 ? kMixedDot : 0);
}

#endif

}  // namespace hone::runtime
