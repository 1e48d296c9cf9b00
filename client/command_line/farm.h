// Which server a command is for, and the commands that are programs of their own.
#pragma once

#include "absl/status/statusor.h"
#include "client/client.h"
#include "client/command_line/arguments.h"

namespace hone::command_line {

// The farm that --server or HONE_SERVER names, or else the data directory's own.
absl::StatusOr<client::Server> ChooseServer(const Arguments& arguments);

// For `serve` and `worker`: becomes hone-server or hone-worker. Returns only if that fails.
absl::Status Become(const Arguments& arguments);

}  // namespace hone::command_line
