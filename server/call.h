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

  int64_t job = 0;        // That this is on behalf of, if any.
  bool has_turn = false;  // See InTurn.
};

// Runs `body` with the machine to itself if the server is a local one. The call that it is given
// keeps that turn for whatever it does.
inline absl::Status InTurn(const Call& call, absl::FunctionRef<absl::Status(const Call&)> body) {
  if (call.has_turn) return body(call);
  Call inside = call;
  inside.has_turn = true;
  return call.dispatcher.TakeTurn(call.wanted, [&] { return body(inside); });
}

// Has a worker do `work`, in a turn.
inline absl::StatusOr<Done> PerformInTurn(const Call& call, Order order, v1::Work work) {
  Done kept;
  HONE_RETURN_IF_ERROR(InTurn(call, [&](const Call&) {
    return call.dispatcher.Perform(std::move(order), std::move(work), call.wanted, [&](Done& done) {
      kept = std::move(done);
      return absl::OkStatus();
    });
  }));
  return kept;
}

}  // namespace hone::server
