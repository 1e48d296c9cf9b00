// The tuning job of a library that has parts. Every part is checked and timed, then some are tuned,
// a slice of the budget at a time, and last the whole is checked and timed. A lone kernel's
// versions each have a slice before all that. Each visit to a part is a job of its own in the
// database, whose parent is the whole's.
#pragma once

#include "server/tuner.h"

namespace hone::server {

// As Tune.
absl::StatusOr<v1::TuneSummary> TuneDesign(const Call& call, Assignment assignment,
                                           const ShowProgress& show,
                                           const std::function<double()>& share);

}  // namespace hone::server
