// The part of glibc and Linux that the runtime uses, declared here so that it compiles for any
// processor with no sysroot. worker/builder/embed.cmake lists the same functions for the linker.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace hone::runtime {

struct TimeSpec {
  int64_t seconds;
  int64_t nanoseconds;
};

// A cpu_set_t or a sigset_t.
struct BitSet {
  uint64_t words[16];
};

struct ThreadAttributes {
  uint64_t opaque[8];
};

using Thread = unsigned long;

inline constexpr int kClockMonotonic = 1;
inline constexpr int kProtectNone = 0;
inline constexpr int kProtectReadWrite = 3;
inline constexpr int kMapPrivateAnonymous = 0x22;
inline constexpr int kAdviseDontNeed = 4;
inline constexpr int kAdviseHugePages = 14;
inline constexpr int kBindNow = 2;
inline constexpr int kSetSignalMask = 2;
inline constexpr int kFutexWaitPrivate = 128;
inline constexpr int kFutexWakePrivate = 129;
#if defined(__x86_64__)
inline constexpr long kFutexCall = 202;
#else
inline constexpr long kFutexCall = 98;
#endif

extern "C" {
void* aligned_alloc(size_t alignment, size_t size);
void free(void* memory);
void* memset(void* memory, int byte, size_t size);
void* mmap(void* address, size_t size, int protection, int flags, int file, int64_t offset);
int mprotect(void* address, size_t size, int protection);
int madvise(void* address, size_t size, int advice);
int munmap(void* address, size_t size);
void* dlopen(const char* file, int flags);
void* dlsym(void* library, const char* name);
char* dlerror();
int clock_gettime(int clock, TimeSpec* time);
int getpid();
int sched_getcpu();
long syscall(long number, ...);
int pthread_attr_init(ThreadAttributes* attributes);
int pthread_attr_setstacksize(ThreadAttributes* attributes, size_t size);
int pthread_attr_destroy(ThreadAttributes* attributes);
int pthread_create(Thread* thread, const ThreadAttributes* attributes, void* (*start)(void*),
                   void* argument);
int pthread_join(Thread thread, void** result);
Thread pthread_self();
int pthread_sigmask(int how, const BitSet* mask, BitSet* old_mask);
int pthread_getaffinity_np(Thread thread, size_t size, BitSet* cores);
int pthread_setaffinity_np(Thread thread, size_t size, const BitSet* cores);
}

}  // namespace hone::runtime
