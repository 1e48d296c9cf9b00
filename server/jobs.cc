#include "server/jobs.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "log/log.h"
#include "log/printable.h"
#include "server/design_tuner.h"
#include "server/queries.h"
#include "server/ranges.h"
#include "server/tuner.h"

namespace hone::server {
namespace {

using database::JobRow;
using database::JobState;

// Of a farm's jobs' threads, so that calls are answered while every core compiles.
constexpr int kNiceness = 10;

v1::TuneAccepted Accepted(const JobRow& row) {
  v1::TuneAccepted accepted;
  accepted.set_job(std::to_string(row.id));
  accepted.set_device(row.device);
  return accepted;
}

// `live` may be null. It knows better than a row that says that it is running.
v1::Job ToMessage(JobRow row, const LiveJob* live) {
  v1::Job job;
  if (live != nullptr && row.state.name == database::kRunning) {
    const v1::TuneProgress progress = live->progress();
    if (progress.has_best_seconds()) job.set_best_seconds(progress.best_seconds());
    row.state = live->end().value_or(row.state);
  }
  job.set_id(std::to_string(row.id));
  job.set_state(row.state.name);
  job.set_trials(row.state.trials);
  job.set_user(row.user);
  job.set_kernel(row.kernel);
  SetDimensions(row, job);
  job.set_device(row.device);
  if (v1::TuneSummary summary; summary.ParseFromString(row.state.summary) && summary.trials() > 0) {
    job.set_best_seconds(summary.best_seconds());
  }
  job.set_message(Printable(std::string(row.state.error.message())));
  job.set_started(FormatTime(row.started));
  return job;
}

absl::StatusOr<v1::TuneSummary> Result(int64_t id, const JobState& state) {
  HONE_RETURN_IF_ERROR(state.error);
  v1::TuneSummary summary;
  if (!state.summary.empty() && summary.ParseFromString(state.summary)) return summary;
  return absl::FailedPreconditionError(absl::StrCat(
      "job ", id,
      state.name == database::kRunning
          ? " was left by the other kind of server, local or `hone serve`, and waits for that"
          : absl::StrCat(" is ", state.name, ", and left no summary")));
}

}  // namespace

Jobs::Jobs(database::Database& database, Dispatcher& dispatcher, Activity& activity)
    : database_(database), dispatcher_(dispatcher), activity_(activity) {}

// The threads need the mutex, and the jobs' shares, until they end.
Jobs::~Jobs() {
  std::map<int64_t, std::jthread> threads;
  const absl::MutexLock lock(&mutex_);
  threads.swap(threads_);
}

absl::Status Jobs::Resume(const Tokens& tokens) {
  HONE_ASSIGN_OR_RETURN(const std::vector<JobRow> rows,
                        database_.Jobs({.resumed_by_farm = dispatcher_.settings().farm}));
  const absl::MutexLock lock(&mutex_);
  for (const JobRow& row : rows | std::views::reverse) {
    Log("job_resumed", {{"job", row.id}, {"trials", row.state.trials}});
    Launch(row, *tokens.Find(row.token), std::nullopt);
  }
  return absl::OkStatus();
}

// Gives the job that the request has started already, if it has. Fails if it may start none.
absl::StatusOr<std::optional<v1::TuneAccepted>> Jobs::Admit(const Call& call,
                                                            const std::string& request_id) {
  const std::string& user = call.caller.user;
  HONE_ASSIGN_OR_RETURN(const std::vector<JobRow> earlier,
                        database_.Jobs({.user = user, .request_id = request_id}));
  if (!earlier.empty()) return Accepted(earlier.front());
  const int running = std::ranges::count_if(live_ | std::views::values, [&](const auto& live) {
    return live->row().user == user && !live->ended();
  });
  if (running < call.settings().most_jobs) return std::nullopt;
  return absl::ResourceExhaustedError(
      absl::StrCat("this farm's limit on one user's jobs is ", call.settings().most_jobs, ", and ",
                   user, " has that many running; wait for one, or cancel it"));
}

absl::StatusOr<v1::TuneAccepted> Jobs::Submit(const Call& call, v1::TuneRequest::Start request) {
  const std::string request_id = request.request_id();
  {
    const absl::MutexLock lock(&mutex_);
    HONE_ASSIGN_OR_RETURN(const auto earlier, Admit(call, request_id));
    if (earlier) return *earlier;
  }
  HONE_ASSIGN_OR_RETURN(Assignment assignment, Assign(call, request));
  const std::optional<database::Request> stored =
      PackRequest(call, std::move(request), assignment.inputs);
  HONE_RETURN_IF_ERROR(call.wanted());

  const absl::MutexLock lock(&mutex_);
  HONE_ASSIGN_OR_RETURN(const auto meanwhile, Admit(call, request_id));
  if (meanwhile) return *meanwhile;
  HONE_ASSIGN_OR_RETURN(const int64_t id,
                        database_.StartJob(assignment.job, stored ? &*stored : nullptr));
  const Subject& subject = assignment.subject;
  const JobRow row{.id = id,
                   .user = call.caller.user,
                   .fingerprint = subject.fingerprint(),
                   .device = subject.device->name()};
  Log("job_started", {{"job", id},
                      {"user", row.user},
                      {"kernel", subject.kernel.program.name},
                      {"device", row.device}});
  Launch(row, call.caller, std::move(assignment));
  return Accepted(row);
}

void Jobs::Launch(JobRow row, const Caller& caller, std::optional<Assignment> assignment) {
  const int64_t id = row.id;
  const auto live = live_[id] = std::make_shared<LiveJob>(std::move(row), caller);
  const bool counted = activity_.BeginCall();
  threads_[id] = std::jthread([=, this, assignment = std::move(assignment)]() mutable {
    if (dispatcher_.settings().farm) nice(kNiceness);
    std::optional<JobState> end = Run(*live, std::move(assignment));
    if (end) live->stored = database_.EndJob(id, *end).ok();
    if (counted) activity_.EndCall();
    if (end) live->End(*std::move(end));
  });
}

// None if it is left for the next server.
std::optional<JobState> Jobs::Run(LiveJob& live, std::optional<Assignment> assignment) {
  const Call call{database_,
                  dispatcher_,
                  live.caller(),
                  [&] {
                    HONE_RETURN_IF_ERROR(live.Standing());
                    return activity_.Standing();
                  },
                  /*read=*/nullptr,
                  live.row().id};
  const auto summary = [&]() -> absl::StatusOr<v1::TuneSummary> {
    if (!assignment) {
      HONE_ASSIGN_OR_RETURN(assignment, Reassign(call, live.row()));
    }
    return (assignment->subject.kernel.has_parts() ? TuneDesign : Tune)(
        call, *std::move(assignment),
        [&](const v1::TuneProgress& progress) { trials_ += live.Show(progress); },
        [&] { return Share(live.row()); });
  }();

  std::optional<JobState> end = EndOf(call, summary);
  if (!end) return std::nullopt;
  if (!summary.ok()) end->trials = std::max<int64_t>(end->trials, live.progress().trials());
  Log("job_ended", {{"job", call.job},
                    {"state", end->name},
                    {"trials", end->trials},
                    {"message", end->error.message()}});
  const absl::MutexLock lock(&mutex_);
  ++ended_[end->name];
  return end;
}

// The users of a device have equal parts, which their jobs divide.
double Jobs::Share(const JobRow& job) {
  const absl::MutexLock lock(&mutex_);
  std::map<std::string_view, int> jobs_by_user;
  for (const auto& [id, live] : live_) {
    if (live->row().fingerprint == job.fingerprint && !live->ended())
      ++jobs_by_user[live->row().user];
  }
  return 1.0 / (jobs_by_user.size() * jobs_by_user.at(job.user));
}

absl::StatusOr<std::pair<JobRow, std::shared_ptr<LiveJob>>> Jobs::Find(const std::string& id) {
  if (int64_t number; absl::SimpleAtoi(id, &number)) {
    const absl::MutexLock lock(&mutex_);
    HONE_ASSIGN_OR_RETURN(std::vector<JobRow> rows, database_.Jobs({.id = number}));
    const auto live = live_.find(number);
    if (!rows.empty()) {
      return std::pair(std::move(rows.front()), live == live_.end() ? nullptr : live->second);
    }
  }
  return absl::NotFoundError(absl::StrCat("there is no job '", absl::CHexEscape(id), "'"));
}

absl::StatusOr<v1::TuneSummary> Jobs::Watch(
    const Call& call, const std::string& id,
    const std::function<void(const v1::TuneProgress&)>& show) {
  HONE_ASSIGN_OR_RETURN(auto found, Find(id));
  auto& [row, live] = found;
  if (live != nullptr) {
    HONE_ASSIGN_OR_RETURN(row.state, live->Follow(call.wanted, show));
    HONE_RETURN_IF_ERROR(call.caller.Standing());
  }
  return Result(row.id, row.state);
}

absl::StatusOr<v1::ListJobsResponse> Jobs::List(const v1::ListJobsRequest& request) {
  database::JobFilter filter;
  HONE_ASSIGN_OR_RETURN(filter.limit, LimitOf(request));
  std::map<int64_t, std::shared_ptr<LiveJob>> live;
  {
    const absl::MutexLock lock(&mutex_);
    live = live_;
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<JobRow> rows, database_.Jobs(filter));
  v1::ListJobsResponse response;
  for (const JobRow& row : rows) {
    *response.add_jobs() = ToMessage(row, live.contains(row.id) ? live.at(row.id).get() : nullptr);
  }
  return response;
}

absl::StatusOr<v1::Job> Jobs::Cancel(const Call& call, const std::string& id) {
  HONE_ASSIGN_OR_RETURN(auto found, Find(id));
  auto& [row, live] = found;
  const Caller& caller = call.caller;
  if (row.user != caller.user && !caller.Has(Role::kAdmin)) {
    return absl::PermissionDeniedError(absl::StrCat("job ", row.id, " is ", row.user,
                                                    "'s, so only they or an admin may cancel it"));
  }
  if (live != nullptr) {
    live->Cancel(caller.user);
    HONE_ASSIGN_OR_RETURN(row.state, live->Follow(call.wanted, [](const auto&) {}));
  } else if (row.state.name == database::kRunning) {
    row.state.name = "cancelled";
    row.state.error = CancelledBy(row.id, caller.user);
    HONE_RETURN_IF_ERROR(database_.EndJob(row.id, row.state));
  }
  return ToMessage(row, nullptr);
}

void Jobs::Tend() {
  const absl::MutexLock lock(&mutex_);
  for (auto next = live_.begin(); next != live_.end();) {
    const auto job = next++;
    const auto& [id, live] = *job;
    if (!live->ended() || (!live->stored && !database_.EndJob(id, *live->end()).ok())) continue;
    threads_.erase(id);
    live_.erase(job);
  }
}

Jobs::Totals Jobs::totals() {
  const absl::MutexLock lock(&mutex_);
  return {std::ranges::count_if(live_ | std::views::values,
                                [](const auto& live) { return !live->ended(); }),
          trials_, ended_};
}

}  // namespace hone::server
