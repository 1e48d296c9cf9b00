#include "server/activity.h"

namespace hone::server {

bool Activity::BeginCall() {
  const std::lock_guard lock(mutex_);
  if (leaving_) return false;
  ++calls_;
  return true;
}

void Activity::EndCall() {
  const std::lock_guard lock(mutex_);
  --calls_;
  last_call_ = std::chrono::steady_clock::now();
}

bool Activity::idle() const {
  const std::lock_guard lock(mutex_);
  return calls_ == 0;
}

bool Activity::LeaveIfIdleFor(std::chrono::steady_clock::duration time) {
  const std::lock_guard lock(mutex_);
  if (calls_ == 0 && std::chrono::steady_clock::now() - last_call_ >= time) leaving_ = true;
  return leaving_;
}

}  // namespace hone::server
