// A model's tuning job. Every kernel is checked and timed, then some are tuned, a slice of the
// budget at a time, and last the whole model is checked and timed. Each visit to a kernel is a job
// of its own in the database, whose parent is the model's.
#pragma once

#include "server/tuner.h"

namespace hone::server {

// As Tune.
absl::StatusOr<v1::TuneSummary> TuneModel(const Call& call, Assignment assignment,
                                          const ShowProgress& show,
                                          const std::function<double()>& share);

}  // namespace hone::server
