#include "server/design_tuner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "clock/clock.h"
#include "core/status/macros.h"
#include "server/apportion.h"
#include "server/boxes.h"
#include "server/checking.h"
#include "server/definition.h"
#include "server/final_timing.h"
#include "server/profile.h"
#include "server/sizes.h"
#include "server/tally.h"

namespace hone::server {
namespace {

// A job aims a little short of its budget, which sending and importing a model also come out of.
constexpr double kDesignAim = 0.97;
// How long each part is timed at the start.
constexpr double kSurveySeconds = 0.02;

// Costs are reckoned in visits, so that they follow the machine's speed. A visit is what it takes
// to build, check and time a part on fresh inputs of one size. These stand in until one has been
// measured.
constexpr double kCpuVisitSeconds = 0.2;
constexpr double kGpuVisitSeconds = 2;
// What a trial costs besides its calls, and how many those are.
constexpr double kVisitsPerTrial = 0.2;
constexpr int kCallsPerTrial = 6;
// With less time left than these take, no search is started.
constexpr int kVisitsWorthStarting = 4;
constexpr double kShortestFirstSlice = 0.01;

// The end of the job builds, sends and loads three libraries, and calls them. Besides this, it
// takes a visit for each part.
constexpr double kEndSeconds = 0.2;
constexpr double kEndSecondsPerByte = 3e-8;
constexpr int kEndCalls = 16;
constexpr int kEndCallsToCheck = 3;  // At a size that is not timed.
// How long it times them, at least and at most.
constexpr double kShortestEndTiming = 0.2;
constexpr double kLongestEndTiming = 3;

std::vector<CallCounts> RunsAt(const Design& design, absl::Span<const ir::Sizes> sample) {
  std::vector<CallCounts> runs;
  for (const ir::Sizes& sizes : sample) runs.push_back(design.CallsAt(sizes));
  return runs;
}

// At how many sizes its schedule is checked.
int SizesOf(const Part& part) {
  return std::max<int>(
      TimedCases(part.subject.kernel.program).size() + EdgeCases(part.choice->schedule).size(), 1);
}

// A trial at one size takes about half as long to build and time as one for a range.
double EffortOf(const Part& part) { return part.subject.kernel.ranges.empty() ? 1 : 2; }

class DesignTuner {
 public:
  DesignTuner(const Call& call, Assignment assignment, Design design, const ShowProgress& show,
              const std::function<double()>& share, double start)
      : call_(call),
        subject_(std::move(assignment.subject)),
        job_(std::move(assignment.job)),
        inputs_(std::move(assignment.inputs)),
        work_(TypicalWork(subject_.kernel.program)),
        show_(show),
        share_(share),
        design_(std::move(design)),
        runs_(RunsAt(design_, SampleSizes(ir::BoxOf(subject_.kernel.program)))),
        prospects_(design_.parts.size()),
        start_(start) {}

  absl::StatusOr<v1::TuneSummary> Run();

 private:
  using Visit = absl::FunctionRef<absl::StatusOr<v1::TuneSummary>(const Call&, Assignment&)>;

  double Elapsed() const { return Now() - start_; }
  double VisitSeconds() const;
  double SetupSeconds(int number) const;
  double EndSeconds() const;
  double SumOfParts() const { return MeanSeconds(runs_, prospects_); }
  double SecondsToSearch() const;
  double TrialsLeft() const;
  void Show(const std::string& phase, int more_trials = 0);

  absl::Status ChooseBests();
  absl::Status TuneEachVersion();
  absl::Status Survey(int number);
  absl::StatusOr<const char*> Search();
  absl::Status TuneSlice(int number, std::optional<double> seconds, std::optional<int64_t> trials);
  absl::StatusOr<std::vector<std::string>> NeighboursPoints(const Part& part);
  absl::StatusOr<v1::TuneSummary> AsChildJob(int number, database::Job job, Visit visit);
  absl::Status Conclude(Design untuned);

  const Call& call_;
  const Subject subject_;
  const database::Job job_;
  Inputs inputs_;
  const ir::Work work_;
  const ShowProgress& show_;
  const std::function<double()>& share_;

  Design design_;
  const std::vector<CallCounts> runs_;  // At sizes throughout the ranges.
  std::vector<Prospect> prospects_;     // One for each part.
  std::optional<Ceilings> ceilings_;
  Tally tally_;
  double start_;                   // Moved on by any wait for a worker.
  std::optional<double> paused_;   // When the latest progress said that it was waiting.
  std::optional<double> untuned_;  // The sum of the parts' defaults, if all were timed.
  bool surveyed_ = false;
  int visits_ = 0;
  double visited_seconds_ = 0;
  std::map<int, double> surveyed_seconds_;  // What that took, by the part's number.
};

absl::StatusOr<v1::TuneSummary> DesignTuner::Run() {
  HONE_ASSIGN_OR_RETURN(tally_, Tally::Recover(call_.database, call_.job));
  start_ -= tally_.latest_seconds;
  Show("preparing");
  HONE_RETURN_IF_ERROR(ChooseBests());
  Design untuned = design_.CalledAt(TimedCases(subject_.kernel.program));
  if (!subject_.kernel.is_model) {
    HONE_RETURN_IF_ERROR(TuneEachVersion());
    HONE_RETURN_IF_ERROR(ChooseBests());
  }
  for (int number = 0; number < design_.parts.size(); ++number) {
    HONE_RETURN_IF_ERROR(Survey(number));
    if (subject_.kernel.is_model) Show("preparing");
  }
  surveyed_ = true;
  if (design_.Source() == "default") untuned_ = SumOfParts();
  HONE_ASSIGN_OR_RETURN(const char* stopped_by, Search());
  Show("confirming");
  HONE_RETURN_IF_ERROR(Conclude(std::move(untuned)));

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

double DesignTuner::VisitSeconds() const {
  if (visits_ > 0) return visited_seconds_ / visits_;
  return subject_.target.is_gpu() ? kGpuVisitSeconds : kCpuVisitSeconds;
}

// What a slice takes besides its own budget: making expected outputs, at each size that is checked.
double DesignTuner::SetupSeconds(int number) const {
  const auto surveyed = surveyed_seconds_.find(number);
  return surveyed != surveyed_seconds_.end() ? surveyed->second
                                             : SizesOf(design_.parts[number]) * VisitSeconds();
}

double DesignTuner::EndSeconds() const {
  const Cases cases = WholeCases(subject_.kernel.program);
  double calling = cases.empty() ? kEndCalls * SumOfParts() : 0;
  for (const auto& [sizes, timed] : cases) {
    calling += VisitSeconds() + (timed ? kEndCalls : kEndCallsToCheck) *
                                    MeanSeconds({design_.CallsAt(sizes)}, prospects_);
  }
  return kEndSeconds + kEndSecondsPerByte * design_.graph->weight_bytes +
         VisitSeconds() * design_.parts.size() + calling + kShortestEndTiming;
}

double DesignTuner::SecondsToSearch() const {
  return kDesignAim * job_.budget_seconds.value_or(kNever) - Elapsed() - EndSeconds();
}

// The whole's is the last trial.
double DesignTuner::TrialsLeft() const {
  return job_.trial_limit ? *job_.trial_limit - tally_.trials - 1 : kNever;
}

void DesignTuner::Show(const std::string& phase, int more_trials) {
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
  if (surveyed_) progress.set_best_seconds(SumOfParts());
  progress.set_operations(work_.flops);
  progress.set_bytes(work_.bytes);
  show_(progress);
}

absl::Status DesignTuner::ChooseBests() {
  return InTurn(call_, [&](const Call& call) { return ChooseParts(call, subject_, design_); });
}

// Each gets its share of what is left, for the kernel is to be fast at every size. The largest
// go first: their checks take longest, and what they overrun by is made up by the others.
absl::Status DesignTuner::TuneEachVersion() {
  double overrun = 0;
  for (int left = std::ssize(design_.parts); left > 0; --left) {
    if (TrialsLeft() <= left || SecondsToSearch() <= 0) break;
    const int number = left - 1;
    HONE_ASSIGN_OR_RETURN(const std::vector<database::Record> before_restart,
                          call_.database.Records({.family = call_.job,
                                                  .workload = design_.parts[number].Key().workload,
                                                  .winners_only = true}));
    if (!before_restart.empty()) continue;
    const double began = Elapsed();
    const double share = EffortOf(design_.parts[number]) /
                         std::ranges::fold_left(design_.parts | std::views::take(left) |
                                                    std::views::transform(EffortOf),
                                                0.0, std::plus());
    const std::optional<double> seconds = job_.budget_seconds.transform(
        [&](double) { return std::max(SecondsToSearch() * share - overrun, kShortestFirstSlice); });
    HONE_RETURN_IF_ERROR(
        TuneSlice(number, seconds, job_.trial_limit.transform([&](int64_t) -> int64_t {
          return std::ceil(TrialsLeft() / left);
        })));
    // The next box is a fraction of the size.
    overrun = std::max(Elapsed() - began - seconds.value_or(kNever), 0.0) / 2;
  }
  return absl::OkStatus();
}

// Leaves the part with a record that vouches for its code, and a time.
absl::Status DesignTuner::Survey(int number) {
  const Part& part = design_.parts[number];
  const database::Key key = part.Key();
  Prospect& prospect = prospects_[number];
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
  const auto time = [&](const Call& child,
                        Assignment& assignment) -> absl::StatusOr<v1::TuneSummary> {
    Tally tally{.job = child.job};
    HONE_RETURN_IF_ERROR(InTurn(child, [&](const Call& call) -> absl::Status {
      const double began = Now();
      BlobSet blobs(call.dispatcher.blobs());
      HONE_ASSIGN_OR_RETURN(const v1::Context context,
                            MakeContext(call, part.subject, TimedCases(part.subject.kernel.program),
                                        job_.seed, std::move(assignment.inputs), blobs));
      const bool is_new = record.id == 0;
      if (is_new) std::tie(record.job, record.elapsed_seconds) = std::pair(call.job, Elapsed());
      HONE_ASSIGN_OR_RETURN(const Standings standings,
                            TimeFinalists(call, part.subject, context, trials, kSurveySeconds));
      visited_seconds_ += surveyed_seconds_[number] = Now() - began - standings.waited_seconds;
      visits_ += SizesOf(part);
      if (is_new) tally.Add(standings.records[0]);
      tally.best = standings.records[0];
      return absl::OkStatus();
    }));
    return tally.Summary(part.subject);
  };
  return AsChildJob(number, {}, time).status();
}

// Gives what ended it.
absl::StatusOr<const char*> DesignTuner::Search() {
  while (true) {
    const double trials = TrialsLeft();
    if (trials < 1) return "trials";
    if (SecondsToSearch() < kVisitsWorthStarting * VisitSeconds()) return "budget";
    // A lone kernel's versions are all taken to have as much to gain.
    if (!ceilings_ && subject_.kernel.is_model) {
      HONE_ASSIGN_OR_RETURN(ceilings_, Ceilings::Time(call_, subject_, design_));
      for (size_t n = 0; n < prospects_.size(); ++n)
        prospects_[n].least_seconds = ceilings_->LeastSeconds(design_.parts[n].subject);
      continue;
    }
    Weigh(runs_, absl::MakeSpan(prospects_));
    const double overhead = kVisitsPerTrial * VisitSeconds();
    for (auto [prospect, part] : std::views::zip(prospects_, design_.parts)) {
      const int timed = std::max<int>(TimedCases(part.subject.kernel.program).size(), 1);
      prospect.trial_seconds = timed * (overhead + kCallsPerTrial * prospect.seconds);
    }
    const double seconds = SecondsToSearch() - VisitSeconds();
    const double pool = std::min(seconds, trials * overhead);
    const std::optional<Slice> slice = NextSlice(prospects_, pool);
    if (!slice) return "exhausted";
    const double share = slice->seconds / pool;
    const double most = SecondsToSearch() - SetupSeconds(slice->part);
    if (most < (kVisitsWorthStarting - 1) * VisitSeconds()) return "budget";
    HONE_RETURN_IF_ERROR(TuneSlice(
        slice->part,
        job_.budget_seconds.transform([&](double) { return std::min(share * seconds, most); }),
        job_.trial_limit.transform([&](int64_t) -> int64_t { return std::ceil(share * trials); })));
  }
}

absl::Status DesignTuner::TuneSlice(int number, std::optional<double> seconds,
                                    std::optional<int64_t> trials) {
  HONE_ASSIGN_OR_RETURN(std::vector<std::string> hints, NeighboursPoints(design_.parts[number]));
  const auto show = [&](const v1::TuneProgress& progress) {
    if (progress.has_best_seconds())
      prospects_[number].seconds = std::min(prospects_[number].seconds, progress.best_seconds());
    Show(progress.phase() == "waiting" ? "waiting" : "searching", progress.trials());
  };
  HONE_ASSIGN_OR_RETURN(const v1::TuneSummary summary,
                        AsChildJob(number, {.budget_seconds = seconds, .trial_limit = trials},
                                   [&](const Call& child, Assignment& assignment) {
                                     assignment.hints = std::move(hints);
                                     return Tune(child, std::move(assignment), show, share_);
                                   }));
  prospects_[number].exhausted = summary.stopped_by() == "exhausted";
  return absl::OkStatus();
}

// Those of the best records of the same kernel's boxes that touch the part's.
absl::StatusOr<std::vector<std::string>> DesignTuner::NeighboursPoints(const Part& part) {
  std::vector<std::string> points;
  for (const Part& other : design_.parts) {
    if (&other == &part || other.kernel != part.kernel || !AreNeighbours(part.box, other.box))
      continue;
    HONE_ASSIGN_OR_RETURN(const std::optional<database::Record> best,
                          call_.database.Best(other.Key()));
    if (best) points.push_back(best->point);
  }
  return points;
}

// `job` has only the limits.
absl::StatusOr<v1::TuneSummary> DesignTuner::AsChildJob(int number, database::Job job,
                                                        Visit visit) {
  const Part& part = design_.parts[number];
  Prospect& prospect = prospects_[number];
  job.key = part.Key();
  job.seed = job_.seed + prospect.trials;
  job.user = job_.user;
  job.token = job_.token;
  job.parent = call_.job;
  HONE_RETURN_IF_ERROR(
      call_.database.AddWorkload(DefinePart(part.subject.kernel, subject_.kernel)));
  Call child = call_;
  HONE_ASSIGN_OR_RETURN(child.job, call_.database.StartJob(job));
  Assignment assignment{.subject = part.subject, .job = std::move(job), .began_seconds = Elapsed()};
  if (!part.in_model) assignment.inputs = inputs_;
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

// `untuned` has the parts that are timed, as the job found them.
absl::Status DesignTuner::Conclude(Design untuned) {
  return InTurn(call_, [&](const Call& call) -> absl::Status {
    HONE_RETURN_IF_ERROR(ForEachPart(untuned, [&](Part& part) -> absl::Status {
      if (part.choice->source == "default") return absl::OkStatus();
      HONE_ASSIGN_OR_RETURN(part.choice, ChooseDefault(call, part.subject));
      return absl::OkStatus();
    }));
    HONE_RETURN_IF_ERROR(ChooseParts(call, subject_, design_));
    // Another job may have changed a part's best, and not yet have confirmed it.
    HONE_RETURN_IF_ERROR(CheckParts(call, subject_, design_.parts));
    const double end = std::min(kDesignAim * job_.budget_seconds.value_or(0),
                                Elapsed() + EndSeconds() + kLongestEndTiming);
    HONE_ASSIGN_OR_RETURN(
        const WholeTimes times,
        MeasureWhole(call, subject_,
                     {design_, &untuned, WholeCases(subject_.kernel.program), std::move(inputs_),
                      job_.seed, start_ + end, kShortestEndTiming}));
    HONE_ASSIGN_OR_RETURN(std::string steps, StoreSchedule(subject_, design_));
    database::Record record{
        .job = call.job,
        .key = job_.key,
        .steps = std::move(steps),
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

absl::StatusOr<v1::TuneSummary> TuneDesign(const Call& call, Assignment assignment,
                                           const ShowProgress& show,
                                           const std::function<double()>& share) {
  const double start = Now();
  HONE_ASSIGN_OR_RETURN(Design design,
                        Outline(call, assignment.subject, nullptr, assignment.job.key.timing));
  return DesignTuner(call, std::move(assignment), std::move(design), show, share, start).Run();
}

}  // namespace hone::server
