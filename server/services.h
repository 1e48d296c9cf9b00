// The gRPC services, for clients and for workers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/certificate.h"
#include "server/parts.h"

namespace hone::server {

class Services {
 public:
  struct Options : Parts {
    std::string version;
    std::string build;
    std::function<void()> on_stop;  // Called after a client's Stop has made `activity` leave.
    std::string socket;             // Such as "unix:server.sock".
    std::string address;            // A farm's, as HOST:PORT.
    std::optional<Identity> identity;
  };

  // Serves until the result is destroyed. That waits for the calls in progress, which end soon once
  // `activity` is leaving.
  static absl::StatusOr<std::unique_ptr<Services>> Start(const Options& options);

  virtual ~Services() = default;

  // That of `address`, which may have left it to the system.
  virtual int port() const = 0;

  // Call a few times a second.
  virtual void Tend() = 0;
};

}  // namespace hone::server
