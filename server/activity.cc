#include "server/activity.h"

namespace hone::server {

bool Activity::BeginCall() {
  const absl::MutexLock lock(&mutex_);
  if (leaving_) return false;
  ++calls_;
  return true;
}

void Activity::EndCall() {
  const absl::MutexLock lock(&mutex_);
  --calls_;
  last_call_ = Now();
}

bool Activity::idle() const {
  const absl::MutexLock lock(&mutex_);
  return !farm_ && calls_ == 0;
}

absl::Status Activity::Standing() const {
  if (!leaving_) return absl::OkStatus();
  return {farm_ ? absl::StatusCode::kUnavailable : absl::StatusCode::kAborted,
          "the server was stopped"};
}

bool Activity::LeaveIfIdleFor(double seconds) {
  const absl::MutexLock lock(&mutex_);
  if (!farm_ && calls_ == 0 && Now() - last_call_ >= seconds) leaving_ = true;
  return leaving_;
}

}  // namespace hone::server
