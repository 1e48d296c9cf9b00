// The names, addresses and times that a farm's programs are given.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace hone::access {

// Each error is InvalidArgument, and starts with `what`, such as a flag.

// HOST:PORT, with an IPv6 host in brackets.
absl::Status CheckAddress(const char* what, const std::string& text);

// The name of a user, a worker or a device is up to 64 letters, digits and `._@-`.
absl::Status CheckName(const char* what, const std::string& name);

// "10s", "500ms", "1m30s" or a bare number, in seconds; above zero.
absl::StatusOr<double> ParseTime(const char* what, const std::string& text);

}  // namespace hone::access
