// Where jobs and workers meet: the queue, with a lock, a clock and waiting.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "database/database.h"
#include "hone/v1/worker.pb.h"
#include "server/blobs.h"
#include "server/queue.h"

namespace hone::server {

// What the server's own worker is called.
inline constexpr char kLocalWorker[] = "local";

// What a machine calls its own processor.
inline constexpr char kLocalProcessor[] = "cpu";

// The server's machine.
struct LocalDevices {
  std::map<std::string, v1::Device> by_local_name;
  std::map<std::string, std::string> absences;  // For "cuda" or "opencl", why there is none.
};

// OK while someone still wants the answer. Every wait asks it often, and ends with its error.
using Wanted = std::function<absl::Status()>;

// Thread-safe.
class Dispatcher {
 public:
  explicit Dispatcher(database::Database& database);

  // Runs `body` with the machine to itself, after those that asked earlier. Jobs compile and submit
  // work only in their turns, so that nothing competes with a timing on the local worker.
  absl::Status TakeTurn(const Wanted& wanted, absl::FunctionRef<absl::Status()> body);

  // Has a worker at `place` do `work`, and passes its result to `accept`. The
  // worker is acknowledged only after that. A Failure becomes the status that it carries.
  absl::Status Perform(const Place& place, v1::Work work, const Wanted& wanted,
                       absl::FunctionRef<absl::Status(v1::Result&)> accept);

  // Waits for the local worker's first word. The error says why it cannot start.
  absl::StatusOr<v1::Device> LocalDevice(const Wanted& wanted);

  // Has the local worker look for GPUs, unless it has, and waits until each has its worker.
  absl::StatusOr<LocalDevices> AllLocalDevices(const Wanted& wanted);

  int CountWorkers(const std::string& device);

  // An id that no other call gives, on this server or an earlier one.
  std::string NewId();

  BlobStore& blobs() { return blobs_; }

  // The workers' side; see worker.proto.
  absl::StatusOr<v1::SyncResponse> Sync(const v1::SyncRequest& request, const Wanted& wanted);
  absl::StatusOr<v1::SurveyResponse> Survey(const v1::SurveyRequest& request, const Wanted& wanted);
  absl::StatusOr<std::string> Store(const std::string& lease, std::string bytes);

  // The supervisor's side. It calls Expire a few times a second.
  void Expire();
  bool HasLocalWorker();

  // Returns whether the worker had been heard from.
  bool LoseLocalWorker();

  // Fails whatever waits for the local worker, until one is heard from.
  void DespairOfLocalWorker(absl::Status reason);

 private:
  absl::Status Await(std::unique_lock<std::mutex>& lock, const Wanted& wanted,
                     absl::FunctionRef<bool()> done);

  database::Database& database_;
  const std::string prefix_;
  BlobStore blobs_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  Queue queue_;
  std::list<int64_t> turns_;  // The first has the machine.
  int64_t serial_ = 0;
  std::map<std::string, v1::Device> local_devices_;  // Those heard from, by local name.
  std::optional<v1::Inventory> inventory_;
  bool gpus_wanted_ = false;
  absl::Status local_failure_;
};

}  // namespace hone::server
