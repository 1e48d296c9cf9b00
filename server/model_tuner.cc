#include "server/model_tuner.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

#include "clock/clock.h"
#include "core/ir/work.h"
#include "core/status/macros.h"
#include "server/apportion.h"
#include "server/checking.h"
#include "server/definition.h"
#include "server/final_timing.h"
#include "server/profile.h"
#include "server/tally.h"

namespace hone::server {
namespace {

// A job aims a little short of its budget, which sending and importing the model also come out of.
constexpr double kModelAim = 0.97;
// How long each kernel is timed at the start.
constexpr double kSurveySeconds = 0.02;

// Costs are reckoned in visits, so that they follow the machine's speed. A visit is what it takes
// to build, check and time a kernel on fresh inputs. These stand in until one has been measured.
constexpr double kCpuVisitSeconds = 0.2;
constexpr double kGpuVisitSeconds = 2;
// What a trial costs besides its calls, and how many those are.
constexpr double kVisitsPerTrial = 0.2;
constexpr int kCallsPerTrial = 6;
// With less time left than these take, no search is started.
constexpr int kVisitsWorthStarting = 4;

// The end of the job builds, sends and loads three libraries, and calls them. Besides this, it
// takes a visit for each kernel.
constexpr double kEndSeconds = 0.2;
constexpr double kEndSecondsPerByte = 3e-8;
constexpr int kEndCalls = 16;
// How long it times them, at least and at most.
constexpr double kShortestEndTiming = 0.2;
constexpr double kLongestEndTiming = 3;

class ModelTuner {
 public:
  ModelTuner(const Call& call, Assignment assignment, Design design, const ShowProgress& show,
             const std::function<double()>& share, double start)
      : call_(call),
        subject_(std::move(assignment.subject)),
        job_(std::move(assignment.job)),
        inputs_(std::move(assignment.inputs)),
        work_(ir::CountWork(subject_.kernel.program)),
        show_(show),
        share_(share),
        design_(std::move(design)),
        prospects_(design_.parts.size()),
        start_(start) {}

  absl::StatusOr<v1::TuneSummary> Run();

 private:
  using Visit = absl::FunctionRef<absl::StatusOr<v1::TuneSummary>(const Call&, Assignment&)>;

  double Elapsed() const { return Now() - start_; }
  double VisitSeconds() const;
  double EndSeconds() const;
  double SumOfKernels() const;
  double SecondsToSearch() const;
  void Show(const std::string& phase, int more_trials = 0);

  absl::Status Survey(int kernel);
  absl::StatusOr<const char*> Search();
  absl::Status TuneSlice(int kernel, std::optional<double> seconds, std::optional<int64_t> trials);
  absl::StatusOr<v1::TuneSummary> AsChildJob(int kernel, database::Job job, Visit visit);
  absl::Status Conclude();

  const Call& call_;
  const Subject subject_;
  const database::Job job_;
  Inputs inputs_;
  const ir::Work work_;
  const ShowProgress& show_;
  const std::function<double()>& share_;

  Design design_;
  std::vector<Prospect> prospects_;  // One for each part.
  std::optional<Ceilings> ceilings_;
  Tally tally_;
  double start_;                   // Moved on by any wait for a worker.
  std::optional<double> paused_;   // When the latest progress said that it was waiting.
  std::optional<double> untuned_;  // The sum of the kernels' defaults, if all were timed.
  bool surveyed_ = false;
  int visits_ = 0;
  double visited_seconds_ = 0;
};

absl::StatusOr<v1::TuneSummary> ModelTuner::Run() {
  HONE_ASSIGN_OR_RETURN(tally_, Tally::Recover(call_.database, call_.job));
  start_ -= tally_.latest_seconds;
  Show("preparing");
  HONE_RETURN_IF_ERROR(
      InTurn(call_, [&](const Call& call) { return ChooseParts(call, subject_, design_); }));
  for (int kernel = 0; kernel < design_.parts.size(); ++kernel) {
    HONE_RETURN_IF_ERROR(Survey(kernel));
    Show("preparing");
  }
  surveyed_ = true;
  if (design_.Source() == "default") untuned_ = SumOfKernels();
  HONE_ASSIGN_OR_RETURN(const char* stopped_by, Search());
  Show("confirming");
  HONE_RETURN_IF_ERROR(Conclude());

  v1::TuneSummary summary = tally_.Summary(subject_);
  summary.set_elapsed_seconds(Elapsed());
  summary.set_stopped_by(stopped_by);
  summary.set_operations(work_.flops);
  summary.set_bytes(work_.bytes);
  const std::vector<std::optional<double>> seconds(
      std::from_range, prospects_ | std::views::transform(&Prospect::seconds));
  *summary.mutable_kernels() = MakeProfile(design_, seconds, ceilings_);
  return summary;
}

double ModelTuner::SumOfKernels() const {
  double sum = 0;
  for (const Prospect& each : prospects_) sum += each.calls * each.seconds;
  return sum;
}

double ModelTuner::VisitSeconds() const {
  if (visits_ > 0) return visited_seconds_ / visits_;
  return subject_.target.is_gpu() ? kGpuVisitSeconds : kCpuVisitSeconds;
}

double ModelTuner::EndSeconds() const {
  return kEndSeconds + kEndSecondsPerByte * design_.graph->weight_bytes +
         VisitSeconds() * design_.parts.size() + kEndCalls * SumOfKernels() + kShortestEndTiming;
}

double ModelTuner::SecondsToSearch() const {
  return kModelAim * job_.budget_seconds.value_or(kNever) - Elapsed() - EndSeconds();
}

void ModelTuner::Show(const std::string& phase, int more_trials) {
  if (paused_) start_ += Now() - *paused_;
  paused_ = phase == "waiting" ? std::optional(Now()) : std::nullopt;
  v1::TuneProgress progress;
  progress.set_job(std::to_string(call_.job));
  progress.set_phase(phase);
  progress.set_trials(tally_.trials + more_trials);
  progress.set_elapsed_seconds(Elapsed());
  if (job_.budget_seconds)
    progress.set_remaining_seconds(std::max(*job_.budget_seconds - Elapsed(), 0.0));
  if (untuned_) progress.set_default_seconds(*untuned_);
  if (surveyed_) progress.set_best_seconds(SumOfKernels());
  progress.set_operations(work_.flops);
  progress.set_bytes(work_.bytes);
  show_(progress);
}

// Leaves the kernel with a record that vouches for its code, and a time.
absl::Status ModelTuner::Survey(int kernel) {
  const Part& part = design_.parts[kernel];
  const database::Key key = part.subject.Key();
  Prospect& prospect = prospects_[kernel];
  prospect.calls = part.calls;
  HONE_ASSIGN_OR_RETURN(prospect.trials, call_.database.CountRecords(key));
  HONE_ASSIGN_OR_RETURN(const std::optional<database::Record> best, call_.database.Best(key));
  HONE_ASSIGN_OR_RETURN(const std::string steps,
                        StoreSteps(part.subject.kernel, part.choice->schedule));
  const bool is_best = best && best->steps == steps;
  std::vector<Trial> trials =
      CompileFinalists(part.subject, key, {is_best ? *best : database::Record{.steps = steps}});
  if (trials.empty()) return part.About(absl::InternalError("its steps cannot be replayed"));
  database::Record& record = trials[0].record;
  if (record.confirmed) {
    prospect.seconds = *record.seconds;
    return absl::OkStatus();
  }
  const auto time = [&](const Call& child, Assignment&) -> absl::StatusOr<v1::TuneSummary> {
    Tally tally{.job = child.job};
    HONE_RETURN_IF_ERROR(InTurn(child, [&](const Call& call) -> absl::Status {
      const double began = Now();
      BlobSet blobs(call.dispatcher.blobs());
      HONE_ASSIGN_OR_RETURN(const v1::Context context,
                            MakeContext(call, part.subject, job_.seed, {}, blobs));
      const bool is_new = record.id == 0;
      if (is_new) std::tie(record.job, record.elapsed_seconds) = std::pair(call.job, Elapsed());
      HONE_ASSIGN_OR_RETURN(const Standings standings,
                            TimeFinalists(call, part.subject, context, trials, kSurveySeconds));
      visited_seconds_ += Now() - began - standings.waited_seconds;
      ++visits_;
      if (is_new) tally.Add(standings.records[0]);
      tally.best = standings.records[0];
      return absl::OkStatus();
    }));
    return tally.Summary(part.subject);
  };
  return AsChildJob(kernel, {}, time).status();
}

// Gives what ended it.
absl::StatusOr<const char*> ModelTuner::Search() {
  while (true) {
    // The whole model's is the last trial.
    const double trials = job_.trial_limit ? *job_.trial_limit - tally_.trials - 1 : kNever;
    if (trials < 1) return "trials";
    if (SecondsToSearch() < kVisitsWorthStarting * VisitSeconds()) return "budget";
    if (!ceilings_) {
      HONE_ASSIGN_OR_RETURN(ceilings_, Ceilings::Time(call_, subject_, design_));
      for (size_t n = 0; n < prospects_.size(); ++n)
        prospects_[n].least_seconds = ceilings_->LeastSeconds(design_.parts[n].subject);
      continue;
    }
    const double overhead = kVisitsPerTrial * VisitSeconds();
    for (Prospect& each : prospects_) each.trial_seconds = overhead + kCallsPerTrial * each.seconds;
    // A slice's own clock starts once its inputs and expected outputs are ready.
    const double seconds = SecondsToSearch() - VisitSeconds();
    const double pool = std::min(seconds, trials * overhead);
    const std::optional<Slice> slice = NextSlice(prospects_, pool);
    if (!slice) return "exhausted";
    const double share = slice->seconds / pool;
    HONE_RETURN_IF_ERROR(TuneSlice(
        slice->kernel, job_.budget_seconds.transform([&](double) { return share * seconds; }),
        job_.trial_limit.transform([&](int64_t) -> int64_t { return std::ceil(share * trials); })));
  }
}

absl::Status ModelTuner::TuneSlice(int kernel, std::optional<double> seconds,
                                   std::optional<int64_t> trials) {
  const auto show = [&](const v1::TuneProgress& progress) {
    if (progress.has_best_seconds())
      prospects_[kernel].seconds = std::min(prospects_[kernel].seconds, progress.best_seconds());
    Show(progress.phase() == "waiting" ? "waiting" : "searching", progress.trials());
  };
  HONE_ASSIGN_OR_RETURN(const v1::TuneSummary summary,
                        AsChildJob(kernel, {.budget_seconds = seconds, .trial_limit = trials},
                                   [&](const Call& child, Assignment& assignment) {
                                     return Tune(child, std::move(assignment), show, share_);
                                   }));
  prospects_[kernel].exhausted = summary.stopped_by() == "exhausted";
  return absl::OkStatus();
}

// `job` has only the limits.
absl::StatusOr<v1::TuneSummary> ModelTuner::AsChildJob(int kernel, database::Job job, Visit visit) {
  const Part& part = design_.parts[kernel];
  Prospect& prospect = prospects_[kernel];
  job.key = part.subject.Key();
  job.seed = job_.seed + prospect.trials;
  job.user = job_.user;
  job.token = job_.token;
  job.parent = call_.job;
  HONE_RETURN_IF_ERROR(
      call_.database.AddWorkload(DefinePart(part.subject.kernel, subject_.kernel.program.name)));
  Call child = call_;
  HONE_ASSIGN_OR_RETURN(child.job, call_.database.StartJob(job));
  Assignment assignment{part.subject, std::move(job), {}, Elapsed()};
  absl::StatusOr<v1::TuneSummary> summary = visit(child, assignment);
  if (!summary.ok() && call_.wanted().ok()) summary = part.About(summary.status());
  if (const std::optional<database::JobState> end = EndOf(child, summary))
    HONE_RETURN_IF_ERROR(call_.database.EndJob(child.job, *end));
  HONE_RETURN_IF_ERROR(summary.status());

  prospect.seconds = summary->best_seconds();
  prospect.trials += summary->trials();
  tally_.trials += summary->trials();
  for (const auto& [outcome, count] : summary->outcomes()) tally_.outcomes[outcome] += count;
  return summary;
}

absl::Status ModelTuner::Conclude() {
  return InTurn(call_, [&](const Call& call) -> absl::Status {
    Design untuned = design_;
    HONE_RETURN_IF_ERROR(ForEachPart(untuned, [&](Part& part) -> absl::Status {
      if (part.choice->source == "default") return absl::OkStatus();
      HONE_ASSIGN_OR_RETURN(part.choice, ChooseDefault(call, part.subject));
      return absl::OkStatus();
    }));
    HONE_RETURN_IF_ERROR(ChooseParts(call, subject_, design_));
    // Another job may have changed a kernel's best, and not yet have confirmed it.
    HONE_RETURN_IF_ERROR(CheckParts(call, subject_, design_));
    const double end = std::min(kModelAim * job_.budget_seconds.value_or(0),
                                Elapsed() + EndSeconds() + kLongestEndTiming);
    HONE_ASSIGN_OR_RETURN(const ModelTimes times,
                          MeasureModel(call, subject_,
                                       {design_, &untuned, std::move(inputs_), job_.seed,
                                        start_ + end, kShortestEndTiming}));
    database::Record record{
        .job = call.job,
        .key = job_.key,
        .steps = PrintSchedule(design_, /*origins=*/false),
        .winograd = std::ranges::any_of(
            design_.parts, [](const Part& part) { return UsesWinograd(part.choice->schedule); }),
        .compiler_version = std::string(emit::kCompilerVersion),
        .code_hash = times.code_hash,
        .elapsed_seconds = Elapsed()};
    SetMeasurement(record, times.measurement, times.worker);
    HONE_RETURN_IF_ERROR(call.database.AddFinal({&record, 1}, 0));
    tally_.Add(record);
    tally_.best = std::move(record);
    tally_.default_record.seconds = times.baseline_seconds;
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<v1::TuneSummary> TuneModel(const Call& call, Assignment assignment,
                                          const ShowProgress& show,
                                          const std::function<double()>& share) {
  const double start = Now();
  HONE_ASSIGN_OR_RETURN(Design design, Outline(call, assignment.subject));
  return ModelTuner(call, std::move(assignment), std::move(design), show, share, start).Run();
}

}  // namespace hone::server
