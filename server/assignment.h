// What a job is to do, from the request for it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "database/database.h"
#include "hone/v1/hone.pb.h"
#include "server/call.h"
#include "server/subject.h"
#include "server/tensors.h"

namespace hone::server {

struct Assignment {
  Subject subject;
  database::Job job;
  Inputs inputs;
};

// Checks the request, reads the rest of it, and stores its workload.
absl::StatusOr<Assignment> Assign(const Call& call, const v1::TuneRequest::Start& request);

// The same again, for a job that an earlier server stored.
absl::StatusOr<Assignment> Reassign(const Call& call, const database::JobRow& job);

}  // namespace hone::server
