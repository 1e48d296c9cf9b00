// Threads that wait for state under one mutex to change. Hundreds may, so only those whose
// condition has come true are woken.
#pragma once

#include <functional>
#include <list>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace hone::server {

// OK while someone still wants the answer. Every wait asks it often, and ends with its error.
using Wanted = std::function<absl::Status()>;

// Guard it with that mutex.
class Waiters {
 public:
  // `done` is called with the mutex held, by any thread, and never again once it is true; so it may
  // take what it waited for. `wanted` is called without the mutex.
  absl::Status Await(absl::Mutex& mutex, const Wanted& wanted, absl::FunctionRef<bool()> done)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  // Call after a change. Those that have waited longest are asked first.
  void Stir();

 private:
  struct Waiter {
    absl::FunctionRef<bool()> done;
    bool finished = false;
    absl::CondVar wake;
  };

  std::list<Waiter*> waiters_;
};

// Lets a few threads at a time go on, in the order that they came. Thread-safe.
class Turns {
 public:
  explicit Turns(int at_once) : free_(at_once) {}

  absl::Status Take(const Wanted& wanted, absl::FunctionRef<absl::Status()> body);

 private:
  absl::Mutex mutex_;
  int free_ ABSL_GUARDED_BY(mutex_);
  Waiters waiters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hone::server
