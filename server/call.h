// What the code that answers a client needs, with no gRPC in it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/status/macros.h"
#include "database/database.h"
#include "server/dispatcher.h"
#include "server/tokens.h"

namespace hone::server {

struct Call {
  const Settings& settings() const { return dispatcher.settings(); }

  database::Database& database;
  Dispatcher& dispatcher;
  const Caller& caller;
  Wanted wanted;

  // The next `data` message of the request; none at its end.
  std::function<std::optional<std::string>()> read;

  int64_t job = 0;  // That this is on behalf of, if any.
};

// Has a worker do `work`, with the machine to itself if the server is a local one.
inline absl::StatusOr<v1::Result> PerformInTurn(const Call& call, Order order, v1::Work work) {
  v1::Result kept;
  HONE_RETURN_IF_ERROR(call.dispatcher.TakeTurn(call.wanted, [&] {
    return call.dispatcher.Perform(std::move(order), std::move(work), call.wanted, [&](Done& done) {
      kept = std::move(done.result);
      return absl::OkStatus();
    });
  }));
  return kept;
}

}  // namespace hone::server
