// A tuning job: batches of trials until a limit, then the final timing.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "hone/v1/hone.pb.h"
#include "server/call.h"

namespace hone::server {

using ShowProgress = std::function<void(const v1::TuneProgress&)>;

// However it ends, every trial that `show` has been told of is in the database.
absl::StatusOr<v1::TuneSummary> Tune(const Call& call, const v1::TuneRequest::Start& request,
                                     const ShowProgress& show);

}  // namespace hone::server
