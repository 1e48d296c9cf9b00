// A job that this server is running or has just ended: what its thread and its watchers share.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "database/database.h"
#include "hone/v1/hone.pb.h"
#include "server/tokens.h"
#include "server/waiters.h"

namespace hone::server {

// What a cancelled job ends with.
absl::Status CancelledBy(int64_t job, const std::string& user);

// Thread-safe.
class LiveJob {
 public:
  LiveJob(database::JobRow row, const Caller& caller);

  const database::JobRow& row() const { return row_; }  // As it began.
  const Caller& caller() const { return caller_; }

  // Aborted, with the reason, once it is cancelled or its token is revoked.
  absl::Status Standing() const;
  void Cancel(const std::string& user);

  // Returns how many trials are new.
  int Show(const v1::TuneProgress& progress);
  void End(database::JobState state);

  v1::TuneProgress progress() const;
  std::optional<database::JobState> end() const;
  bool ended() const;

  // Shows the latest progress, and each later one that it keeps up with, until the job ends.
  absl::StatusOr<database::JobState> Follow(
      const Wanted& wanted, const std::function<void(const v1::TuneProgress&)>& show);

  std::atomic<bool> stored = false;  // Whether the database has its end.

 private:
  const database::JobRow row_;
  const Caller& caller_;

  mutable absl::Mutex mutex_;
  Waiters waiters_ ABSL_GUARDED_BY(mutex_);
  absl::Status cancellation_ ABSL_GUARDED_BY(mutex_);
  v1::TuneProgress progress_ ABSL_GUARDED_BY(mutex_);
  int64_t version_ ABSL_GUARDED_BY(mutex_) = 1;
  std::optional<database::JobState> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hone::server
