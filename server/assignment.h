// What a job is to do, from the request for it.
#pragma once

#include <string>
#include <vector>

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
  std::vector<std::string> hints;  // Points to try first, as records keep them.
  double began_seconds = 0;        // On its parent's clock, which its records keep.
};

// Checks the request, reads the rest of it, and stores its workload.
absl::StatusOr<Assignment> Assign(const Call& call, const v1::TuneRequest::Start& request);

// What the database needs to give the job to a later server, if any is to go on with it. Only
// a farm keeps a model.
std::optional<database::Request> PackRequest(const Call& call, v1::TuneRequest::Start request,
                                             const Inputs& inputs);

// As Assign, for a job that an earlier server stored.
absl::StatusOr<Assignment> Reassign(const Call& call, const database::JobRow& job);

}  // namespace hone::server
