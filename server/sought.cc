#include "server/sought.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/design.h"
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

// Those that the model has on any of the scope's devices, by default or by its records there.
absl::Status AddKernelsOfModel(const Call& call, Sought& sought) {
  const std::shared_ptr<const ir::Model> model = sought.kernels[0].model;
  const std::string name = sought.kernels[0].program.name;
  database::Scope& scope = sought.scope;
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, call.database.Devices());
  std::vector<graph::Choices> divided;
  for (const v1::Device& device : devices) {
    if (scope.device && scope.device != device.fingerprint()) continue;
    HONE_ASSIGN_OR_RETURN(
        std::vector<database::Record> records,
        call.database.Records({.workload = scope.workload, .device = device.fingerprint()}));
    records.emplace_back();  // It has the default choices.
    for (const database::Record& record : records) {
      const graph::Choices choices = ChoicesIn(record, ToTarget(device.target()));
      if (std::ranges::contains(divided, choices)) continue;
      HONE_RETURN_IF_ERROR(call.wanted());
      for (ir::Program& program : graph::Divide(*model, divided.emplace_back(choices)).kernels) {
        program.name = absl::StrCat(name, ".", program.name);
        scope.parts.insert(sought.kernels.emplace_back(KernelOf(std::move(program))).hash);
      }
    }
  }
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
  if (!workload.source().empty() || !workload.file().empty() || workload.has_model()) {
    HONE_RETURN_IF_ERROR(CheckModelSize(call, workload));
    HONE_ASSIGN_OR_RETURN(sought.kernels.emplace_back(), CompileKernel(workload));
    scope.workload = sought.kernels[0].hash;
    if (workload.has_model()) HONE_RETURN_IF_ERROR(AddKernelsOfModel(call, sought));
  } else {
    if (!workload.kernel().empty()) scope.kernel = workload.kernel();
    scope.dims.insert(workload.dims().begin(), workload.dims().end());
  }
  return sought;
}

}  // namespace hone::server
