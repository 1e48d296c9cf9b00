// Where jobs and workers meet: the queue, with a lock, a clock and waiting.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "database/database.h"
#include "hone/v1/hone.pb.h"
#include "hone/v1/worker.pb.h"
#include "server/blobs.h"
#include "server/queue.h"
#include "server/settings.h"
#include "server/waiters.h"

namespace hone::server {

// What a local server's own worker is called.
inline constexpr char kLocalWorker[] = "local";

// What a machine calls its own processor.
inline constexpr char kLocalProcessor[] = "cpu";

// A local server's machine.
struct LocalDevices {
  std::map<std::string, v1::Device> by_local_name;
  std::map<std::string, std::string> absences;  // For "cuda" or "opencl", why there is none.
};

// Thread-safe.
class Dispatcher {
 public:
  Dispatcher(database::Database& database, const Settings& settings);

  const Settings& settings() const { return settings_; }

  // On a local server, runs `body` with the machine to itself, after those that asked earlier. Jobs
  // compile and submit work only in their turns, so that nothing competes with a timing.
  absl::Status TakeTurn(const Wanted& wanted, absl::FunctionRef<absl::Status()> body) {
    return machine_.Take(wanted, body);
  }

  // Runs `body` once a core is free of other such work, so that a busy farm still answers quickly.
  // Users take turns.
  absl::Status Compute(const std::string& user, const Wanted& wanted,
                       absl::FunctionRef<absl::Status()> body);

  // Has a worker do `work`, and passes its result to `accept`. The worker is acknowledged only
  // after that. A Failure becomes the status that it carries.
  absl::Status Perform(Order order, v1::Work work, const Wanted& wanted,
                       absl::FunctionRef<absl::Status(Done&)> accept);

  // Waits for the local worker's first word. The error says why it cannot start.
  absl::StatusOr<v1::Device> LocalDevice(const Wanted& wanted);

  // Has the local worker look for GPUs, unless it has, and waits until each has its worker. A farm
  // has none.
  absl::StatusOr<LocalDevices> AllLocalDevices(const Wanted& wanted);

  // For the first seconds of a farm's server, its workers may still be on their way back. This
  // waits those out, or until there is a worker at `enough`.
  absl::Status AwaitWorkers(const Wanted& wanted, const std::optional<Place>& enough);

  // The workers there that take work.
  int CountTakers(const Place& place);
  bool HasHadWorker(const std::string& device);
  // Sets the fields about workers and the queue, from the fingerprint.
  void Describe(v1::DeviceStatus& status);
  int64_t lost_leases();

  // An id that no other call gives, on this server or an earlier one.
  std::string NewId();

  BlobStore& blobs() { return blobs_; }

  // The workers' side; see worker.proto and Queue. `token` is the caller's id.
  absl::StatusOr<v1::SyncResponse> Sync(int64_t token, const v1::SyncRequest& request,
                                        const Wanted& wanted);
  absl::StatusOr<v1::SurveyResponse> Survey(const v1::SurveyRequest& request, const Wanted& wanted);
  absl::StatusOr<std::pair<Order, v1::Work>> Leased(int64_t token, const std::string& lease);
  absl::StatusOr<int64_t> Stored(int64_t token, const std::string& lease);
  absl::StatusOr<std::string> Store(int64_t token, const std::string& lease, std::string bytes);

  // The supervisor's side. It calls Expire a few times a second.
  void Expire();
  void DismissWorkersOf(int64_t token);
  bool HasLocalWorker();

  // Returns whether the worker had been heard from.
  bool LoseLocalWorker();

  // Fails whatever waits for the local worker, until one is heard from.
  void DespairOfLocalWorker(absl::Status reason);

 private:
  absl::Status Enrol(const std::string& id, const v1::SyncRequest& request);
  double PollDeadline() const;

  database::Database& database_;
  const Settings settings_;
  const std::string prefix_;
  const double started_ = Now();
  BlobStore blobs_;
  Turns machine_;
  Turns cores_;

  absl::Mutex mutex_;
  Waiters waiters_ ABSL_GUARDED_BY(mutex_);
  Queue queue_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Turns> cores_by_user_ ABSL_GUARDED_BY(mutex_);
  int64_t serial_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<std::string> devices_heard_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, v1::Device> local_devices_ ABSL_GUARDED_BY(mutex_);  // By local name.
  std::optional<v1::Inventory> inventory_ ABSL_GUARDED_BY(mutex_);
  bool gpus_wanted_ ABSL_GUARDED_BY(mutex_);
  absl::Status local_failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hone::server
