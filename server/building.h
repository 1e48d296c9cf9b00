// Getting machine code made, other than by the worker that is to run it.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "server/call.h"
#include "server/subject.h"

namespace hone::server {

// The library called `name`, or with no name the assembly. A farm's server builds it itself, so
// that no worker has a hand in it; but a worker of a CUDA device builds for CUDA, since it has
// NVRTC. A local server builds a model itself, which spares its weights two journeys.
absl::StatusOr<std::string> BuildForClient(const Call& call, const Subject& subject,
                                           std::string bitcode,
                                           const std::optional<std::string>& name);

// See Workers.Build.
absl::StatusOr<v1::Work> BuildForWorker(const Call& call, const v1::BuildRequest& request);

}  // namespace hone::server
