#include "server/queue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace hone::server {
namespace {

std::vector<v1::Blob*> BlobsOf(v1::Result& result) {
  std::vector<v1::Blob*> blobs;
  if (result.has_build()) blobs.push_back(result.mutable_build()->mutable_artifact());
  if (result.has_run()) {
    for (auto& [name, blob] : *result.mutable_run()->mutable_outputs()) blobs.push_back(&blob);
  }
  return blobs;
}

bool Suits(const Place& wanted, const Place& place) {
  return (wanted.device.empty() || wanted.device == place.device) &&
         (wanted.local_name.empty() || wanted.local_name == place.local_name);
}

}  // namespace

void Queue::Entry::Release() {
  work.clear_lease();
  holder.clear();
  stored.clear();
}

void Queue::Entry::End(absl::StatusOr<v1::Result> outcome) {
  Release();
  ended = true;
  result = std::move(outcome);
}

Queue::Ticket Queue::Submit(Place place, v1::Work work, Time now) {
  entries_[++serial_] = {.place = std::move(place), .work = std::move(work), .last_hope = now};
  return serial_;
}

std::optional<absl::StatusOr<v1::Result>> Queue::Collect(Ticket ticket) {
  return std::exchange(entries_.at(ticket).result, std::nullopt);
}

void Queue::Close(Ticket ticket) { entries_.erase(ticket); }

void Queue::Hear(const std::string& id, Worker worker, Time now) {
  workers_[id] = {std::move(worker), now};
}

std::optional<v1::Work> Queue::Take(const std::string& id) {
  const auto member = workers_.find(id);
  if (member == workers_.end()) return std::nullopt;
  Entry* oldest = nullptr;
  for (auto& [ticket, entry] : entries_) {
    if (entry.holder == id) return entry.work;
    const bool suits = Suits(entry.place, member->second.worker.place);
    if (oldest == nullptr && suits && !entry.ended && entry.holder.empty()) oldest = &entry;
  }
  if (oldest == nullptr) return std::nullopt;
  oldest->holder = id;
  oldest->work.set_lease(absl::StrCat(prefix_, ++serial_));
  return oldest->work;
}

std::optional<Queue::Ticket> Queue::FindLease(const std::string& lease) const {
  for (const auto& [ticket, entry] : entries_) {
    if (!entry.holder.empty() && entry.work.lease() == lease) return ticket;
  }
  return std::nullopt;
}

bool Queue::IsLive(const std::string& lease) const { return FindLease(lease).has_value(); }

absl::StatusOr<std::string> Queue::Store(const std::string& lease, std::string bytes) {
  const std::optional<Ticket> ticket = FindLease(lease);
  if (!ticket) return absl::NotFoundError(absl::StrCat("the lease '", lease, "' is over"));
  std::string id = absl::StrCat(++serial_);
  entries_.at(*ticket).stored[id] = std::move(bytes);
  return id;
}

std::optional<Queue::Ticket> Queue::Report(v1::Result result) {
  const std::optional<Ticket> ticket = FindLease(result.lease());
  if (!ticket) return std::nullopt;
  Entry& entry = entries_.at(*ticket);
  for (v1::Blob* blob : BlobsOf(result)) {
    if (!blob->has_id()) continue;
    auto stored = entry.stored.extract(blob->id());
    if (stored.empty()) {
      entry.End(absl::InternalError("a worker's result names bytes that it never sent"));
      return ticket;
    }
    blob->set_data(std::move(stored.mapped()));
  }
  entry.End(std::move(result));
  return ticket;
}

template <typename Predicate>
bool Queue::LoseIf(Predicate is_lost, const char* how, Time now) {
  for (auto& [ticket, entry] : entries_) {
    if (entry.holder.empty()) continue;
    const Member& holder = workers_.at(entry.holder);
    if (!is_lost(holder)) continue;
    entry.lost_workers.push_back(absl::StrCat("'", holder.worker.name, "' ", how));
    entry.last_hope = now;
    entry.Release();
    if (entry.lost_workers.size() == kMostLostWorkers) {
      entry.End(absl::AbortedError(
          absl::StrCat("gave up after losing ", entry.lost_workers.size(),
                       " workers on the same work: ", absl::StrJoin(entry.lost_workers, ", "))));
    }
  }
  return std::erase_if(workers_, [&](const auto& item) { return is_lost(item.second); }) > 0;
}

bool Queue::Expire(Time now) {
  bool changed = LoseIf([&](const Member& member) { return now - member.heard > kLeaseTime; },
                        "fell silent", now);
  for (auto& [ticket, entry] : entries_) {
    if (entry.ended || CountAt(entry.place) > 0) entry.last_hope = now;
    if (now - entry.last_hope <= kLeaseTime) continue;
    entry.End(absl::FailedPreconditionError(absl::StrCat(
        "timed out in the queue: the device has had no worker for ", kLeaseTime.count(), " s")));
    changed = true;
  }
  return changed;
}

void Queue::LoseNamed(const std::string& name, Time now) {
  LoseIf([&](const Member& member) { return member.worker.name == name; }, "died", now);
}

int Queue::CountNamed(const std::string& name) const {
  return std::ranges::count_if(workers_,
                               [&](const auto& item) { return item.second.worker.name == name; });
}

int Queue::CountAt(const Place& place) const {
  return std::ranges::count_if(
      workers_, [&](const auto& item) { return Suits(place, item.second.worker.place); });
}

}  // namespace hone::server
