// The worker's side of the Workers service. All of the worker's gRPC is behind this header.
#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "worker/cancellation.h"
#include "worker/process/file.h"

namespace hone::worker {

// Returns when the server wants to know of this machine's GPUs, and then tells it. Each fails if
// the server cannot be reached for some seconds.
absl::Status AwaitDemandForGpus(const std::string& address, const std::string& worker_name);
absl::Status ReportGpus(const std::string& address, const std::string& worker_name,
                        const v1::Inventory& inventory);

// For the worker of one device.
class Connection {
 public:
  Connection(const std::string& address, const std::string& worker_name,
             const std::string& local_name, const v1::Device& device);
  ~Connection();

  // Reports `result`, unless it has no lease, and waits a while for work. The work has no lease if
  // there was none. Fails if the server cannot be reached for some seconds.
  absl::StatusOr<v1::Work> Exchange(const v1::Result& result);

  // Renews `lease` while `work` runs, and signals cancellation() if the server ends it.
  void Hold(const std::string& lease, absl::FunctionRef<void()> work);
  const Cancellation& cancellation() const;

  // For use within Hold.
  absl::StatusOr<File> Fetch(const v1::Blob& blob);
  absl::StatusOr<v1::Blob> Store(const File& file);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hone::worker
