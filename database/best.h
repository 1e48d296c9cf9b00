// Which record is the best: Database::Standing and Database::Best, for whoever holds the
// connection.
#pragma once

#include "database/database.h"

namespace hone::database {

absl::StatusOr<std::optional<Record>> FindStanding(Connection& connection, const Key& key);
absl::StatusOr<std::optional<Record>> FindBest(Connection& connection, const Key& key);

}  // namespace hone::database
