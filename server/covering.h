// Finding a tuned range of sizes for a request that has only one size.
#pragma once

#include "absl/status/statusor.h"
#include "server/subject.h"

namespace hone::server {

// `subject` is what the other arguments gave. If it has no record, but would have one were some of
// its dimensions open over ranges that hold them, this is the subject with the narrowest of those,
// and its kernel's `sizes` are the request's. Otherwise it is `subject`.
absl::StatusOr<Subject> WidenToRecord(const Call& call, Subject subject,
                                      const v1::Workload& workload, const TensorHeaders& headers,
                                      const Inputs& inputs);

}  // namespace hone::server
