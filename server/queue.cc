#include "server/queue.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/status/macros.h"
#include "log/log.h"
#include "server/vetting.h"

namespace hone::server {
namespace {

std::vector<v1::Blob*> BlobsOf(v1::Result& result) {
  std::vector<v1::Blob*> blobs;
  if (result.has_build()) blobs.push_back(result.mutable_build()->mutable_artifact());
  if (result.has_run()) {
    for (auto& [name, blob] : *result.mutable_run()->mutable_outputs()) blobs.push_back(&blob);
  }
  if (result.has_cross()) {
    for (v1::Blob& blob : *result.mutable_cross()->mutable_built()) blobs.push_back(&blob);
  }
  return blobs;
}

void FillStoredBlobs(v1::Result& result, std::map<std::string, std::string>& stored) {
  for (v1::Blob* blob : BlobsOf(result)) {
    if (!blob->has_id()) continue;
    if (auto bytes = stored.extract(blob->id())) {
      blob->set_data(std::move(bytes.mapped()));
    } else {
      result.mutable_failure()->set_message("a worker's result names bytes that it never sent");
    }
  }
}

}  // namespace

void Shorten(v1::Work& work, double seconds) {
  const double allowance = work.trials().allowance_seconds();
  if (allowance > 0)
    work.mutable_trials()->set_allowance_seconds(std::max(allowance - seconds, 1e-6));
}

Queue::Ticket Queue::Submit(Order order, v1::Work work, double now) {
  const Ticket ticket = ++serial_;
  entries_[ticket] = {std::move(order), std::move(work), /*submitted=*/now, /*last_hope=*/now};
  waiting_.insert(ticket);
  return ticket;
}

std::optional<absl::StatusOr<Done>> Queue::Collect(Ticket ticket) {
  return std::exchange(entries_.at(ticket).result, std::nullopt);
}

void Queue::Close(Ticket ticket) {
  Release(entries_.at(ticket));
  waiting_.erase(ticket);
  entries_.erase(ticket);
}

void Queue::Release(Entry& entry) {
  held_.erase(std::exchange(entry.holder, ""));
  entry.work.clear_lease();
  entry.stored.clear();
}

void Queue::Requeue(Ticket ticket, double now) {
  Entry& entry = entries_.at(ticket);
  Release(entry);
  entry.last_hope = now;
  waiting_.insert(ticket);
}

void Queue::End(Ticket ticket, absl::StatusOr<Done> result) {
  Entry& entry = entries_.at(ticket);
  Release(entry);
  waiting_.erase(ticket);
  entry.result = std::move(result);
}

bool Queue::MayTake(const Member& member, const Entry& entry) const {
  return entry.order.place.Admits(member.place) && !entry.suspects.contains(member.key);
}

bool Queue::HasTaker(const Entry& entry) const {
  return std::ranges::any_of(roster_.members() | std::views::values, [&](const Member& member) {
    return MayTake(member, entry) && roster_.TakesWork(member);
  });
}

std::optional<Queue::Ticket> Queue::Choose(const Member& member) const {
  auto choices = waiting_ | std::views::filter([&](Ticket ticket) {
                   return MayTake(member, entries_.at(ticket));
                 });
  if (choices.empty() || !roster_.TakesWork(member)) return std::nullopt;
  std::map<std::string_view, int> by_user;
  std::map<int64_t, int> by_job;
  for (const auto& [id, ticket] : held_) {
    if (roster_.Find(id)->place.device != member.place.device) continue;
    const Order& order = entries_.at(ticket).order;
    ++by_user[order.user];
    if (order.job != 0) ++by_job[order.job];
  }
  return std::ranges::min(choices, {}, [&](Ticket ticket) {
    const Order& order = entries_.at(ticket).order;
    const auto served = served_.find({order.user, member.place.device});
    return std::tuple(by_user[order.user], served == served_.end() ? 0 : served->second,
                      by_job[order.job], ticket);
  });
}

std::optional<v1::Work> Queue::Take(const std::string& id, double now) {
  const Member* member = roster_.Find(id);
  if (member == nullptr) return std::nullopt;
  if (!held_.contains(id)) {
    const std::optional<Ticket> ticket = Choose(*member);
    if (!ticket) return std::nullopt;
    waiting_.erase(held_[id] = *ticket);
    Entry& entry = entries_.at(*ticket);
    entry.holder = id;
    entry.taken = now;
    entry.work.set_lease(absl::StrCat(prefix_, ++serial_));
    served_[{entry.order.user, member->place.device}] = serial_;
  }
  const Entry& entry = entries_.at(held_.at(id));
  v1::Work work = entry.work;
  Shorten(work, now - entry.submitted);
  return work;
}

bool Queue::Holds(const std::string& id, const std::string& lease) const {
  const auto held = held_.find(id);
  return held != held_.end() && entries_.at(held->second).work.lease() == lease;
}

absl::StatusOr<Queue::Ticket> Queue::FindLease(int64_t token, const std::string& lease) const {
  for (const auto& [id, ticket] : held_) {
    if (entries_.at(ticket).work.lease() == lease && roster_.Find(id)->token == token)
      return ticket;
  }
  return absl::NotFoundError("that lease is over, or is another worker's");
}

absl::StatusOr<std::pair<Order, v1::Work>> Queue::Leased(int64_t token,
                                                         const std::string& lease) const {
  HONE_ASSIGN_OR_RETURN(const Ticket ticket, FindLease(token, lease));
  const Entry& entry = entries_.at(ticket);
  std::pair leased(entry.order, entry.work);
  Shorten(leased.second, entry.taken - entry.submitted);
  return leased;
}

absl::StatusOr<int64_t> Queue::Stored(int64_t token, const std::string& lease) const {
  HONE_ASSIGN_OR_RETURN(const Ticket ticket, FindLease(token, lease));
  int64_t total = 0;
  for (const auto& [id, bytes] : entries_.at(ticket).stored) total += std::ssize(bytes);
  return total;
}

absl::StatusOr<std::string> Queue::Store(int64_t token, const std::string& lease,
                                         std::string bytes) {
  HONE_ASSIGN_OR_RETURN(const Ticket ticket, FindLease(token, lease));
  std::string id = absl::StrCat(++serial_);
  entries_.at(ticket).stored[id] = std::move(bytes);
  return id;
}

// A local server has no other worker to turn to.
void Queue::Blame(const std::string& key, const std::string& cause, const std::string& reason,
                  double now) {
  if (settings_.farm && roster_.reputation.Blame(key, cause, reason, now)) {
    Log("worker_set_aside", {{"worker", key}, {"reason", reason}});
  }
}

std::optional<Queue::Ticket> Queue::Report(const std::string& id, v1::Result result, double now) {
  if (!Holds(id, result.lease())) return std::nullopt;
  const Ticket ticket = held_.at(id);
  Entry& entry = entries_.at(ticket);
  const Member& member = *roster_.Find(id);
  FillStoredBlobs(result, entry.stored);
  Vet(entry.work, result);
  const std::optional<std::string> suspicion = Suspicion(result);
  Done done{std::move(result), member.name, entry.taken - entry.submitted};
  if (suspicion) {
    entry.suspects[member.key] = *suspicion;
    if (settings_.farm && entry.suspects.size() < kMostAttempts && HasTaker(entry)) {
      entry.suspect_result = std::move(done);
      Requeue(ticket, now);
      return std::nullopt;
    }
    for (const auto& [key, reason] : entry.suspects) Blame(key, entry.order.kernel, reason, now);
  } else if (HasSuccess(done.result)) {
    // What they failed at can be done.
    for (const auto& [key, reason] : entry.suspects) Blame(key, entry.work.lease(), reason, now);
    roster_.reputation.Clear(member.key);
  }
  End(ticket, std::move(done));
  return ticket;
}

void Queue::Dismiss(absl::FunctionRef<bool(const Member&)> leaves, double now) {
  for (const auto& [id, member] : roster_.members()) {
    if (!leaves(member)) continue;
    Log("worker_left", {{"worker", member.name}, {"local_name", member.place.local_name}});
    if (held_.contains(id)) Requeue(held_.at(id), now);
  }
  roster_.Drop(leaves);
}

void Queue::Lose(absl::FunctionRef<bool(const Member&)> is_lost, const std::string& how,
                 double now) {
  for (const auto& [id, member] : roster_.members()) {
    if (!is_lost(member)) continue;
    Log("worker_lost",
        {{"worker", member.name}, {"local_name", member.place.local_name}, {"reason", how}});
    if (!held_.contains(id)) continue;
    const Ticket ticket = held_.at(id);
    Entry& entry = entries_.at(ticket);
    ++lost_leases_;
    Blame(member.key, entry.work.lease(), how, now);
    entry.losses.push_back(absl::StrCat("'", member.name, "' ", how));
    Requeue(ticket, now);
    if (entry.losses.size() < kMostAttempts) continue;
    End(ticket, absl::AbortedError(absl::StrCat(
                    "gave up after losing ", entry.losses.size(),
                    " workers on the same work: ", absl::StrJoin(entry.losses, ", "))));
  }
  roster_.Drop(is_lost);
}

void Queue::Expire(double now) {
  roster_.reputation.Expire(now);
  Lose([&](const Member& member) { return now - member.heard > settings_.lease_seconds; },
       absl::StrCat("fell silent for ", settings_.lease_seconds, " s"), now);
  for (const Ticket ticket : std::vector(waiting_.begin(), waiting_.end())) {
    Entry& entry = entries_.at(ticket);
    if (HasTaker(entry)) {
      entry.last_hope = now;
    } else if (entry.suspect_result && roster_.CountTakers(entry.order.place) > 0) {
      End(ticket, *std::move(entry.suspect_result));
    } else if (now - entry.last_hope > settings_.patience_seconds) {
      const std::string last = roster_.LastOf(entry.order.place.device);
      End(ticket, absl::FailedPreconditionError(absl::StrCat(
                      "timed out in the queue phase: no worker could take the work",
                      last.empty() ? "" : absl::StrCat(" since worker ", last, " left"),
                      "; the limit is ", settings_.patience_seconds, " s")));
    }
  }
}

int Queue::CountWaiting(const std::string& device) const {
  return std::ranges::count(waiting_, device,
                            [&](Ticket ticket) { return entries_.at(ticket).order.place.device; });
}

}  // namespace hone::server
