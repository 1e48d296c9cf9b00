#include "server/reputation.h"

#include <algorithm>
#include <utility>

namespace hone::server {

bool Reputation::Blame(const std::string& key, const std::string& cause, std::string reason,
                       double now) {
  File& file = files_[key];
  if (file.resting) return false;
  if (file.causes.size() < kMostFaults) file.causes.insert(cause);
  file.reason = std::move(reason);
  file.blamed = now;
  file.resting = file.causes.size() == kMostFaults;
  if (file.resting) {
    file.rest_seconds = std::clamp(2 * file.rest_seconds, kFirstRestSeconds, kLongestRestSeconds);
  }
  return file.resting;
}

void Reputation::Expire(double now) {
  for (auto& [key, file] : files_) file.resting &= now < file.blamed + file.rest_seconds;
  std::erase_if(files_, [&](const auto& item) {
    return now > item.second.blamed + item.second.rest_seconds + kLongestRestSeconds;
  });
}

const std::string* Reputation::WhySetAside(const std::string& key) const {
  const auto file = files_.find(key);
  return file != files_.end() && file->second.resting ? &file->second.reason : nullptr;
}

}  // namespace hone::server
