// Work that waits for a worker or is leased to one. It has no lock, thread or clock of its own.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"

namespace hone::server {

// Which workers may do a piece of work. An empty field matches any.
struct Place {
  std::string device;      // A fingerprint.
  std::string local_name;  // Such as "cuda:1", to choose between the like devices of one machine.
};

class Queue {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Ticket = int64_t;

  // A worker that is silent for this long is lost, and its lease with it.
  static constexpr std::chrono::seconds kLeaseTime{15};
  static constexpr int kMostLostWorkers = 3;

  struct Worker {
    std::string name;
    Place place;
  };

  // Leases start with `prefix`, which keeps them apart from an earlier server's.
  explicit Queue(std::string prefix) : prefix_(std::move(prefix)) {}

  Ticket Submit(Place place, v1::Work work, Time now);

  // Gives the result once, when there is one. Aborted: the work lost three workers.
  // FailedPrecondition: its device has had no worker for kLeaseTime.
  std::optional<absl::StatusOr<v1::Result>> Collect(Ticket ticket);

  // Ends the work, done or not, and its lease. Every ticket is closed in the end.
  void Close(Ticket ticket);
  bool IsOpen(Ticket ticket) const { return entries_.contains(ticket); }

  // Registers a worker, or renews it and its lease.
  void Hear(const std::string& id, Worker worker, Time now);

  // The work that this worker already holds, else the oldest that waits for its device.
  std::optional<v1::Work> Take(const std::string& id);

  bool IsLive(const std::string& lease) const;

  // Keeps bytes until the lease's result names them. NotFound if the lease is over.
  absl::StatusOr<std::string> Store(const std::string& lease, std::string bytes);

  // Takes a result, with the stored bytes in place of their ids. A result whose lease is over, such
  // as a repeated one, is ignored and gives no ticket.
  std::optional<Ticket> Report(v1::Result result);

  // Each loses workers, and queues their work again. Expire returns whether it changed anything.
  bool Expire(Time now);
  void LoseNamed(const std::string& name, Time now);

  bool Knows(const std::string& id) const { return workers_.contains(id); }
  int CountNamed(const std::string& name) const;
  int CountAt(const Place& place) const;

 private:
  struct Member {
    Worker worker;
    Time heard;
  };

  struct Entry {
    Place place;
    v1::Work work;       // Its lease is set while a worker holds it.
    std::string holder;  // That worker's id.
    Time last_hope;      // When its device was last known to have a worker.
    std::vector<std::string> lost_workers;
    std::map<std::string, std::string> stored;
    bool ended = false;
    std::optional<absl::StatusOr<v1::Result>> result;

    void Release();
    void End(absl::StatusOr<v1::Result> outcome);
  };

  std::optional<Ticket> FindLease(const std::string& lease) const;
  template <typename Predicate>
  bool LoseIf(Predicate is_lost, const char* how, Time now);

  std::string prefix_;
  int64_t serial_ = 0;
  std::map<Ticket, Entry> entries_;
  std::map<std::string, Member> workers_;
};

}  // namespace hone::server
