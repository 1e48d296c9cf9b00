#include "server/report.h"

#include <algorithm>
#include <set>

#include "core/ir/work.h"
#include "server/definition.h"
#include "server/profile.h"
#include "server/queries.h"
#include "server/sizes.h"
#include "server/sought.h"

namespace hone::server {
namespace {

constexpr double kReportCeilingSeconds = 0.5;

absl::Status AddCeilings(const Call& call, const Subject& subject, v1::GetReportResponse& report) {
  if (!call.caller.Has(Role::kUser))
    return absl::PermissionDeniedError("a reader may time nothing");
  HONE_ASSIGN_OR_RETURN(const double copy,
                        TimeCopy(call, subject, report.bytes(), kReportCeilingSeconds));
  HONE_ASSIGN_OR_RETURN(const double product, TimeProduct(call, subject, kReportCeilingSeconds));
  report.set_copy_rate(copy);
  report.set_product_rate(product);
  return absl::OkStatus();
}

// The newest job with a timed record in the scope, and that record's key. A library's job stands
// for those of its parts, unless the request picks out one of them.
absl::StatusOr<database::Record> FindNewest(const Call& call, database::Scope scope) {
  scope.parts.clear();
  HONE_ASSIGN_OR_RETURN(const auto ids, call.database.List(scope, database::Order::kNewest, 1));
  HONE_ASSIGN_OR_RETURN(auto newest, call.database.Records({.id = ids.empty() ? 0 : ids[0]}));
  if (newest.empty()) {
    return absl::FailedPreconditionError(
        "there is no timed record to report on; run `hone tune` first");
  }
  if (scope.workload || scope.job == newest[0].job) return newest[0];
  HONE_ASSIGN_OR_RETURN(const auto jobs, call.database.Jobs({.id = newest[0].job}));
  if (scope.kernel) {
    // A lone kernel's versions have its name.
    HONE_ASSIGN_OR_RETURN(const auto parent, call.database.Jobs({.id = jobs.at(0).parent}));
    if (parent.empty() || parent[0].kernel != scope.kernel) return newest[0];
  }
  HONE_ASSIGN_OR_RETURN(const auto whole, call.database.Records({.job = jobs.at(0).parent}));
  return whole.empty() ? newest[0] : whole[0];
}

absl::Status AddTrials(const Call& call, int64_t job, bool has_parts,
                       v1::GetReportResponse& report) {
  HONE_RETURN_IF_ERROR(
      call.database.ForEachRecord({.job = job}, [&](const database::Record& record) {
        v1::Record& trial = *report.add_trials();
        trial.set_id(std::to_string(record.id));
        trial.set_outcome(database::OutcomeName(record.outcome));
        if (record.seconds) trial.set_seconds(*record.seconds);
        if (record.elapsed_seconds) trial.set_elapsed_seconds(*record.elapsed_seconds);
        if (!has_parts && record.number == 1 && record.seconds)
          report.set_default_seconds(*record.seconds);
      }));
  std::reverse(report.mutable_trials()->pointer_begin(), report.mutable_trials()->pointer_end());
  HONE_ASSIGN_OR_RETURN(const std::vector<database::JobRow> jobs, call.database.Jobs({.id = job}));
  if (v1::TuneSummary summary; summary.ParseFromString(jobs.at(0).state.summary)) {
    if (summary.has_default_seconds()) report.set_default_seconds(summary.default_seconds());
    // The database has no more than this of a model.
    report.set_operations(summary.operations());
    report.set_bytes(summary.bytes());
    *report.mutable_kernels() = summary.kernels();
  }
  report.set_job(std::to_string(job));
  return absl::OkStatus();
}

absl::Status AddBests(const Call& call, const database::Key& own, absl::Span<const Kernel> asked,
                      v1::GetReportResponse& report) {
  HONE_ASSIGN_OR_RETURN(const auto keys, call.database.Keys({.workload = own.workload}));
  std::set<std::string> listed;
  for (const database::Key& key : keys) {
    HONE_ASSIGN_OR_RETURN(const std::optional<database::Record> best, call.database.Best(key));
    if (!best) continue;
    HONE_ASSIGN_OR_RETURN(v1::ListRecordsResponse found, Describe(call, {best->id}, asked));
    for (v1::Record& record : *found.mutable_records()) {
      if (key == own) *report.mutable_best() = record;
      record.clear_schedule();
      if (listed.insert(record.id()).second) *report.add_bests() = std::move(record);
    }
  }
  return absl::OkStatus();
}

// Or why the compiler refuses it.
std::string LoopsOfBest(const Call& call, const Subject& subject, const v1::Record& best) {
  v1::ScheduleFile file;
  file.set_text(best.schedule());
  const absl::StatusOr<Design> design = Draw(call, subject, &file);
  return design.ok() ? PrintLoops(*design) : std::string(design.status().message());
}

absl::Status AddKernels(const Call& call, const Subject& model, v1::GetReportResponse& report) {
  HONE_ASSIGN_OR_RETURN(const Design design, Draw(call, model, nullptr));
  std::vector<std::optional<double>> seconds;
  for (const Part& part : design.parts) {
    HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> best, FindBest(call, part.subject));
    seconds.push_back(best ? best->record.seconds : std::nullopt);
  }
  std::optional<Ceilings> ceilings;
  if (report.has_product_rate()) {
    HONE_ASSIGN_OR_RETURN(ceilings, Ceilings::Time(call, model, design));
    ceilings->product_rate = report.product_rate();
  }
  *report.mutable_kernels() = MakeProfile(design, seconds, ceilings);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::GetReportResponse> GetReport(const Call& call,
                                                const v1::GetReportRequest& request) {
  v1::RecordFilter filter;
  filter.set_job(request.job());
  filter.set_outcome("ok");
  HONE_ASSIGN_OR_RETURN(Sought sought, Seek(call, request.workload(), filter));
  HONE_ASSIGN_OR_RETURN(const database::Record newest, FindNewest(call, sought.scope));
  const database::Key& key = newest.key;
  if (sought.kernels.empty()) {
    HONE_ASSIGN_OR_RETURN(const database::Workload stored, call.database.GetWorkload(key.workload));
    HONE_ASSIGN_OR_RETURN(sought.kernels.emplace_back(), CompileStored(stored));
  }
  const Kernel& kernel = sought.kernels[0];
  v1::GetReportResponse report;
  HONE_RETURN_IF_ERROR(AddTrials(call, newest.job, kernel.has_parts(), report));
  HONE_RETURN_IF_ERROR(AddBests(call, key, {&kernel, 1}, report));
  if (!kernel.program.stages.empty()) {
    const ir::Work work = TypicalWork(kernel.program);
    report.set_operations(work.flops);
    report.set_bytes(work.bytes);
  }

  v1::Workload conditions;
  conditions.set_device(report.best().device());
  if (key.threads > 0) conditions.set_threads(key.threads);
  conditions.set_cache(key.cold ? v1::CACHE_COLD : v1::CACHE_WARM);
  conditions.set_direct(key.direct);
  HONE_ASSIGN_OR_RETURN(const Subject subject, Situate(call, kernel, conditions));
  if (!kernel.is_model) report.set_loops(LoopsOfBest(call, subject, report.best()));
  report.set_untimed_reason(std::string(AddCeilings(call, subject, report).message()));
  if (kernel.model != nullptr || kernel.has_versions)
    HONE_RETURN_IF_ERROR(AddKernels(call, subject, report));
  HONE_RETURN_IF_ERROR(call.wanted());
  return report;
}

}  // namespace hone::server
