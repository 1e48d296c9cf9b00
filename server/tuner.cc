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
#include "server/code.h"
#include "server/log.h"
#include "server/subject.h"
#include "server/tensors.h"

namespace hone::server {
namespace {

using database::Record;

constexpr double kDefaultBudgetSeconds = 10;
constexpr int kSuggestions = 4;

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

absl::Status CheckCount(const v1::Measurements& answer, size_t programs) {
  if (answer.measurements_size() == programs) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the worker gave ", answer.measurements_size(),
                                          " measurements of ", programs, " programs"));
}

void SetMeasurement(Record& record, const v1::Measurement& measurement) {
  record.outcome = measurement.outcome();
  record.seconds.reset();
  if (record.outcome == v1::OUTCOME_OK || record.outcome == v1::OUTCOME_SLOW) {
    record.seconds = measurement.seconds();
  }
  record.samples.assign(measurement.samples().begin(), measurement.samples().end());
  record.message = measurement.message();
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
  Record NewRecord(std::string steps, std::string point, std::string code_hash) const;
  absl::Status TryBatch(double wait_seconds);
  absl::Status StoreTrials(std::vector<Candidate>& batch, const v1::Measurements& answer);
  absl::StatusOr<std::vector<Record>> ChooseFinalists(int count);
  absl::Status Confirm();
  absl::Status StoreFinal(std::vector<Record>& records, const v1::Measurements& answer);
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
  std::map<std::string, int> outcomes_;
  Record default_;
  Record best_;
  std::string stopped_by_;  // Empty while the search goes on.
};

absl::Status Tuner::Prepare() {
  search::Search& search = candidates_.search();
  const search::Terrain& terrain = search.terrain();
  HONE_RETURN_IF_ERROR(call_.database.ForEachRecord(
      {.workload = key_.workload, .device = key_.device, .threads = key_.threads},
      [&](const Record& record) {
        if (record.key != key_ || record.compiler_version != emit::kCompilerVersion) return;
        if (record.outcome == v1::OUTCOME_TIMED_OUT ||
            record.outcome == v1::OUTCOME_OUT_OF_MEMORY) {
          return;  // It may do better this time.
        }
        search.Remember(terrain.Nearest(record.point), record.code_hash,
                        {record.id, record.seconds});
      }));
  // Winners on other devices, thread counts, inputs and versions say where to look.
  HONE_ASSIGN_OR_RETURN(
      const std::vector<Record> winners,
      call_.database.Records(
          {.workload = key_.workload, .winners_only = true, .limit = kSuggestions}));
  for (const Record& winner : winners) search.Suggest(terrain.Nearest(winner.point));
  HONE_ASSIGN_OR_RETURN(Candidate first, candidates_.Default(call_.wanted));
  candidates_.PutBack(std::move(first));
  return absl::OkStatus();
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

Record Tuner::NewRecord(std::string steps, std::string point, std::string code_hash) const {
  return {.job = job_,
          .key = key_,
          .steps = std::move(steps),
          .point = std::move(point),
          .compiler_version = std::string(emit::kCompilerVersion),
          .code_hash = std::move(code_hash),
          .elapsed_seconds = Now() - start_};
}

absl::Status Tuner::TryBatch(double wait_seconds) {
  const double began = Now();
  const search::Pace::Batch plan = pace_.NextBatch(Elapsed());
  const auto time_left = [&] { return *plan.allowance - (Now() - began); };
  std::vector<Candidate> batch = candidates_.Take(
      plan.size, [&] { return call_.wanted().ok() && (!plan.allowance || time_left() > 0); });
  HONE_RETURN_IF_ERROR(call_.wanted());
  if (batch.empty() || (plan.allowance && time_left() <= 0)) {
    stopped_by_ = pace_.OutOfTrials() ? "trials" : candidates_.exhausted() ? "exhausted" : "budget";
    return absl::OkStatus();
  }

  BlobSet blobs(call_.dispatcher.blobs());
  v1::Work work;
  v1::TrialsWork& trials = *work.mutable_trials();
  *trials.mutable_context() = context_;
  for (const Candidate& candidate : batch) {
    *trials.add_bitcodes() = blobs.Add(candidate.module.bitcode);
  }
  trials.set_best_seconds(best_.seconds.value_or(0));
  if (plan.allowance) trials.set_allowance_seconds(std::max(time_left(), 1e-6));
  return call_.dispatcher.Perform(
      key_.device, std::move(work), call_.wanted, [&](const v1::Result& result) -> absl::Status {
        const double setup = result.trials().setup_seconds();
        const int before = trials_;
        if (before == 0) start_ = began + setup;
        HONE_RETURN_IF_ERROR(StoreTrials(batch, result.trials()));
        pace_.Observe({trials_ - before, Now() - began - setup, setup, wait_seconds},
                      default_.seconds.value_or(0), best_.seconds.value_or(0));
        if (trials_ == before) stopped_by_ = "budget";
        return absl::OkStatus();
      });
}

absl::Status Tuner::StoreTrials(std::vector<Candidate>& batch, const v1::Measurements& answer) {
  HONE_RETURN_IF_ERROR(CheckCount(answer, batch.size()));
  search::Search& search = candidates_.search();
  std::vector<Record> records;
  std::vector<const search::Proposal*> proposals;
  for (int n = 0; n < answer.measurements_size(); ++n) {
    Candidate& candidate = batch[n];
    if (answer.measurements(n).outcome() == v1::OUTCOME_UNSPECIFIED) {
      candidates_.PutBack(std::move(candidate));
      continue;
    }
    records.push_back(NewRecord(candidate.steps, search.terrain().Print(candidate.proposal.point),
                                candidate.module.code_hash));
    records.back().winograd = candidate.winograd;
    SetMeasurement(records.back(), answer.measurements(n));
    proposals.push_back(&candidate.proposal);
  }
  HONE_RETURN_IF_ERROR(call_.database.AddRecords(absl::MakeSpan(records)));
  for (size_t n = 0; n < records.size(); ++n) {
    const Record& record = records[n];
    search.Observe(*proposals[n], {record.id, record.seconds});
    ++outcomes_[database::OutcomeName(record.outcome)];
    if (++trials_ == 1) default_ = record;
    if (record.seconds && (!best_.seconds || record.seconds < best_.seconds)) best_ = record;
  }
  return absl::OkStatus();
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

// Finalists are compiled again from their records, so that what wins is what an export will give.
absl::Status Tuner::Confirm() {
  const bool use_up = stopped_by_ == "budget";
  HONE_ASSIGN_OR_RETURN(std::vector<Record> finalists,
                        ChooseFinalists(pace_.PlanFinal(Elapsed(), use_up).finalists));
  BlobSet blobs(call_.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  std::vector<Record> records;
  const auto entered = [&](std::string Record::* field, const std::string& value) {
    return std::ranges::find(records, value, field) != records.end();
  };
  for (Record& record : finalists) {
    if (entered(&Record::steps, record.steps)) continue;
    HONE_RETURN_IF_ERROR(call_.wanted());
    const absl::StatusOr<schedule::Schedule> schedule = LoadSteps(subject_.kernel, record.steps);
    absl::StatusOr<emit::Module> module =
        schedule.ok() ? Compile(subject_, *schedule) : schedule.status();
    if (!module.ok() || entered(&Record::code_hash, module->code_hash)) continue;
    // A record of other code, or of another way of timing, keeps its own time.
    const bool comparable = record.key == key_ && record.code_hash == module->code_hash &&
                            record.compiler_version == emit::kCompilerVersion;
    records.push_back(comparable ? std::move(record)
                                 : NewRecord(record.steps, record.point, module->code_hash));
    records.back().winograd = UsesWinograd(*schedule);
    *final.add_bitcodes() = blobs.Add(std::move(module->bitcode));
  }
  if (records.empty()) {
    return absl::InternalError(
        absl::StrCat("no candidate for kernel ", subject_.kernel.program.name,
                     " worked; the default's outcome is ", database::OutcomeName(default_.outcome),
                     ": ", default_.message));
  }
  const search::Pace::Final plan = pace_.PlanFinal(Elapsed(), use_up);
  if (!plan.fits && records.size() == 1 && records[0].id == default_.id) return absl::OkStatus();

  *final.mutable_context() = context_;
  final.set_allowance_seconds(plan.allowance);
  return call_.dispatcher.Perform(
      key_.device, std::move(work), call_.wanted,
      [&](const v1::Result& result) { return StoreFinal(records, result.final()); });
}

absl::Status Tuner::StoreFinal(std::vector<Record>& records, const v1::Measurements& answer) {
  HONE_RETURN_IF_ERROR(CheckCount(answer, records.size()));
  std::optional<size_t> winner;
  for (size_t n = 0; n < records.size(); ++n) {
    Record& record = records[n];
    const v1::Outcome earlier = record.outcome;
    SetMeasurement(record, answer.measurements(n));
    if (record.id != 0 && record.job == job_ && !database::IsTransient(record.outcome)) {
      --outcomes_[database::OutcomeName(earlier)];
      ++outcomes_[database::OutcomeName(record.outcome)];
    }
    if (record.seconds && (!winner || record.seconds < records[*winner].seconds)) winner = n;
  }
  HONE_RETURN_IF_ERROR(call_.database.AddFinal(absl::MakeSpan(records), winner));
  if (!winner) {
    return absl::InternalError(absl::StrCat(
        "every finalist for kernel ", subject_.kernel.program.name, " failed its second check (",
        database::OutcomeName(records[0].outcome), "): ", records[0].message));
  }
  if (default_.seconds) default_ = records[0];
  best_ = records[*winner];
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
  if (candidates_.invalid() > 0) {
    outcomes[database::OutcomeName(v1::OUTCOME_INVALID)] = candidates_.invalid();
  }
  if (default_.seconds) summary.set_default_seconds(*default_.seconds);
  summary.set_best_seconds(*best_.seconds);
  summary.set_kernel(subject_.kernel.program.name);
  summary.set_threads(subject_.options.threads);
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
  HONE_ASSIGN_OR_RETURN(const Subject subject, Resolve(call, request.workload(), request.inputs()));
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_ASSIGN_OR_RETURN(Inputs inputs, ReadInputs(call, subject, request.inputs()));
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
