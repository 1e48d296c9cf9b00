#include "server/tuner.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clock/clock.h"
#include "core/ir/work.h"
#include "core/search/pace.h"
#include "core/status/macros.h"
#include "server/candidates.h"
#include "server/cores.h"
#include "server/final_timing.h"
#include "server/lanes.h"
#include "server/tally.h"

namespace hone::server {
namespace {

using database::Record;

// For each worker of its share, a farm's job has this many batches under way, so that the next is
// compiled before a worker asks for it.
constexpr double kLanesPerWorker = 1.5;

// A farm's job does not wait for a batch that is this late: its worker may be lost.
constexpr double kLatestSeconds = 1;

search::Limits LimitsLeft(const database::Job& job, const Tally& tally) {
  search::Limits limits{.budget_seconds = job.budget_seconds};
  if (job.trial_limit) limits.trials = std::max<int>(*job.trial_limit - tally.trials, 0);
  return limits;
}

std::optional<search::Pace::GpuCosts> GpuCostsOf(const v1::Measurements& answer) {
  if (!answer.has_costs()) return std::nullopt;
  const v1::TrialCosts& costs = answer.costs();
  return {{costs.builders(), costs.build_seconds(), costs.check_seconds()}};
}

class Tuner {
 public:
  Tuner(const Call& call, const Assignment& assignment, v1::Context context, const Tally& tally,
        const ShowProgress& show)
      : call_(call),
        subject_(assignment.subject),
        job_(assignment.job),
        began_seconds_(assignment.began_seconds),
        hints_(assignment.hints),
        context_(std::move(context)),
        work_(TypicalWork(subject_.kernel.program)),
        show_(show),
        resumed_(tally.trials > 0),
        candidates_(subject_, job_.seed),
        tally_(tally),
        pace_(LimitsLeft(job_, tally), subject_.target.cores) {}

  absl::StatusOr<v1::TuneSummary> Run(const std::function<double()>& share);

 private:
  // A batch, from when it is planned until it is stored.
  struct Flight {
    search::Pace::Batch plan;
    double began;
    double due;  // On the job's clock.
    double turn_seconds;
    Candidates::Batch batch;
    double yardstick_seconds = 0;

    double time_left() const { return plan.allowance.value_or(kNever) - (Now() - began); }
  };

  double Elapsed() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return tally_.trials == 0 ? 0 : Now() - start_;
  }
  void Show(const char* phase) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ObserveCost(const search::Pace::Cost& cost) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Stamp(Record& record, double elapsed) const;

  int Width(double share);
  absl::StatusOr<bool> TryBatch(const Wanted& wanted, double turn_seconds);
  void Prepare(Flight& flight, const Wanted& wanted);
  absl::Status Measure(Flight& flight, const Wanted& wanted);
  absl::Status Accept(Flight& flight, const Done& done);
  absl::Status Store(absl::Span<Candidate> candidates);
  absl::StatusOr<std::vector<Record>> ChooseFinalists(int count, const Record& default_record);
  absl::Status Confirm(bool use_up);

  const Call& call_;
  const Subject& subject_;
  const database::Job& job_;
  const double began_seconds_;
  const absl::Span<const std::string> hints_;
  const v1::Context context_;
  const ir::Work work_;
  const ShowProgress& show_;
  const bool resumed_;
  Candidates candidates_;
  Turns line_{UsableCores()};  // So that its lanes do not crowd out its user's other jobs.

  absl::Mutex mutex_;
  Tally tally_ ABSL_GUARDED_BY(mutex_);
  search::Pace pace_ ABSL_GUARDED_BY(mutex_);
  double start_ ABSL_GUARDED_BY(mutex_) = 0;  // Of the first trial, moved on by any pause.
  std::optional<double> paused_ ABSL_GUARDED_BY(mutex_);  // When no worker was last seen.
  search::Pace::Company company_ ABSL_GUARDED_BY(mutex_) = {.workers = 1};
};

absl::StatusOr<v1::TuneSummary> Tuner::Run(const std::function<double()>& share) {
  HONE_RETURN_IF_ERROR(candidates_.Prepare(call_, job_.key, resumed_, hints_));
  {
    const absl::MutexLock lock(&mutex_);
    start_ = Now() - tally_.latest_seconds;
    ObserveCost({});
    Show(resumed_ ? "searching" : "preparing");
  }
  HONE_RETURN_IF_ERROR(RunLanes(
      call_.wanted, [&] { return Width(share()); },
      [&](const Wanted& wanted) -> absl::StatusOr<bool> {
        const double asked = Now();
        absl::StatusOr<bool> more;
        HONE_RETURN_IF_ERROR(call_.dispatcher.TakeTurn(
            wanted, [&] { return (more = TryBatch(wanted, Now() - asked)).status(); }));
        return more;
      }));

  std::string stopped_by = candidates_.exhausted() ? "exhausted" : "budget";
  {
    const absl::MutexLock lock(&mutex_);
    if (pace_.OutOfTrials()) stopped_by = "trials";
    Show("confirming");
  }
  HONE_RETURN_IF_ERROR(
      call_.dispatcher.TakeTurn(call_.wanted, [&] { return Confirm(stopped_by == "budget"); }));

  const absl::MutexLock lock(&mutex_);
  v1::TuneSummary summary = tally_.Summary(subject_);
  summary.set_elapsed_seconds(Elapsed());
  summary.set_stopped_by(stopped_by);
  summary.set_operations(work_.flops);
  summary.set_bytes(work_.bytes);
  return summary;
}

void Tuner::Show(const char* phase) {
  v1::TuneProgress progress = tally_.Progress();
  progress.set_phase(phase);
  progress.set_elapsed_seconds(Elapsed());
  if (job_.budget_seconds) {
    progress.set_remaining_seconds(std::max(*job_.budget_seconds - Elapsed(), 0.0));
  }
  progress.set_operations(work_.flops);
  progress.set_bytes(work_.bytes);
  show_(progress);
}

void Tuner::ObserveCost(const search::Pace::Cost& cost) {
  pace_.Observe(cost, tally_.default_record.seconds.value_or(0), tally_.best.seconds.value_or(0));
}

void Tuner::Stamp(Record& record, double elapsed) const {
  record.job = call_.job;
  record.key = job_.key;
  record.elapsed_seconds = began_seconds_ + elapsed;
}

// Also stops the clock while the device has no worker.
int Tuner::Width(double share) {
  if (!call_.settings().farm) return 1;
  const int workers = call_.dispatcher.CountTakers(subject_.place());
  const absl::MutexLock lock(&mutex_);
  const double now = Now();
  if (paused_) start_ += now - *paused_;
  if (paused_.has_value() != (workers == 0)) Show(workers == 0 ? "waiting" : "searching");
  paused_ = workers == 0 ? std::optional(now) : std::nullopt;
  company_.workers = std::max<int>(std::ceil(share * workers), 1);
  return pace_.HasBegun() ? std::max<int>(std::ceil(kLanesPerWorker * share * workers), 1) : 1;
}

// Gives whether the search should go on.
absl::StatusOr<bool> Tuner::TryBatch(const Wanted& wanted, double turn_seconds) {
  Flight flight{.turn_seconds = turn_seconds};
  HONE_RETURN_IF_ERROR(line_.Take(wanted, [&] {
    return call_.dispatcher.Compute(call_.caller.user, wanted, [&] {
      Prepare(flight, wanted);
      return wanted();
    });
  }));
  HONE_RETURN_IF_ERROR(Store(absl::MakeSpan(flight.batch.refused)));
  const bool worth_it = !flight.batch.ready.empty() && flight.time_left() > 0;
  bool late = false;
  const absl::Status status = !worth_it ? absl::OkStatus() : Measure(flight, [&] {
    HONE_RETURN_IF_ERROR(wanted());
    const absl::MutexLock lock(&mutex_);
    late = call_.settings().farm && Elapsed() > flight.due + kLatestSeconds;
    return late ? absl::CancelledError() : absl::OkStatus();
  });
  if (!late || !absl::IsCancelled(status)) HONE_RETURN_IF_ERROR(status);
  candidates_.Return(std::move(flight.batch), flight.yardstick_seconds);
  const absl::MutexLock lock(&mutex_);
  company_.pending_trials -= flight.plan.size;
  return worth_it;
}

void Tuner::Prepare(Flight& flight, const Wanted& wanted) {
  {
    const absl::MutexLock lock(&mutex_);
    flight.began = Now();
    flight.plan = pace_.NextBatch(Elapsed(), company_);
    flight.due = Elapsed() + flight.plan.allowance.value_or(kNever);
    company_.pending_trials += flight.plan.size;
  }
  flight.batch =
      candidates_.Take(flight.plan.size, [&] { return wanted().ok() && flight.time_left() > 0; });
}

absl::Status Tuner::Measure(Flight& flight, const Wanted& wanted) {
  BlobSet blobs(call_.dispatcher.blobs());
  v1::Work work;
  v1::TrialsWork& trials = *work.mutable_trials();
  *trials.mutable_context() = context_;
  for (const Candidate& candidate : flight.batch.ready) {
    *trials.add_bitcodes() = blobs.Add(candidate.bitcode);
  }
  if (flight.batch.yardstick)
    *trials.mutable_yardstick() = blobs.Add(flight.batch.yardstick->bitcode);
  if (flight.plan.allowance) trials.set_allowance_seconds(std::max(flight.time_left(), 1e-6));
  {
    const absl::MutexLock lock(&mutex_);
    trials.set_best_seconds(tally_.best.seconds.value_or(0));
  }
  return call_.dispatcher.Perform(subject_.OrderAt(subject_.place(), call_), std::move(work),
                                  wanted, [&](const Done& done) { return Accept(flight, done); });
}

absl::Status Tuner::Accept(Flight& flight, const Done& done) {
  const v1::Measurements& answer = done.result.trials();
  const double idle_seconds = done.waited_seconds + answer.setup_seconds();
  std::vector<Candidate>& batch = flight.batch.ready;
  for (size_t n = 0; n < batch.size(); ++n) {
    SetMeasurement(batch[n].record, answer.measurements(n), done.worker);
  }
  const auto untried = std::ranges::stable_partition(batch, [](const Candidate& candidate) {
    return candidate.record.outcome != v1::OUTCOME_UNSPECIFIED;
  });
  const int tried = untried.begin() - batch.begin();
  flight.yardstick_seconds = answer.yardstick_seconds();
  {
    const absl::MutexLock lock(&mutex_);
    if (tally_.trials == 0) {
      start_ = std::min(flight.began + idle_seconds, Now());
      paused_.reset();
    }
  }
  HONE_RETURN_IF_ERROR(Store(absl::MakeSpan(batch).first(tried)));

  const absl::MutexLock lock(&mutex_);
  ObserveCost({tried, std::max(Now() - flight.began - idle_seconds, 1e-6), answer.setup_seconds(),
               flight.turn_seconds, GpuCostsOf(answer)});
  company_.pending_trials -= tried;
  flight.plan.size -= tried;
  Show("searching");
  return absl::OkStatus();
}

// Gives their records ids.
absl::Status Tuner::Store(absl::Span<Candidate> candidates) {
  if (candidates.empty()) return absl::OkStatus();
  std::vector<Record> records;
  {
    const absl::MutexLock lock(&mutex_);
    const double elapsed = Now() - start_;
    for (const Candidate& candidate : candidates)
      Stamp(records.emplace_back(candidate.record), elapsed);
  }
  HONE_RETURN_IF_ERROR(call_.database.AddRecords(absl::MakeSpan(records)));
  const absl::MutexLock lock(&mutex_);
  for (size_t n = 0; n < records.size(); ++n)
    tally_.Add(candidates[n].record = std::move(records[n]));
  return absl::OkStatus();
}

// The default first, if it works. A program may be listed twice.
absl::StatusOr<std::vector<Record>> Tuner::ChooseFinalists(int count,
                                                           const Record& default_record) {
  std::vector<Record> records;
  if (default_record.seconds) records.push_back(default_record);
  for (const int64_t id : candidates_.Finalists(count)) {
    HONE_RETURN_IF_ERROR(call_.database.ForEachRecord(
        {.id = id}, [&](Record record) { records.push_back(std::move(record)); }));
  }
  HONE_ASSIGN_OR_RETURN(std::optional<Record> standing, call_.database.Standing(job_.key));
  if (standing) records.push_back(*std::move(standing));
  HONE_ASSIGN_OR_RETURN(std::optional<Record> best, call_.database.Best(job_.key));
  if (best) records.push_back(*std::move(best));
  return records;
}

// No lane is left, so nothing waits for the mutex.
absl::Status Tuner::Confirm(bool use_up) {
  const absl::MutexLock lock(&mutex_);
  const Record default_record = tally_.default_record;
  HONE_ASSIGN_OR_RETURN(
      const std::vector<Record> chosen,
      ChooseFinalists(pace_.PlanFinal(Elapsed(), use_up).finalists, default_record));
  std::vector<Trial> finalists = CompileFinalists(subject_, job_.key, chosen);
  HONE_RETURN_IF_ERROR(call_.wanted());
  if (finalists.empty()) {
    return absl::InternalError(
        absl::StrCat("no candidate for kernel ", subject_.kernel.program.name,
                     " worked; the default's outcome is ",
                     database::OutcomeName(default_record.outcome), ": ", default_record.message));
  }
  const search::Pace::Final plan = pace_.PlanFinal(Elapsed(), use_up);
  // With open dimensions a trial has not been checked at every size that matters.
  if (!plan.fits && finalists.size() == 1 && finalists[0].record.id == default_record.id &&
      context_.cases().empty()) {
    return absl::OkStatus();
  }
  for (Trial& finalist : finalists) {
    if (finalist.record.id == 0) Stamp(finalist.record, Elapsed());
  }
  HONE_ASSIGN_OR_RETURN(const Standings standings,
                        TimeFinalists(call_, subject_, context_, finalists, plan.allowance));
  tally_.Settle(finalists, standings);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::TuneSummary> Tune(const Call& call, Assignment assignment,
                                     const ShowProgress& show,
                                     const std::function<double()>& share) {
  BlobSet blobs(call.dispatcher.blobs());
  HONE_ASSIGN_OR_RETURN(
      v1::Context context,
      MakeContext(call, assignment.subject, TimedCases(assignment.subject.kernel.program),
                  assignment.job.seed, std::move(assignment.inputs), blobs));
  HONE_RETURN_IF_ERROR(call.wanted());
  HONE_ASSIGN_OR_RETURN(const Tally tally, Tally::Recover(call.database, call.job));
  return Tuner(call, assignment, std::move(context), tally, show).Run(share);
}

std::optional<database::JobState> EndOf(const Call& call,
                                        const absl::StatusOr<v1::TuneSummary>& summary) {
  if (summary.ok())
    return database::JobState{"done", summary->trials(), summary->SerializeAsString()};
  if (absl::IsUnavailable(call.wanted())) return std::nullopt;
  const auto rows = call.database.Jobs({.id = call.job});
  return database::JobState{.name = call.wanted().ok() ? "failed" : "cancelled",
                            .trials = rows.ok() && !rows->empty() ? rows->front().state.trials : 0,
                            .error = summary.status()};
}

}  // namespace hone::server
