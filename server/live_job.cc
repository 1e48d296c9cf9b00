#include "server/live_job.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::server {

absl::Status CancelledBy(int64_t job, const std::string& user) {
  return absl::AbortedError(absl::StrCat("job ", job, " was cancelled by ", user));
}

LiveJob::LiveJob(database::JobRow row, const Caller& caller)
    : row_(std::move(row)), caller_(caller) {
  progress_.set_job(std::to_string(row_.id));
  progress_.set_phase("preparing");
  progress_.set_trials(row_.state.trials);
}

absl::Status LiveJob::Standing() const {
  if (caller_.revoked) return CancelledBy(row_.id, "the revocation of its token");
  const absl::MutexLock lock(&mutex_);
  return cancellation_;
}

void LiveJob::Cancel(const std::string& user) {
  const absl::MutexLock lock(&mutex_);
  cancellation_.Update(CancelledBy(row_.id, user));
}

int LiveJob::Show(const v1::TuneProgress& progress) {
  const absl::MutexLock lock(&mutex_);
  const int before = std::exchange(progress_, progress).trials();
  ++version_;
  waiters_.Stir();
  return progress.trials() - before;
}

void LiveJob::End(database::JobState state) {
  const absl::MutexLock lock(&mutex_);
  end_ = std::move(state);
  waiters_.Stir();
}

v1::TuneProgress LiveJob::progress() const {
  const absl::MutexLock lock(&mutex_);
  return progress_;
}

std::optional<database::JobState> LiveJob::end() const {
  const absl::MutexLock lock(&mutex_);
  return end_;
}

bool LiveJob::ended() const {
  const absl::MutexLock lock(&mutex_);
  return end_.has_value();
}

absl::StatusOr<database::JobState> LiveJob::Follow(
    const Wanted& wanted, const std::function<void(const v1::TuneProgress&)>& show) {
  for (int64_t shown = 0;;) {
    HONE_RETURN_IF_ERROR(wanted());
    v1::TuneProgress progress;
    {
      const absl::MutexLock lock(&mutex_);
      HONE_RETURN_IF_ERROR(
          waiters_.Await(mutex_, wanted, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
            return version_ != shown || end_.has_value();
          }));
      if (version_ == shown) return *end_;
      shown = version_;
      progress = progress_;
    }
    show(progress);
  }
}

}  // namespace hone::server
