// The gRPC services, for clients and for workers.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "database/database.h"
#include "server/activity.h"
#include "server/dispatcher.h"

namespace hone::server {

class Services {
 public:
  struct Options {
    database::Database& database;
    Dispatcher& dispatcher;
    Activity& activity;
    std::string version;
    std::string build;
    std::function<void()> on_stop;  // Called after a client's Stop has made `activity` leave.
  };

  // Serves on `address`, such as "unix:server.sock", until the result is destroyed. That waits for
  // the calls in progress, which end soon once `activity` is leaving.
  static absl::StatusOr<std::unique_ptr<Services>> Start(const std::string& address,
                                                         const Options& options);

  virtual ~Services() = default;
};

}  // namespace hone::server
