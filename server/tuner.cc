#include "server/tuner.h"

#include <algorithm>
#include <cmath>
#include <map>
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
#include "server/final_timing.h"
#include "server/history.h"
#include "server/log.h"
#include "server/subject.h"
#include "server/tensors.h"

namespace hone::server {
namespace {

using database::Record;

constexpr double kDefaultBudgetSeconds = 10;
constexpr size_t kContendersKept = 16;

// The search is told a time that grows with this power of the code's size, so twice the code must
// gain 1.4%. Otherwise it drifts towards programs that are no faster and take long to build.
constexpr double kSizePenalty = 0.02;

absl::StatusOr<search::Limits> LimitsOf(const v1::TuneRequest::Start& request) {
  search::Limits limits;
  if (request.has_trials()) {
    if (request.trials() < 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("--trials must be at least 1, not ", request.trials()));
    }
    limits.trials = request.trials();
  }
  if (request.has_budget_seconds()) {
    if (!std::isfinite(request.budget_seconds()) || request.budget_seconds() <= 0) {
      return absl::InvalidArgumentError(absl::StrCat("--budget must be a finite time above 0, not ",
                                                     request.budget_seconds(), " s"));
    }
    limits.budget_seconds = request.budget_seconds();
  } else if (!limits.trials) {
    limits.budget_seconds = kDefaultBudgetSeconds;
  }
  return limits;
}

std::optional<search::Pace::GpuCosts> GpuCostsOf(const v1::Measurements& answer) {
  if (!answer.has_costs()) return std::nullopt;
  const v1::TrialCosts& costs = answer.costs();
  return {{costs.builders(), costs.build_seconds(), costs.check_seconds()}};
}

class Tuner {
 public:
  Tuner(const Call& call, const Subject& subject, const database::Job& job, search::Limits limits,
        v1::Context context)
      : call_(call),
        subject_(subject),
        key_(job.key),
        limits_(limits),
        context_(std::move(context)),
        work_(ir::CountWork(subject.kernel.program)),
        candidates_(subject, job.seed),
        pace_(limits, subject.target.cores) {}

  // Tells the search what earlier jobs found, and compiles the default.
  absl::Status Prepare();

  absl::StatusOr<v1::TuneSummary> Run(int64_t job, const ShowProgress& show);

 private:
  double Elapsed() const { return trials_ == 0 ? 0 : Now() - start_; }
  void Stamp(Record& record, double now) const;
  absl::Status TryBatch(double wait_seconds);
  absl::Status StoreTrials(std::vector<Candidate> batch, const v1::Measurements& answer);
  absl::Status Store(absl::Span<Candidate> candidates);
  void Observe(const Candidate& candidate, std::optional<double> seconds);
  void RankContenders();
  absl::StatusOr<std::vector<Record>> ChooseFinalists(int count);
  absl::Status Confirm();
  v1::TuneProgress Progress(const char* phase) const;
  v1::TuneSummary Summary() const;

  const Call& call_;
  const Subject& subject_;
  const database::Key key_;
  const search::Limits limits_;
  const v1::Context context_;
  const ir::Work work_;
  Candidates candidates_;
  search::Pace pace_;

  int64_t job_ = 0;
  double start_ = 0;  // Of the first trial.
  int trials_ = 0;
  int batches_ = 0;
  std::map<std::string, int> outcomes_;
  Record default_;
  double default_bytes_ = 0;  // Of its bitcode.
  Record best_;
  // This job's best programs. The first is timed again with each batch, as its yardstick.
  std::vector<Candidate> contenders_;
  std::string stopped_by_;  // Empty while the search goes on.
};

absl::Status Tuner::Prepare() {
  HONE_RETURN_IF_ERROR(Recall(call_.database, key_, candidates_.search()));
  return candidates_.PrepareDefault(call_.wanted);
}

absl::StatusOr<v1::TuneSummary> Tuner::Run(int64_t job, const ShowProgress& show) {
  job_ = job;
  // Progress is shown between turns, so that a client that has stopped reading holds up no other.
  while (stopped_by_.empty()) {
    show(Progress(trials_ == 0 ? "preparing" : "searching"));
    const double asked = Now();
    HONE_RETURN_IF_ERROR(
        call_.dispatcher.TakeTurn(call_.wanted, [&] { return TryBatch(Now() - asked); }));
  }
  show(Progress("confirming"));
  HONE_RETURN_IF_ERROR(call_.dispatcher.TakeTurn(call_.wanted, [&] { return Confirm(); }));
  return Summary();
}

void Tuner::Stamp(Record& record, double now) const {
  record.job = job_;
  record.key = key_;
  record.elapsed_seconds = now - start_;
}

absl::Status Tuner::TryBatch(double wait_seconds) {
  const double began = Now();
  const search::Pace::Batch plan = pace_.NextBatch(Elapsed());
  const auto time_left = [&] { return *plan.allowance - (Now() - began); };
  std::vector<Candidate> batch = candidates_.Take(
      plan.size, [&] { return call_.wanted().ok() && (!plan.allowance || time_left() > 0); });
  HONE_RETURN_IF_ERROR(call_.wanted());
  RankContenders();
  std::vector<Candidate> refused = candidates_.TakeRefused();
  HONE_RETURN_IF_ERROR(Store(absl::MakeSpan(refused)));
  if (batch.empty() || (plan.allowance && time_left() <= 0)) {
    stopped_by_ = pace_.OutOfTrials() ? "trials" : candidates_.exhausted() ? "exhausted" : "budget";
    return absl::OkStatus();
  }

  BlobSet blobs(call_.dispatcher.blobs());
  v1::Work work;
  v1::TrialsWork& trials = *work.mutable_trials();
  *trials.mutable_context() = context_;
  for (const Candidate& candidate : batch) {
    *trials.add_bitcodes() = blobs.Add(candidate.bitcode);
  }
  if (!contenders_.empty()) *trials.mutable_yardstick() = blobs.Add(contenders_.front().bitcode);
  trials.set_best_seconds(best_.seconds.value_or(0));
  if (plan.allowance) trials.set_allowance_seconds(std::max(time_left(), 1e-6));
  return call_.dispatcher.Perform(
      subject_.place(), std::move(work), call_.wanted,
      [&](const v1::Result& result) -> absl::Status {
        const double setup = result.trials().setup_seconds();
        const int before = trials_;
        if (before == 0) start_ = began + setup;
        HONE_RETURN_IF_ERROR(StoreTrials(std::move(batch), result.trials()));
        pace_.Observe({trials_ - before, Now() - began - setup, setup, wait_seconds,
                       GpuCostsOf(result.trials())},
                      default_.seconds.value_or(0), best_.seconds.value_or(0));
        if (trials_ == before) stopped_by_ = "budget";
        return absl::OkStatus();
      });
}

absl::Status Tuner::StoreTrials(std::vector<Candidate> batch, const v1::Measurements& answer) {
  HONE_RETURN_IF_ERROR(CheckCount(answer, batch.size()));
  ++batches_;
  if (!contenders_.empty() && answer.yardstick_seconds() > 0) {
    Observe(contenders_.front(), answer.yardstick_seconds());
  }
  std::vector<Candidate> tried;
  for (int n = 0; n < answer.measurements_size(); ++n) {
    if (answer.measurements(n).outcome() == v1::OUTCOME_UNSPECIFIED) {
      candidates_.PutBack(std::move(batch[n]));
    } else {
      SetMeasurement(tried.emplace_back(std::move(batch[n])).record, answer.measurements(n));
    }
  }
  HONE_RETURN_IF_ERROR(Store(absl::MakeSpan(tried)));
  for (Candidate& candidate : tried) {
    const Record& record = candidate.record;
    if (++trials_ == 1) default_ = record;
    if (!record.seconds) continue;
    if (!best_.seconds || record.seconds < best_.seconds) best_ = record;
    contenders_.push_back(std::move(candidate));
  }
  return absl::OkStatus();
}

// Gives their records ids, and tells the search.
absl::Status Tuner::Store(absl::Span<Candidate> candidates) {
  if (candidates.empty()) return absl::OkStatus();
  const double now = Now();
  std::vector<Record> records;
  for (const Candidate& candidate : candidates) Stamp(records.emplace_back(candidate.record), now);
  HONE_RETURN_IF_ERROR(call_.database.AddRecords(absl::MakeSpan(records)));
  for (size_t n = 0; n < records.size(); ++n) {
    const Record& record = candidates[n].record = std::move(records[n]);
    Observe(candidates[n], FastestSample(record));
    ++outcomes_[database::OutcomeName(record.outcome)];
  }
  return absl::OkStatus();
}

void Tuner::Observe(const Candidate& candidate, std::optional<double> seconds) {
  const double bytes = candidate.bitcode.size();
  if (default_bytes_ == 0) default_bytes_ = bytes;
  if (seconds) *seconds *= std::pow(bytes / default_bytes_, kSizePenalty);
  candidates_.search().Observe(candidate.point, {candidate.record.id, seconds, batches_});
}

void Tuner::RankContenders() {
  const std::vector<int64_t> ranking = candidates_.search().Ranking();
  std::ranges::sort(contenders_, {}, [&](const Candidate& contender) {
    return std::ranges::find(ranking, contender.record.id);
  });
  contenders_.resize(std::min(contenders_.size(), kContendersKept));
}

// The default first, if it works. A program may be listed twice.
absl::StatusOr<std::vector<Record>> Tuner::ChooseFinalists(int count) {
  std::vector<Record> records;
  if (default_.seconds) records.push_back(default_);
  for (const int64_t id : candidates_.search().Finalists(count)) {
    HONE_RETURN_IF_ERROR(call_.database.ForEachRecord(
        {.id = id}, [&](Record record) { records.push_back(std::move(record)); }));
  }
  HONE_ASSIGN_OR_RETURN(std::optional<Record> standing, call_.database.Standing(key_));
  if (standing) records.push_back(*std::move(standing));
  HONE_ASSIGN_OR_RETURN(std::optional<Record> best, call_.database.Best(key_));
  if (best) records.push_back(*std::move(best));
  return records;
}

absl::Status Tuner::Confirm() {
  const bool use_up = stopped_by_ == "budget";
  HONE_ASSIGN_OR_RETURN(const std::vector<Record> chosen,
                        ChooseFinalists(pace_.PlanFinal(Elapsed(), use_up).finalists));
  std::vector<Trial> finalists = CompileFinalists(subject_, key_, chosen);
  HONE_RETURN_IF_ERROR(call_.wanted());
  if (finalists.empty()) {
    return absl::InternalError(
        absl::StrCat("no candidate for kernel ", subject_.kernel.program.name,
                     " worked; the default's outcome is ", database::OutcomeName(default_.outcome),
                     ": ", default_.message));
  }
  const search::Pace::Final plan = pace_.PlanFinal(Elapsed(), use_up);
  if (!plan.fits && finalists.size() == 1 && finalists[0].record.id == default_.id) {
    return absl::OkStatus();
  }
  for (Trial& finalist : finalists) {
    if (finalist.record.id == 0) Stamp(finalist.record, Now());
  }
  HONE_ASSIGN_OR_RETURN(const Standings standings,
                        TimeFinalists(call_, subject_, context_, finalists, plan.allowance));
  for (size_t n = 0; n < finalists.size(); ++n) {
    const Record& before = finalists[n].record;
    const v1::Outcome after = standings.records[n].outcome;
    if (before.id == 0 || before.job != job_ || database::IsTransient(after)) continue;
    --outcomes_[database::OutcomeName(before.outcome)];
    ++outcomes_[database::OutcomeName(after)];
  }
  if (default_.seconds) default_ = standings.records[0];
  best_ = standings.records[standings.winner];
  return absl::OkStatus();
}

v1::TuneProgress Tuner::Progress(const char* phase) const {
  v1::TuneProgress progress;
  progress.set_job(std::to_string(job_));
  progress.set_phase(phase);
  progress.set_trials(trials_);
  progress.set_elapsed_seconds(Elapsed());
  if (limits_.budget_seconds) {
    progress.set_remaining_seconds(std::max(*limits_.budget_seconds - Elapsed(), 0.0));
  }
  if (default_.seconds) progress.set_default_seconds(*default_.seconds);
  if (best_.seconds) progress.set_best_seconds(*best_.seconds);
  progress.set_operations(work_.flops);
  progress.set_bytes(work_.bytes);
  return progress;
}

v1::TuneSummary Tuner::Summary() const {
  v1::TuneSummary summary;
  summary.set_job(std::to_string(job_));
  summary.set_device(subject_.device->name());
  summary.set_elapsed_seconds(Elapsed());
  summary.set_trials(trials_);
  auto& outcomes = *summary.mutable_outcomes();
  for (const auto& [name, count] : outcomes_) {
    if (count > 0) outcomes[name] = count;
  }
  if (default_.seconds) summary.set_default_seconds(*default_.seconds);
  summary.set_best_seconds(*best_.seconds);
  summary.set_kernel(subject_.kernel.program.name);
  summary.set_threads(subject_.threads());
  summary.set_cache(CacheName(key_.cold));
  summary.set_record(std::to_string(best_.id));
  summary.set_stopped_by(stopped_by_);
  summary.set_operations(work_.flops);
  summary.set_bytes(work_.bytes);
  for (const auto& [name, value] : subject_.kernel.dims) (*summary.mutable_dims())[name] = value;
  return summary;
}

}  // namespace

absl::StatusOr<v1::TuneSummary> Tune(const Call& call, const v1::TuneRequest::Start& request,
                                     const ShowProgress& show) {
  HONE_ASSIGN_OR_RETURN(const search::Limits limits, LimitsOf(request));
  HONE_ASSIGN_OR_RETURN(Subject subject, Resolve(call, request.workload(), request.inputs()));
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_ASSIGN_OR_RETURN(Inputs inputs, ReadInputs(call, subject, request.inputs()));
  RequireDirectUnlessFinite(inputs, subject);
  const database::Job job{subject.Key(TimingWith(subject, inputs)), request.seed(),
                          limits.budget_seconds, limits.trials};
  BlobSet blobs(call.dispatcher.blobs());
  HONE_ASSIGN_OR_RETURN(v1::Context context,
                        MakeContext(call, subject, job.seed, std::move(inputs), blobs));
  HONE_RETURN_IF_ERROR(call.wanted());
  Tuner tuner(call, subject, job, limits, std::move(context));
  HONE_RETURN_IF_ERROR(tuner.Prepare());

  const Kernel& kernel = subject.kernel;
  HONE_RETURN_IF_ERROR(call.database.AddWorkload(
      {kernel.hash, request.workload().source(), kernel.program.name, kernel.dims}));
  HONE_ASSIGN_OR_RETURN(const int64_t id, call.database.StartJob(job));
  absl::StatusOr<v1::TuneSummary> summary = tuner.Run(id, show);
  Log(absl::StrCat(
      "job ", id, ", kernel ", kernel.program.name, ": ",
      summary.ok() ? absl::StrCat(summary->trials(), " trials") : summary.status().message()));
  HONE_RETURN_IF_ERROR(call.database.EndJob(id, summary.ok() ? database::JobEnd::kDone
                                                : call.wanted().ok()
                                                    ? database::JobEnd::kFailed
                                                    : database::JobEnd::kCancelled));
  return summary;
}

}  // namespace hone::server
