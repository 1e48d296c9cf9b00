#include "core/emit/gpu/dialect.h"

namespace hone::emit {
namespace {

constexpr Dialect kCuda = {
    .prelude = R"cuda(#define FUNCTION static __device__ __forceinline__
#define TABLE static __device__ const
#define GLOBAL
#define SHARED
#define THREAD ((int)threadIdx.x)
#define BLOCK ((int)blockIdx.x)
#define HAS_F64
typedef unsigned short w2;
typedef unsigned int w4;
typedef uint2 w8;
typedef uint4 w16;
extern __shared__ __align__(1024) unsigned char shared[];
FUNCTION void barrier_all() { __syncthreads(); }
FUNCTION void raise(int* flag, int value) { atomicMax(flag, value); }
FUNCTION float f32_of_bits(unsigned x) { return __uint_as_float(x); }
FUNCTION float f16_to_f32(w2 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION w2 f32_to_f16(float x) { w2 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
FUNCTION unsigned bits_of_f32(float x) { return __float_as_uint(x); }
FUNCTION unsigned and_or(unsigned x, unsigned mask, unsigned more) {
  unsigned y; asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(y) : "r"(x), "r"(mask), "r"(more)); return y;
}
template <typename T> FUNCTION T exchange(T x, int distance) {
  return (T)__shfl_xor_sync(0xffffffff, +x, distance);
}
#if __CUDA_ARCH__ >= 800
#define HAS_NAN_EXTREMES
FUNCTION float max_f32(float x, float y) {
  float z; asm("max.NaN.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y)); return z;
}
FUNCTION float min_f32(float x, float y) {
  float z; asm("min.NaN.f32 %0, %1, %2;" : "=f"(z) : "f"(x), "f"(y)); return z;
}
FUNCTION unsigned in_shared(const void* p) { return (unsigned)__cvta_generic_to_shared(p); }
FUNCTION unsigned long describe(const void* p, unsigned long panel_bytes) {
  return 1UL << 62 | 64UL << 32 | panel_bytes >> 4 << 16 | (in_shared(p) & 0x3ffff) >> 4;
}
#endif
)cuda",
    .kernel = "extern \"C\" __global__ void __launch_bounds__($1) $0($2)",
    .parameter = "$0* __restrict__ $1",
    .address = "",
    .shared = "  $0* const $1 = ($0*)(shared + $3);\n",
};

constexpr Dialect kOpenCl = {
    .prelude = R"opencl(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
#endif
#define FUNCTION static inline
#define TABLE __constant
#define GLOBAL __global
#define SHARED __local
#define THREAD ((int)get_local_id(0))
#define BLOCK ((int)get_group_id(0))
#define barrier_all() barrier(CLK_LOCAL_MEM_FENCE)
#if defined(__x86_64__) || defined(__aarch64__)
#define barrier_on_cpu() barrier_all()
#else
#define barrier_on_cpu()
#endif
#define raise atomic_max
#define f32_of_bits as_float
#define bits_of_f32 as_uint
#define and_or(x, mask, more) ((x) & (mask) | (more))
typedef ushort __attribute__((may_alias)) w2;
typedef uint __attribute__((may_alias)) w4;
typedef uint2 __attribute__((may_alias)) w8;
typedef uint4 __attribute__((may_alias)) w16;
FUNCTION float f16_to_f32(ushort x) { return vload_half(0, (const half*)&x); }
FUNCTION ushort f32_to_f16(float x) { ushort y; vstore_half_rte(x, 0, (half*)&y); return y; }
)opencl",
    .kernel = "__kernel __attribute__((reqd_work_group_size($1, 1, 1))) void $0($2)",
    .parameter = "__global uchar* $1_memory, ulong $1_offset",
    .address = "  __global $0* restrict const $1 = (__global $0*)($1_memory + $1_offset);\n",
    .shared = "  __local $0 $1[$2] __attribute__((aligned(16)));\n",
};

}  // namespace

const char* const kSharedPrelude = R"c(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef u16 f16;
typedef u16 bf16;
typedef float f32;
#define EXTREMES(T) \
  FUNCTION T max_##T(T x, T y) { return x != x || x > y || (x == y && signbit(y)) ? x : y; } \
  FUNCTION T min_##T(T x, T y) { return x != x || x < y || (x == y && signbit(x)) ? x : y; }
#ifndef HAS_NAN_EXTREMES
EXTREMES(f32)
#endif
#ifdef HAS_F64
typedef double f64;
EXTREMES(f64)
#endif
FUNCTION f32 bf16_to_f32(u16 x) { return f32_of_bits((u32)x << 16); }
FUNCTION u16 f32_to_bf16(f32 x) {
  const u32 bits = bits_of_f32(x);
  return x != x ? 0x7fc0 : (u16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
FUNCTION i64 div_i64(i64 x, i64 y) {
  return y == 0 || y == -1 ? (i64)((u64)x * (u64)y) : x / y - (x % y != 0 && (x < 0) != (y < 0));
}
FUNCTION u64 div_u64(u64 x, u64 y) { return y == 0 ? 0 : x / y; }
FUNCTION i64 mod_i64(i64 x, i64 y) { return y == 0 ? 0 : (i64)((u64)x - (u64)div_i64(x, y) * (u64)y); }
FUNCTION u64 mod_u64(u64 x, u64 y) { return y == 0 ? 0 : x % y; }
FUNCTION i64 checked(i64 index, i64 extent, bool applies, GLOBAL int* flag, int number) {
  if ((u64)index < (u64)extent) return index;
  if (applies) raise(flag, number);
  return 0;
}
)c";

const Dialect& DialectOf(target::Isa isa) { return isa == target::Isa::kCuda ? kCuda : kOpenCl; }

}  // namespace hone::emit
