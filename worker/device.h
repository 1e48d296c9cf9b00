// Finds out what this machine is.
#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/device.pb.h"

namespace hone::worker {

// The processor, as far as this process may use it. FailedPrecondition if Hone cannot compile for
// it.
absl::StatusOr<v1::Device> DiscoverDevice();

}  // namespace hone::worker
