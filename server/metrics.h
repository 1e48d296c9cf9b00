// Prometheus metrics, over HTTPS, for a token that may read.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/certificate.h"
#include "server/parts.h"

struct MHD_Daemon;

namespace hone::server {

class Metrics {
 public:
  // Serves /metrics until the result is destroyed. `parts` must outlive it.
  static absl::StatusOr<Metrics> Start(const std::string& address, const Identity& identity,
                                       const Parts& parts);

  int port() const;

 private:
  explicit Metrics(MHD_Daemon* daemon);

  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace hone::server
