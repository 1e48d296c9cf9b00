// Work that waits for a worker or is leased to one. It has no lock, thread or clock of its own.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "server/roster.h"
#include "server/settings.h"

namespace hone::server {

// Where a piece of work is to be done, and for whom.
struct Order {
  Place place;
  std::string user;
  int64_t job = 0;     // 0 for a call that is no job.
  std::string kernel;  // Its hash.
};

struct Done {
  v1::Result result;
  std::string worker;     // Its name.
  double waited_seconds;  // Until that worker took it.
};

// A batch that has been held up for `seconds` has that much less time.
void Shorten(v1::Work& work, double seconds);

class Queue {
 public:
  using Ticket = int64_t;

  static constexpr int kMostAttempts = 3;

  // Leases start with `prefix`, which keeps them apart from an earlier server's.
  Queue(std::string prefix, const Settings& settings)
      : prefix_(std::move(prefix)), settings_(settings) {}

  Ticket Submit(Order order, v1::Work work, double now);

  // Gives the result once, when there is one. Aborted: the work lost three workers.
  // FailedPrecondition: no worker could take it for the settings' patience.
  std::optional<absl::StatusOr<Done>> Collect(Ticket ticket);

  // Ends the work, done or not, and its lease. Every ticket is closed in the end.
  void Close(Ticket ticket);
  bool IsOpen(Ticket ticket) const { return entries_.contains(ticket); }

  // Registers a worker, or renews it and its lease.
  void Hear(const std::string& id, Worker worker, double now) {
    roster_.Hear(id, std::move(worker), now);
  }

  // The work that this worker already holds. Else, of what waits for it, that of the user who holds
  // the fewest like workers or else was served longest ago; then likewise for that user's jobs.
  std::optional<v1::Work> Take(const std::string& id, double now);

  bool Holds(const std::string& id, const std::string& lease) const;

  // NotFound unless a worker with that token holds the lease.
  absl::StatusOr<std::pair<Order, v1::Work>> Leased(int64_t token, const std::string& lease) const;
  // How many bytes the lease has stored.
  absl::StatusOr<int64_t> Stored(int64_t token, const std::string& lease) const;
  // Keeps bytes until the lease's result names them.
  absl::StatusOr<std::string> Store(int64_t token, const std::string& lease, std::string bytes);

  // Takes a result, with the stored bytes in place of their ids, and gives the ticket that it ends.
  // One whose lease the worker does not hold, such as a repeated one, is ignored. One that may be
  // the worker's own fault is set by while another worker tries.
  std::optional<Ticket> Report(const std::string& id, v1::Result result, double now);

  // Each drops workers, and queues their work again. Those that are lost are blamed for it.
  void Expire(double now);
  void Lose(absl::FunctionRef<bool(const Member&)> is_lost, const std::string& how, double now);
  void Dismiss(absl::FunctionRef<bool(const Member&)> leaves, double now);

  const Roster& roster() const { return roster_; }
  bool IsBusy(const std::string& id) const { return held_.contains(id); }
  int CountWaiting(const std::string& device) const;
  int64_t lost_leases() const { return lost_leases_; }

 private:
  struct Entry {
    Order order;
    v1::Work work;  // Its lease is set while a worker holds it.
    double submitted;
    double last_hope;    // When some worker could last have taken it.
    std::string holder;  // A worker's id.
    double taken = 0;
    std::map<std::string, std::string> stored;
    std::vector<std::string> losses;
    std::map<std::string, std::string> suspects;  // What each worker's key failed with.
    std::optional<Done> suspect_result;
    std::optional<absl::StatusOr<Done>> result;
  };

  bool MayTake(const Member& member, const Entry& entry) const;
  bool HasTaker(const Entry& entry) const;
  std::optional<Ticket> Choose(const Member& member) const;
  absl::StatusOr<Ticket> FindLease(int64_t token, const std::string& lease) const;
  void Release(Entry& entry);
  void Requeue(Ticket ticket, double now);
  void End(Ticket ticket, absl::StatusOr<Done> result);
  void Blame(const std::string& key, const std::string& cause, const std::string& reason,
             double now);

  const std::string prefix_;
  const Settings settings_;
  Roster roster_;
  int64_t serial_ = 0;
  int64_t lost_leases_ = 0;
  std::map<Ticket, Entry> entries_;
  std::set<Ticket> waiting_;
  std::map<std::string, Ticket> held_;                             // By the worker's id.
  std::map<std::pair<std::string, std::string>, int64_t> served_;  // When, by user and device.
};

}  // namespace hone::server
