#include "server/sought.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/definition.h"
#include "server/devices.h"
#include "server/division.h"
#include "server/ranges.h"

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

// What the records of `whole` say of its parts on the scope's devices, and what the default does.
absl::StatusOr<std::vector<DesignSchedule>> SchedulesOf(const Call& call, const Kernel& whole,
                                                        const database::Scope& scope) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, call.database.Devices());
  std::vector<DesignSchedule> schedules;
  for (const v1::Device& device : devices) {
    if (scope.device && scope.device != device.fingerprint()) continue;
    HONE_ASSIGN_OR_RETURN(
        std::vector<database::Record> records,
        call.database.Records({.workload = whole.hash, .device = device.fingerprint()}));
    records.emplace_back();
    for (const database::Record& record : records)
      schedules.push_back(ScheduleIn(record, whole, ToTarget(device.target())));
  }
  return schedules;
}

absl::Status AddPartsOfWhole(const Call& call, Sought& sought) {
  const Kernel whole = sought.kernels[0];
  HONE_ASSIGN_OR_RETURN(std::vector<DesignSchedule> schedules,
                        SchedulesOf(call, whole, sought.scope));
  while (!schedules.empty()) {
    HONE_RETURN_IF_ERROR(call.wanted());
    const graph::Choices choices = schedules[0].choices;
    const auto alike = std::ranges::partition(
        schedules, [&](const DesignSchedule& stored) { return stored.choices != choices; });
    const graph::Graph graph = GraphOf(whole, choices);
    std::vector<std::set<ir::Box>> boxes(graph.kernels.size());
    for (const DesignSchedule& stored : alike) {
      for (const auto [all, own] : std::views::zip(boxes, BoxesIn(stored, whole, graph)))
        all.insert_range(own);
    }
    for (const auto [kernel, all] : std::views::zip(graph.kernels, boxes)) {
      for (const ir::Box& box : all) {
        Kernel& part = sought.kernels.emplace_back(VersionOf(whole, kernel, box));
        part.program.name = PartName(part, whole);
        sought.scope.parts.insert(part.hash);
      }
    }
    schedules.erase(alike.begin(), alike.end());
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
    if (sought.kernels[0].has_parts()) HONE_RETURN_IF_ERROR(AddPartsOfWhole(call, sought));
  } else {
    if (!workload.kernel().empty()) scope.kernel = workload.kernel();
    scope.dims.insert(workload.dims().begin(), workload.dims().end());
    for (const auto& [name, range] : RangesAs<database::Range>(workload.ranges())) {
      if (range.min == range.max) {
        scope.dims[name] = range.min;
      } else {
        scope.ranges[name] = range;
      }
    }
  }
  return sought;
}

}  // namespace hone::server
