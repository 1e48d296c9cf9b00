// A Scope as SQL. The scope must outlive the selection.
#pragma once

#include "database/database.h"
#include "database/sql.h"

namespace hone::database {

// Follows a FROM: its jobs, with their workloads and devices.
void AddJobsOf(const Scope& scope, Selection& selection);

// Follows a WHERE on `records`. `by_time` says that they are to be sorted by it.
void NarrowTo(const Scope& scope, Selection& selection, bool by_time = false);

}  // namespace hone::database
