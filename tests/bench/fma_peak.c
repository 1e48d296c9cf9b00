// Independent fused multiply-adds, as many as fit in the widest registers.

#if defined(__AVX512F__)
enum { kLanes = 16, kChains = 24 };
#elif defined(__aarch64__)
enum { kLanes = 4, kChains = 24 };
#else
enum { kLanes = 8, kChains = 12 };
#endif

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

// Returns the number of operations done.
double multiply_add(long steps) {
  volatile float unknown = 0.5f;
  const Vector factor = (Vector){0} + unknown;
  Vector chains[kChains];
  for (int chain = 0; chain < kChains; ++chain) chains[chain] = factor + (float)chain;
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll kChains
    for (int chain = 0; chain < kChains; ++chain) chains[chain] = chains[chain] * factor + factor;
  }
  for (int chain = 1; chain < kChains; ++chain) chains[0] += chains[chain];
  for (int lane = 0; lane < kLanes; ++lane) unknown += chains[0][lane];
  return 2.0 * kLanes * kChains * (double)steps;
}
