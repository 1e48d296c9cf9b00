// Whether clients are using the server, and whether it is leaving.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

namespace hone::server {

// Thread-safe.
class Activity {
 public:
  // False if the server is leaving. Otherwise the call counts until EndCall.
  bool BeginCall();
  void EndCall();

  bool idle() const;
  bool leaving() const { return leaving_; }

  void Leave() { leaving_ = true; }

  // Leaves if no call has been in progress for `time`. Returns leaving().
  bool LeaveIfIdleFor(std::chrono::steady_clock::duration time);

 private:
  mutable std::mutex mutex_;
  int calls_ = 0;  // Guarded by mutex_, as is the next.
  std::chrono::steady_clock::time_point last_call_ = std::chrono::steady_clock::now();
  std::atomic<bool> leaving_ = false;
};

}  // namespace hone::server
