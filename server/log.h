// The server's log.
#pragma once

#include "absl/strings/string_view.h"

namespace hone::server {

// One line on standard error, after the time. Thread-safe.
void Log(absl::string_view message);

}  // namespace hone::server
