// What earlier jobs can teach a new search.
#pragma once

#include "absl/status/status.h"
#include "core/search/search.h"
#include "database/database.h"

namespace hone::server {

// Has `search` remember the records that are comparable with those of `key`, and suggests the
// winners of the same kernel under other keys, then those of kernels whose space is much the same.
// The batches that it names are negative. Nothing that `job` itself has tried is tried again.
absl::Status Recall(database::Database& database, const database::Key& key, int64_t job,
                    search::Search& search);

}  // namespace hone::server
