// The memory of an instance.
#pragma once

#include "core/runtime/library/libc.h"

namespace hone::runtime {

inline constexpr size_t kCacheLine = 64;
inline constexpr size_t kLargestPage = 64 << 10;

constexpr size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// Zeroed room for `count` objects, on cache lines of its own, or null. Release it with free.
template <typename T>
T* Allocate(size_t count = 1) {
  const size_t alignment = alignof(T) > kCacheLine ? alignof(T) : kCacheLine;
  const size_t size = RoundUp(count * sizeof(T) + 1, alignment);
  void* memory = aligned_alloc(alignment, size);
  return static_cast<T*>(memory == nullptr ? nullptr : memset(memory, 0, size));
}

// A block for generated code, between pages that fault. All zeros is an empty one.
struct Arena {
  char* data;
  void* mapping;
  size_t mapping_size;
};

// The runner poisons what this passes to mprotect.
inline bool Map(Arena& arena, size_t size) {
  if (size == 0) return true;
  constexpr size_t kHugePage = 2 << 20;
  // Huge pages spare packed operands most misses of the TLB, and spread them evenly over a cache.
  const bool huge = size >= kHugePage / 8;
  const size_t alignment = huge ? kHugePage : kLargestPage;
  if (huge) size = RoundUp(size, kHugePage);
  const size_t mapping_size = alignment + RoundUp(size, kLargestPage) + kLargestPage;
  void* mapping = mmap(nullptr, mapping_size, kProtectNone, kMapPrivateAnonymous, -1, 0);
  if (reinterpret_cast<intptr_t>(mapping) == -1) return false;
  const uintptr_t start = RoundUp(reinterpret_cast<uintptr_t>(mapping) + 1, alignment);
  arena = {reinterpret_cast<char*>(start), mapping, mapping_size};
  if (huge) madvise(arena.data, size, kAdviseHugePages);
  return mprotect(arena.data, size, kProtectReadWrite) == 0;
}

inline void Unmap(const Arena& arena) {
  if (arena.mapping != nullptr) munmap(arena.mapping, arena.mapping_size);
}

}  // namespace hone::runtime
