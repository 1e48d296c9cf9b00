// Whether clients are using the server, and whether it is leaving.
#pragma once

#include <atomic>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "clock/clock.h"

namespace hone::server {

// Thread-safe.
class Activity {
 public:
  explicit Activity(bool farm) : farm_(farm) {}

  // False if the server is leaving. Otherwise the call counts until EndCall.
  bool BeginCall();
  void EndCall();

  // A farm never is.
  bool idle() const;

  // Once it is leaving: Aborted, or for a farm, which is expected back, Unavailable.
  absl::Status Standing() const;

  void Leave() { leaving_ = true; }

  // Leaves if it has been idle for that long. Returns whether it is leaving.
  bool LeaveIfIdleFor(double seconds);

 private:
  const bool farm_;
  mutable absl::Mutex mutex_;
  int calls_ ABSL_GUARDED_BY(mutex_) = 0;
  double last_call_ ABSL_GUARDED_BY(mutex_) = Now();
  std::atomic<bool> leaving_ = false;
};

}  // namespace hone::server
