// Which records a request means.
#pragma once

#include <vector>

#include "server/subject.h"

namespace hone::server {

struct Sought {
  database::Scope scope;
  // If the request has a source or a model: that, and then its parts.
  std::vector<Kernel> kernels;
};

// As ListRecordsRequest says.
absl::StatusOr<Sought> Seek(const Call& call, const v1::Workload& workload,
                            const v1::RecordFilter& filter);

}  // namespace hone::server
