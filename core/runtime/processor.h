// Which vector instructions this processor, and its system, can run. Freestanding.
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace hone::runtime {

// The values of HoneProgram::isa, which are those of target::Isa.
enum : int { kIsaAvx2, kIsaAvx512, kIsaNeon };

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

#else

// Linux's calling convention for aarch64 already needs Advanced SIMD.
inline bool Supports(int isa) { return isa == kIsaNeon; }

#endif

}  // namespace hone::runtime
