// The tables, as the ordered list of migrations that makes them.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "database/connection.h"

namespace hone::database {

// Takes the schema from one version to the next, inside a transaction.
using Migration = absl::Status (*)(Connection&);

// Entry n makes version n + 1. Released entries never change: add one at the end.
absl::Span<const Migration> Migrations();

// Applies those that the file lacks, all or none. FailedPrecondition, with nothing changed, if its
// version is newer than they know.
absl::Status Migrate(Connection& connection, absl::Span<const Migration> migrations);

}  // namespace hone::database
