// What the code that answers a client needs, with no gRPC in it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "database/database.h"
#include "server/dispatcher.h"

namespace hone::server {

struct Call {
  database::Database& database;
  Dispatcher& dispatcher;
  Wanted wanted;

  // The next `data` message of the request; none at its end.
  std::function<std::optional<std::string>()> read;
};

}  // namespace hone::server
