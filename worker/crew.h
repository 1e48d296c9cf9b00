// A machine's workers. Each device has a thread, which the server sees as a worker of its own.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "worker/connection.h"
#include "worker/flags.h"
#include "worker/supervisor.h"

namespace hone::worker {

// Thread-safe.
class Crew {
 public:
  // `fail` is called, by any thread, when one of them cannot go on.
  Crew(Flags flags, std::shared_ptr<Link> link, v1::Device host,
       std::function<void(const absl::Status&)> fail);

  void OfferProcessor();

  // Returns once the server has wanted them and they have been looked for.
  absl::Status OfferGpus();

  // Returns once every worker has finished its work and taken leave.
  void Drain();

 private:
  bool IsNamed(const std::string& local_name) const;
  void Offer(const std::string& local_name, const Post& post);
  void Serve(Connection& connection, const Post& post);

  const Flags flags_;
  const std::shared_ptr<Link> link_;
  const v1::Device host_;
  const std::function<void(const absl::Status&)> fail_;

  // Work that is timed on the processor has it alone, and that of other devices shares it. Those
  // that wait for it hold `line_`, so that none starves.
  std::shared_mutex processor_;
  std::mutex line_;

  std::mutex mutex_;  // Guards the next three.
  std::list<Connection> connections_;
  std::list<std::jthread> threads_;
  bool draining_ = false;
};

}  // namespace hone::worker
