// A tuning job: batches of trials until a limit, then the final timing.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "hone/v1/hone.pb.h"
#include "server/assignment.h"
#include "server/call.h"

namespace hone::server {

using ShowProgress = std::function<void(const v1::TuneProgress&)>;

// Carries out `call.job`, which is stored, from wherever its records show that it had come to.
// However it ends, every trial that `show` has been told of is in the database. `show` is called
// by one thread at a time, and must be quick. `share` gives the job's part of the device, up to 1.
absl::StatusOr<v1::TuneSummary> Tune(const Call& call, Assignment assignment,
                                     const ShowProgress& show,
                                     const std::function<double()>& share);

// How `call.job` ends, given its result. None if it is left for the next server.
std::optional<database::JobState> EndOf(const Call& call,
                                        const absl::StatusOr<v1::TuneSummary>& summary);

}  // namespace hone::server
