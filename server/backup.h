// A copy of the database, made while it is in use.
#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "server/call.h"

namespace hone::server {

// Gives `send` the copy in pieces. It needs room for one in the working directory.
absl::Status Backup(const Call& call, absl::FunctionRef<absl::Status(std::string_view)> send);

}  // namespace hone::server
