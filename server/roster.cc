#include "server/roster.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

namespace hone::server {

bool Place::Admits(const Place& worker) const {
  return (device.empty() || device == worker.device) &&
         (local_name.empty() || local_name == worker.local_name) &&
         (kind.empty() || kind == worker.kind) && (!builds || worker.builds);
}

void Roster::Hear(const std::string& id, Worker worker, double now) {
  Member& member = members_[id];
  // Its calls may overtake each other.
  worker.leaving |= member.leaving;
  std::string key = absl::StrCat(worker.name, " ", worker.place.local_name, " #", worker.token);
  member = {std::move(worker), id, std::move(key), now};
}

void Roster::Drop(absl::FunctionRef<bool(const Member&)> leaves) {
  std::erase_if(members_, [&](const auto& item) {
    if (!leaves(item.second)) return false;
    last_[item.second.place.device] = item.second.name;
    return true;
  });
}

const Member* Roster::Find(const std::string& id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

bool Roster::TakesWork(const Member& member) const {
  if (member.leaving || reputation.WhySetAside(member.key) != nullptr) return false;
  return member.place.builds ||
         std::ranges::any_of(members_ | std::views::values, [&](const Member& other) {
           return other.place.builds && TakesWork(other);
         });
}

int Roster::CountTakers(const Place& place) const {
  return std::ranges::count_if(members_ | std::views::values, [&](const Member& member) {
    return place.Admits(member.place) && TakesWork(member);
  });
}

std::string Roster::LastOf(const std::string& device) const {
  const auto found = last_.find(device);
  return found == last_.end() ? "" : found->second;
}

}  // namespace hone::server
