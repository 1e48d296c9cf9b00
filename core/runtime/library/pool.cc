// Each thread has a contiguous share of a call's indices, so that it meets the same data on every
// call. It takes from the front of its own share, then from the back of the others'. A call ends
// when its indices are done, whoever did them, so a thread that is late holds nothing up.
#include "core/runtime/library/pool.h"

#include "core/runtime/library/libc.h"
#include "core/runtime/library/memory.h"

namespace hone::runtime {
namespace {

using Task = void (*)(void* closure, int64_t index, int64_t thread);

constexpr int64_t kSpinNanoseconds = 800'000;
constexpr size_t kStackBytes = 2 << 20;
constexpr int64_t kLargestRound = 1 << 30;  // So that two indices fit in a word.
constexpr size_t kApart = 2 * kCacheLine;   // Processors fetch lines in pairs.

// One thread waits on a bell; any may ring it.
enum Bell : uint32_t { kQuiet, kRung, kAsleep };

// All that a thread needs to start is on one cache line.
struct alignas(kApart) Member {
  uint64_t range;  // The indices that nobody has claimed: end << 32 | begin.
  uint32_t bell;
  int32_t caller_core;
  // Read only after a claim, which keeps the call from ending.
  Task task;
  void* closure;
  int64_t first_index;

  bool stop;
  bool steered;  // Whether its affinity is narrower than `cores`.
  HonePool* pool;
  Thread thread;
  BitSet cores;
};

}  // namespace
}  // namespace hone::runtime

struct HonePool {
  hone::runtime::Member* members;  // The first is the caller.
  int32_t size;
  int32_t process;  // A forked child has the pool but not its threads.

  alignas(hone::runtime::kApart) int64_t unfinished;
  uint32_t finished_bell;
};

namespace hone::runtime {
namespace {

template <typename T>
T Load(const T& value) {
  return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

template <typename T>
void Store(T& value, T next) {
  __atomic_store_n(&value, next, __ATOMIC_RELEASE);
}

// Otherwise `expected` becomes what was there.
template <typename T>
bool Replace(T& value, T& expected, T next) {
  return __atomic_compare_exchange_n(&value, &expected, next, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE);
}

int64_t Nanoseconds() {
  TimeSpec now;
  clock_gettime(kClockMonotonic, &now);
  return now.seconds * 1'000'000'000 + now.nanoseconds;
}

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

// Whether the waiter is asleep, and needs Wake.
bool Ring(uint32_t& bell) { return __atomic_exchange_n(&bell, kRung, __ATOMIC_ACQ_REL) == kAsleep; }

void Wake(uint32_t& bell) { syscall(kFutexCall, &bell, kFutexWakePrivate, 1); }

// Spins, then sleeps, until `bell` has rung. Spinning on `busy_core` would only keep out the thread
// that is to ring.
void Await(uint32_t& bell, int busy_core) {
  int64_t deadline = 0;
  for (int spins = 1; Load(bell) != kRung; ++spins) {
    Pause();
    if (spins % 64 != 0) continue;
    const int64_t now = Nanoseconds();
    if (deadline == 0) deadline = now + kSpinNanoseconds;
    if (now < deadline && sched_getcpu() != busy_core) continue;
    uint32_t quiet = kQuiet;
    Replace<uint32_t>(bell, quiet, kAsleep);
    while (Load(bell) == kAsleep) syscall(kFutexCall, &bell, kFutexWaitPrivate, kAsleep, nullptr);
  }
  __atomic_exchange_n(&bell, kQuiet, __ATOMIC_ACQ_REL);
}

// Keeps a thread that is about to wake off the caller's core. In a virtual machine Linux often
// puts it there although another core is idle, and takes milliseconds to move it.
void Steer(Member& member, int core) {
  if (Load(member.steered) || core < 0 || core >= static_cast<int>(8 * sizeof(BitSet))) return;
  if (pthread_getaffinity_np(member.thread, sizeof(BitSet), &member.cores) != 0) return;
  BitSet others = member.cores;
  others.words[core / 64] &= ~(uint64_t{1} << (core % 64));
  Store(member.steered, pthread_setaffinity_np(member.thread, sizeof(BitSet), &others) == 0);
}

void EndSteering(Member& self) {
  if (!Load(self.steered)) return;
  pthread_setaffinity_np(pthread_self(), sizeof(BitSet), &self.cores);
  Store(self.steered, false);
}

// Runs what it can claim of one share, and returns how many that was.
int64_t Drain(Member& share, bool own, int64_t thread) {
  int64_t done = 0;
  for (uint64_t range = Load(share.range);;) {
    const uint64_t begin = range & 0xffffffff;
    const uint64_t end = range >> 32;
    if (begin == end) return done;
    // Large claims make tiny tasks cheap; small ones at the end keep the threads level.
    const uint64_t count = (end - begin + 7) / 8;
    if (!Replace(share.range, range, own ? range + count : range - (count << 32))) continue;
    const Task task = share.task;
    void* const closure = share.closure;
    const int64_t first = share.first_index + static_cast<int64_t>(own ? begin : end - count);
    for (uint64_t i = 0; i < count; ++i) task(closure, first + static_cast<int64_t>(i), thread);
    done += static_cast<int64_t>(count);
    range = Load(share.range);
  }
}

// Whether this thread was the one to finish the call.
bool TakePart(HonePool& pool, int thread) {
  const int size = Load(pool.size);
  int64_t done = Drain(pool.members[thread], true, thread);
  for (int step = 1; step < size; ++step) {
    done += Drain(pool.members[(thread + step) % size], false, thread);
  }
  return done > 0 && __atomic_sub_fetch(&pool.unfinished, done, __ATOMIC_ACQ_REL) == 0;
}

void* Serve(void* argument) {
  Member& self = *static_cast<Member*>(argument);
  HonePool& pool = *self.pool;
  while (true) {
    Await(self.bell, Load(self.caller_core));
    if (Load(self.stop)) return nullptr;
    EndSteering(self);
    if (TakePart(pool, static_cast<int>(&self - pool.members)) && Ring(pool.finished_bell)) {
      Wake(pool.finished_bell);
    }
  }
}

void RunRound(HonePool& pool, Task task, void* closure, int64_t first_index, int64_t count) {
  const int shares = count < pool.size ? static_cast<int>(count) : pool.size;
  const int core = sched_getcpu();
  Store(pool.unfinished, count);
  for (int thread = 0; thread < shares; ++thread) {
    Member& member = pool.members[thread];
    member.task = task;
    member.closure = closure;
    member.first_index = first_index;
    Store(member.caller_core, core);
    const uint64_t begin = (count * thread + shares - 1) / shares;
    const uint64_t end = (count * (thread + 1) + shares - 1) / shares;
    Store(member.range, end << 32 | begin);
  }
  for (int thread = 1; thread < shares; ++thread) {
    Member& member = pool.members[thread];
    if (!Ring(member.bell) || getpid() != pool.process) continue;
    Steer(member, core);
    Wake(member.bell);
  }
  if (!TakePart(pool, 0)) Await(pool.finished_bell, /*busy_core=*/-2);
}

}  // namespace

HonePool* StartPool(int threads) {
  auto* pool = Allocate<HonePool>();
  auto* members = Allocate<Member>(threads);
  if (pool == nullptr || members == nullptr) {
    free(pool);
    free(members);
    return nullptr;
  }
  pool->members = members;
  pool->size = 1;
  pool->process = getpid();

  // The host's signals are not for these threads, but for those that a fault raises: SIGILL,
  // SIGTRAP, SIGBUS, SIGFPE, SIGSEGV and SIGSYS.
  constexpr uint64_t kFaults = (1U << 4 | 1U << 5 | 1U << 7 | 1U << 8 | 1U << 11 | 1U << 31) >> 1;
  const BitSet blocked = {{~kFaults}};
  BitSet original;
  pthread_sigmask(kSetSignalMask, &blocked, &original);
  ThreadAttributes attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  while (pool->size < threads) {
    Member& member = members[pool->size];
    member.pool = pool;
    member.caller_core = sched_getcpu();
    if (pthread_create(&member.thread, &attributes, Serve, &member) != 0) break;
    Steer(member, member.caller_core);
    Store(pool->size, pool->size + 1);
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(kSetSignalMask, &original, nullptr);
  return pool;
}

void StopPool(HonePool* pool) {
  if (pool == nullptr) return;
  const int threads = getpid() == pool->process ? pool->size : 1;
  for (int thread = 1; thread < threads; ++thread) {
    Member& member = pool->members[thread];
    Store(member.stop, true);
    if (Ring(member.bell)) Wake(member.bell);
  }
  for (int thread = 1; thread < threads; ++thread) {
    pthread_join(pool->members[thread].thread, nullptr);
  }
  free(pool->members);
  free(pool);
}

}  // namespace hone::runtime

void hone_parallel_for(HonePool* pool, hone::runtime::Task task, void* closure, int64_t count) {
  using hone::runtime::kLargestRound;
  if (pool->size == 1 || count == 1) {
    for (int64_t index = 0; index < count; ++index) task(closure, index, 0);
    return;
  }
  for (int64_t first = 0; first < count; first += kLargestRound) {
    const int64_t left = count - first;
    hone::runtime::RunRound(*pool, task, closure, first,
                            left < kLargestRound ? left : kLargestRound);
  }
}
