// Runs code that may crash or hang in a forked child, so that nothing it does outlasts it but what
// it writes to shared buffers.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "worker/process/channel.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// What the child and the runner both see.
struct Report {
  // The child has `seconds` from now to finish, or to call this again.
  void Allow(double seconds);

  Timing timing;
  uintptr_t fault_address = 0;  // Of the access that killed the child, if one did.

  // For Isolate's own use.
  std::atomic<double> limit_seconds;
  std::atomic<double> deadline;
  absl::StatusCode code = absl::StatusCode::kAborted;
  char message[2048] = {};
};

// Returns what `body` does, or why it did not return, in the codes of process/child.h. `body` first
// has `seconds`. `report` must be in a shared buffer.
absl::Status Isolate(Report& report, double seconds, absl::FunctionRef<absl::Status()> body);

// A forked child that answers requests until one fails.
class LastingChild {
 public:
  LastingChild() = default;
  LastingChild(const LastingChild&) = delete;
  LastingChild& operator=(const LastingChild&) = delete;
  ~LastingChild() { Stop(); }

  // Replaces the one that is running.
  absl::Status Start(absl::FunctionRef<absl::StatusOr<Message>(Message&)> answer);
  void Stop();
  bool IsRunning() const;

  // As Isolate, for `answer`. The child must be running, and is stopped by any failure.
  absl::StatusOr<Message> Ask(Message request, Report& report, double seconds);

 private:
  pid_t process_ = 0;
  File socket_;
  int wait_status_ = 0;
};

}  // namespace hone::worker
