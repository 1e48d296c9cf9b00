// The database's jobs.
#include <string_view>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "database/database.h"
#include "database/sql.h"

namespace hone::database {
namespace {

// SQLite holds at most a gigabyte in a row.
constexpr size_t kPieceBytes = 16 << 20;

constexpr char kSelectJobs[] = R"sql(
SELECT jobs.id, user, token, kernel, fingerprint, name, started, parent, state,
       coalesce(trials, (SELECT count(*) FROM records WHERE outcome != 'invalid' AND job IN
                         (SELECT id FROM jobs AS kin WHERE kin.id = jobs.id OR kin.parent = jobs.id))),
       summary, code, message, dims
FROM jobs
JOIN workloads ON workloads.id = workload
JOIN devices ON devices.id = device
LEFT JOIN requests ON requests.job = jobs.id
WHERE true)sql";

JobRow ReadJob(Row row) {
  JobRow job{.id = row.Integer(),
             .user = row.Text(),
             .token = row.Integer(),
             .kernel = row.Text(),
             .fingerprint = row.Text(),
             .device = row.Text(),
             .started = row.Integer(),
             .parent = row.Integer(),
             .state = {.name = row.Text(), .trials = row.Integer(), .summary = row.Text()}};
  const auto code = static_cast<absl::StatusCode>(row.Integer());
  job.state.error = {code, row.Text()};
  ReadDims(row.Text(), job);
  return job;
}

absl::Status InsertRequest(Connection& connection, int64_t job, const Request& request) {
  HONE_RETURN_IF_ERROR(connection.Execute("INSERT INTO requests VALUES (?, ?, ?)",
                                          {job, request.farm, Bytes{request.start}}));
  for (const auto& [name, bytes] : request.inputs) {
    // An empty input has a row too.
    for (size_t at = 0; at <= bytes.size(); at += kPieceBytes) {
      HONE_RETURN_IF_ERROR(
          connection.Execute("INSERT INTO inputs VALUES (?, ?, ?)",
                             {job, name, Bytes{std::string_view(bytes).substr(at, kPieceBytes)}}));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int64_t> Database::StartJob(const Job& job, const Request* request) {
  int64_t id = 0;
  HONE_RETURN_IF_ERROR(Change([&](Connection& connection) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(
        id,
        connection.Insert(
            absl::StrCat(
                "INSERT INTO jobs (workload, device, threads, timing, cold, direct, "
                "seed, budget_seconds, trial_limit, user, token, request_id, parent, state, uid) "
                "VALUES (",
                kWorkloadId, ", ", kDeviceId,
                ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, lower(hex(randomblob(16))))"),
            {job.key.workload, job.key.device, job.key.threads, job.key.timing, job.key.cold,
             job.key.direct, static_cast<int64_t>(job.seed), Nullable(job.budget_seconds),
             Nullable(job.trial_limit), job.user, Nullable(job.token), Nullable(job.request_id),
             Nullable(job.parent), kRunning}));
    return request == nullptr ? absl::OkStatus() : InsertRequest(connection, id, *request);
  }));
  return id;
}

absl::StatusOr<Request> Database::GetRequest(int64_t job) {
  Request request;
  HONE_RETURN_IF_ERROR(Query("SELECT farm, start FROM requests WHERE job = ?", {job},
                             [&](Row row) { request = {row.Integer() != 0, row.Text()}; }));
  HONE_RETURN_IF_ERROR(
      Query("SELECT name, piece FROM inputs WHERE job = ? ORDER BY rowid", {job}, [&](Row row) {
        std::string& bytes = request.inputs[row.Text()];
        bytes += row.Text();
      }));
  return request;
}

absl::Status Database::EndJob(int64_t id, const JobState& state) {
  HONE_RETURN_IF_ERROR(Change([&](Connection& connection) -> absl::Status {
    HONE_RETURN_IF_ERROR(connection.Execute("DELETE FROM requests WHERE job = ?", {id}));
    return connection.Execute(
        "UPDATE jobs SET state = ?, trials = ?, summary = ?, code = ?, message = ? WHERE id = ?",
        {state.name, state.trials, Bytes{state.summary}, state.error.raw_code(),
         std::string(state.error.message()), id});
  }));
  Checkpoint().IgnoreError();  // The log keeps what there is no room for.
  return absl::OkStatus();
}

absl::StatusOr<std::vector<JobRow>> Database::Jobs(const JobFilter& filter) {
  Selection selection{kSelectJobs};
  selection.Narrow("jobs.id", filter.id);
  if (!filter.id) selection.sql += " AND parent IS NULL";
  selection.Narrow("user", filter.user);
  selection.Narrow("request_id", filter.request_id);
  selection.Narrow("farm", filter.resumed_by_farm);
  selection.NewestFirst("jobs.id", filter.limit);
  std::vector<JobRow> jobs;
  HONE_RETURN_IF_ERROR(
      Query(selection.sql, selection.values, [&](Row row) { jobs.push_back(ReadJob(row)); }));
  return jobs;
}

}  // namespace hone::database
