// Which records a request means.
#pragma once

#include <optional>

#include "server/subject.h"

namespace hone::server {

struct Sought {
  database::Scope scope;
  std::optional<Kernel> kernel;  // If the request has its source.
};

// As ListRecordsRequest says.
absl::StatusOr<Sought> Seek(const Call& call, const v1::Workload& workload,
                            const v1::RecordFilter& filter);

}  // namespace hone::server
