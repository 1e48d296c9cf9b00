#include "server/lanes.h"

#include <list>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "core/status/macros.h"

namespace hone::server {
namespace {

constexpr absl::Duration kWidthPeriod = absl::Milliseconds(100);

class Lanes {
 public:
  using Step = absl::FunctionRef<absl::StatusOr<bool>(const Wanted&)>;

  Lanes(const Wanted& wanted, Step step) : wanted_(wanted), step_(step) {}

  absl::Status Run(absl::FunctionRef<int()> width) {
    std::list<Lane> lanes;
    while (true) {
      const int latest = width();
      const absl::MutexLock lock(&mutex_);
      lanes.remove_if([](const Lane& lane) { return lane.ended; });
      for (width_ = latest; !closed_ && running_ < width_; ++running_) {
        Lane& lane = lanes.emplace_back();
        lane.thread = std::jthread([this, &lane] { Repeat(lane); });
      }
      if (running_ == 0) return failure_;
      stepped_.WaitWithTimeout(&mutex_, kWidthPeriod);
    }
  }

 private:
  struct Lane {
    bool ended = false;  // Under the mutex.
    std::jthread thread;
  };

  void Repeat(Lane& lane) {
    const Wanted wanted = [this] {
      HONE_RETURN_IF_ERROR(wanted_());
      const absl::MutexLock lock(&mutex_);
      return failure_;
    };
    while (true) {
      const absl::StatusOr<bool> more = step_(wanted);
      const absl::MutexLock lock(&mutex_);
      failure_.Update(more.status());
      const bool goes_on = failure_.ok() && *more;
      closed_ |= !goes_on;
      stepped_.Signal();
      // Once it is closed, only this lane may know of candidates that it had no time for.
      if (goes_on && (closed_ || running_ <= width_)) continue;
      --running_;
      lane.ended = true;
      return;
    }
  }

  const Wanted& wanted_;
  const Step step_;
  absl::Mutex mutex_;
  absl::CondVar stepped_;
  int width_ ABSL_GUARDED_BY(mutex_) = 0;
  int running_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status RunLanes(const Wanted& wanted, absl::FunctionRef<int()> width,
                      absl::FunctionRef<absl::StatusOr<bool>(const Wanted&)> step) {
  return Lanes(wanted, step).Run(width);
}

}  // namespace hone::server
