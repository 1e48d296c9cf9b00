#include "server/report.h"

#include <algorithm>
#include <set>

#include "core/ir/work.h"
#include "server/code.h"
#include "server/commands.h"
#include "server/queries.h"
#include "server/sought.h"

namespace hone::server {
namespace {

constexpr char kCeilings[] = R"(
kernel product(A: f32[N, N], B: const f32[N, N]) -> (C: f32[N, N]) {
  C[i, j] = sum[k < N](A[i, k] * B[k, j])
}
kernel copy(X: f32[N]) -> (Y: f32[N]) { Y[i] = X[i] }
)";
constexpr int64_t kProductOnCpu = 768;
constexpr int64_t kProductOnGpu = 2048;
// Past every cache.
constexpr double kMostCopiedBytes = 512 << 20;

// A device's description has no clock and no bandwidth, so these are timed.
absl::Status AddCeilings(const Call& call, v1::Workload workload, bool on_gpu,
                         v1::GetReportResponse& report) {
  if (!call.caller.Has(Role::kUser))
    return absl::PermissionDeniedError("a reader may time nothing");
  const auto time = [&](const char* kernel, int64_t size) {
    v1::BenchRequest::Start request;
    workload.set_source(kCeilings);
    workload.set_kernel(kernel);
    workload.clear_dims();
    (*workload.mutable_dims())["N"] = size;
    *request.mutable_workload() = workload;
    return Bench(call, request);
  };
  const double elements = std::clamp(report.bytes(), 8.0, kMostCopiedBytes) / 8;
  HONE_ASSIGN_OR_RETURN(const auto copy, time("copy", static_cast<int64_t>(elements)));
  workload.clear_cache();
  HONE_ASSIGN_OR_RETURN(const auto product,
                        time("product", on_gpu ? kProductOnGpu : kProductOnCpu));
  report.set_copy_rate(copy.bytes() / copy.seconds());
  report.set_product_rate(product.operations() / product.seconds());
  return absl::OkStatus();
}

absl::Status AddTrials(const Call& call, int64_t job, v1::GetReportResponse& report) {
  HONE_RETURN_IF_ERROR(
      call.database.ForEachRecord({.job = job}, [&](const database::Record& record) {
        v1::Record& trial = *report.add_trials();
        trial.set_id(std::to_string(record.id));
        trial.set_outcome(database::OutcomeName(record.outcome));
        if (record.seconds) trial.set_seconds(*record.seconds);
        if (record.elapsed_seconds) trial.set_elapsed_seconds(*record.elapsed_seconds);
        if (record.number == 1 && record.seconds) report.set_default_seconds(*record.seconds);
      }));
  std::reverse(report.mutable_trials()->pointer_begin(), report.mutable_trials()->pointer_end());
  HONE_ASSIGN_OR_RETURN(const std::vector<database::JobRow> jobs, call.database.Jobs({.id = job}));
  if (v1::TuneSummary summary;
      summary.ParseFromString(jobs.at(0).state.summary) && summary.has_default_seconds())
    report.set_default_seconds(summary.default_seconds());
  report.set_job(std::to_string(job));
  return absl::OkStatus();
}

absl::Status AddBests(const Call& call, const database::Key& own,
                      const std::optional<Kernel>& asked, v1::GetReportResponse& report) {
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

}  // namespace

absl::StatusOr<v1::GetReportResponse> GetReport(const Call& call,
                                                const v1::GetReportRequest& request) {
  v1::RecordFilter filter;
  filter.set_job(request.job());
  filter.set_outcome("ok");
  HONE_ASSIGN_OR_RETURN(const Sought sought, Seek(call, request.workload(), filter));
  HONE_ASSIGN_OR_RETURN(const auto ids,
                        call.database.List(sought.scope, database::Order::kNewest, 1));
  HONE_ASSIGN_OR_RETURN(const auto newest, call.database.Records({.id = ids.empty() ? 0 : ids[0]}));
  if (newest.empty()) {
    return absl::FailedPreconditionError(
        "there is no timed record to report on; run `hone tune` first");
  }
  const database::Key& key = newest[0].key;
  v1::GetReportResponse report;
  HONE_RETURN_IF_ERROR(AddTrials(call, newest[0].job, report));
  HONE_RETURN_IF_ERROR(AddBests(call, key, sought.kernel, report));

  HONE_ASSIGN_OR_RETURN(const database::Workload stored, call.database.GetWorkload(key.workload));
  v1::ShowRequest show;
  v1::Workload& workload = *show.mutable_workload();
  workload = sought.kernel ? request.workload() : ToMessage(stored);
  workload.set_device(report.best().device());
  if (key.threads > 0) workload.set_threads(key.threads);
  workload.set_cache(key.cold ? v1::CACHE_COLD : v1::CACHE_WARM);
  show.mutable_schedule()->set_text(report.best().schedule());
  show.set_form(v1::FORM_LOOPS);
  const absl::StatusOr<v1::ShowResponse> loops = Show(call, show);
  report.set_loops(loops.ok() ? loops->text() : std::string(loops.status().message()));

  HONE_ASSIGN_OR_RETURN(const Kernel kernel, CompileKernel(workload));
  const ir::Work work = ir::CountWork(kernel.program);
  report.set_operations(work.flops);
  report.set_bytes(work.bytes);
  report.set_untimed_reason(
      std::string(AddCeilings(call, workload, key.threads == 0, report).message()));
  HONE_RETURN_IF_ERROR(call.wanted());
  return report;
}

}  // namespace hone::server
