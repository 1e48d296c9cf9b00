// Sharing the server's cores between jobs.
#pragma once

#include "absl/functional/function_ref.h"

namespace hone::server {

int UsableCores();

// Calls `body` for each index below `count`, on this thread and on as many others as there are
// cores that no other such loop is using.
void ParallelFor(int count, absl::FunctionRef<void(int)> body);

}  // namespace hone::server
