#include "server/waiters.h"

#include "core/status/macros.h"

namespace hone::server {
namespace {

constexpr absl::Duration kWantedPeriod = absl::Milliseconds(100);

}  // namespace

absl::Status Waiters::Await(absl::Mutex& mutex, const Wanted& wanted,
                            absl::FunctionRef<bool()> done) {
  if (done()) return absl::OkStatus();
  Waiter waiter{done};
  const auto place = waiters_.insert(waiters_.end(), &waiter);
  absl::Status status;
  while (status.ok() && !waiter.finished) {
    waiter.wake.WaitWithTimeout(&mutex, kWantedPeriod);
    if (waiter.finished) break;
    mutex.Unlock();
    status = wanted();
    mutex.Lock();
    if (status.ok() && !waiter.finished) waiter.finished = done();
  }
  waiters_.erase(place);
  return waiter.finished ? absl::OkStatus() : status;
}

void Waiters::Stir() {
  for (Waiter* waiter : waiters_) {
    if (waiter->finished || !waiter->done()) continue;
    waiter->finished = true;
    waiter->wake.Signal();
  }
}

absl::Status Turns::Take(const Wanted& wanted, absl::FunctionRef<absl::Status()> body) {
  {
    const absl::MutexLock lock(&mutex_);
    HONE_RETURN_IF_ERROR(
        waiters_.Await(mutex_, wanted, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          if (free_ == 0) return false;
          --free_;
          return true;
        }));
  }
  absl::Status status = body();
  const absl::MutexLock lock(&mutex_);
  ++free_;
  waiters_.Stir();
  return status;
}

}  // namespace hone::server
