#include "server/sought.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/devices.h"

namespace hone::server {
namespace {

absl::Status Narrow(const Call& call, const v1::RecordFilter& filter, database::Scope& scope) {
  if (!filter.outcome().empty()) {
    const v1::Outcome outcome = database::OutcomeNamed(filter.outcome());
    if (outcome == v1::OUTCOME_UNSPECIFIED) {
      std::string message = absl::StrCat("there is no outcome '", filter.outcome(), "'; they are");
      for (int each = v1::OUTCOME_UNSPECIFIED + 1; each <= v1::Outcome_MAX; ++each)
        absl::StrAppend(&message, " ", database::OutcomeName(static_cast<v1::Outcome>(each)));
      return absl::InvalidArgumentError(message);
    }
    scope.outcome = database::OutcomeName(outcome);
  }
  if (!filter.job().empty()) {
    if (!absl::SimpleAtoi(filter.job(), &scope.job.emplace())) scope.job = 0;
    HONE_ASSIGN_OR_RETURN(const auto jobs, call.database.Jobs({.id = scope.job}));
    if (jobs.empty())
      return absl::NotFoundError(absl::StrCat("there is no job '", filter.job(), "'"));
  }
  if (!(filter.newer_than_seconds() >= 0 && filter.older_than_seconds() >= 0)) {
    return absl::InvalidArgumentError("an age cannot be negative");
  }
  const auto ago = [](double seconds) {
    return absl::ToUnixSeconds(absl::Now() - absl::Seconds(seconds));
  };
  if (filter.has_newer_than_seconds()) scope.since = ago(filter.newer_than_seconds());
  if (filter.has_older_than_seconds()) scope.until = ago(filter.older_than_seconds());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Sought> Seek(const Call& call, const v1::Workload& workload,
                            const v1::RecordFilter& filter) {
  Sought sought;
  database::Scope& scope = sought.scope;
  HONE_RETURN_IF_ERROR(Narrow(call, filter, scope));
  if (workload.has_threads()) {
    HONE_RETURN_IF_ERROR(CheckThreads(workload.threads()));
    scope.threads = workload.threads();
  }
  if (workload.cache() != v1::CACHE_UNSPECIFIED) scope.cold = workload.cache() == v1::CACHE_COLD;
  scope.without_winograd = workload.direct();
  if (!workload.device().empty()) {
    HONE_ASSIGN_OR_RETURN(const NamedDevice found, FindDevice(call, workload.device()));
    scope.device = found.device.fingerprint();
    if (found.device.target().has_gpu()) scope.threads.reset();
  }
  if (!workload.source().empty() || !workload.file().empty()) {
    HONE_ASSIGN_OR_RETURN(sought.kernel, CompileKernel(workload));
    scope.workload = sought.kernel->hash;
  } else {
    if (!workload.kernel().empty()) scope.kernel = workload.kernel();
    scope.dims.insert(workload.dims().begin(), workload.dims().end());
  }
  return sought;
}

}  // namespace hone::server
