// The worker's side of the Workers service. All of the worker's gRPC is behind this header.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "access/token.h"
#include "hone/v1/worker.pb.h"
#include "worker/cancellation.h"
#include "worker/process/file.h"

namespace hone::worker {

// A machine's way to its server. A call that fails in a way that may pass is repeated: to a farm
// for ever, and to a local server for some seconds.
class Link;

// With a token, `address` is a farm's. Without, it is a local server's socket.
std::shared_ptr<Link> Dial(const std::string& address, const std::optional<access::Token>& token);

// Returns when the server wants to know of this machine's GPUs, and then tells it.
absl::Status AwaitDemandForGpus(Link& link, const std::string& worker_name);
absl::Status ReportGpus(Link& link, const std::string& worker_name, const v1::Inventory& inventory);

// For the worker of one device. Only Drain is for other threads.
class Connection {
 public:
  // `identity` has all that every call repeats, but for the id.
  Connection(std::shared_ptr<Link> link, v1::SyncRequest identity);
  ~Connection();

  // Reports `result`, unless it has no lease, and waits a while for work. The work has no lease if
  // there was none. After Drain it takes leave of the server, and gives nothing.
  absl::StatusOr<std::optional<v1::Work>> Exchange(const v1::Result& result);

  void Drain();

  // Renews `lease` while `work` runs, and signals cancellation() if the server ends it.
  void Hold(const std::string& lease, absl::FunctionRef<void()> work);
  const Cancellation& cancellation() const;

  // For use within Hold.
  absl::StatusOr<File> Fetch(const v1::Blob& blob);
  absl::StatusOr<v1::Blob> Store(const File& file);
  absl::StatusOr<v1::Work> HaveBuilt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hone::worker
