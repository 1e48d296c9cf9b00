#include "worker/supervisor.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "clock/clock.h"
#include "core/runtime/header.h"
#include "core/status/macros.h"
#include "log/printable.h"
#include "worker/samples.h"

namespace hone::worker {
namespace {

using Verb = RunnerRequest::Verb;

// A candidate that takes longer to build costs the search a hundred others.
constexpr double kTrialBuildSeconds = 3;
constexpr double kGpuTrialBuildSeconds = 10;
// A yardstick that takes this many times the best time is timed again.
constexpr double kDisturbed = 1.12;
// Of the latest candidate, in the moving average of what a check takes.
constexpr double kCheckWeight = 0.5;

// For a processor, each takes 75 MB, and with more the timing, which is serial, would dominate.
constexpr int kMostBuilders = 3;
// With NVRTC loaded.
constexpr int64_t kGpuBuilderBytes = int64_t{1} << 30;

// A GPU leaves one core to the runner.
int BuilderCount(const Post& post) {
  const int cores = post.host.target().cores();
  if (!post.apart) return std::min(cores, kMostBuilders);
  return std::max<int>(1,
                       std::min<int64_t>(cores - 1, post.host.memory_bytes() / kGpuBuilderBytes));
}

double TrialBuildSeconds(const Post& post) {
  return post.is_gpu() ? kGpuTrialBuildSeconds : kTrialBuildSeconds;
}

// About how long a good candidate takes to check and time.
double TrialSeconds(double best_seconds) { return 2 * kTrialTimingSeconds + 4 * best_seconds; }

v1::Measurement Failed(const absl::Status& status, v1::Outcome otherwise) {
  v1::Measurement measurement;
  measurement.set_outcome(absl::IsDeadlineExceeded(status)    ? v1::OUTCOME_TIMED_OUT
                          : absl::IsResourceExhausted(status) ? v1::OUTCOME_OUT_OF_MEMORY
                                                              : otherwise);
  measurement.set_message(Printable(std::string(status.message())));
  return measurement;
}

v1::Failure ToFailure(const absl::Status& status) {
  v1::Failure failure;
  failure.set_code(status.raw_code());
  failure.set_message(Printable(std::string(status.message())));
  return failure;
}

}  // namespace

Supervisor::Supervisor(Connection& connection, std::string worker_name, const Post& post)
    : connection_(connection),
      worker_name_(std::move(worker_name)),
      post_(post),
      builders_(BuilderCount(post), post.run_only) {
  if (post_.is_gpu()) return;
  builders_.StartOne();
  runner_.Start();
}

v1::Result Supervisor::Do(const v1::Work& work) {
  v1::Result result;
  absl::Status status = [&]() -> absl::Status {
    if (!post_.run_only) return Perform(work, result);
    HONE_ASSIGN_OR_RETURN(const v1::Work built, connection_.HaveBuilt());
    return Perform(built, result);
  }();
  if (!context_.has_value()) ForgetContext();
  if (!connection_.cancellation().status().ok()) return {};

  result.set_lease(work.lease());
  if (status.ok()) return result;
  if (absl::IsResourceExhausted(status) && !work.has_build() && !work.has_cross()) {
    status = absl::InvalidArgumentError(
        absl::StrCat("the kernel does not fit in memory: ", status.message()));
  }
  result.clear_kind();
  *result.mutable_failure() = ToFailure(status);
  return result;
}

absl::Status Supervisor::Perform(const v1::Work& work, v1::Result& result) {
  if (work.has_trials()) return DoTrials(work.trials(), *result.mutable_trials());
  if (!work.final().contexts().empty()) return DoChecks(work.final(), *result.mutable_final());
  if (work.has_final()) return DoFinal(work.final(), *result.mutable_final());
  if (work.has_run()) return DoRun(work.run(), *result.mutable_run());
  if (work.has_build()) return DoBuild(work.build(), *result.mutable_build());
  if (work.has_cross()) return DoCross(work.cross(), *result.mutable_cross());
  return absl::UnimplementedError("this worker does not know that kind of work");
}

Eviction Supervisor::EvictionOf(const v1::Context& context) {
  if (context.cold()) return Eviction::kAll;
  return context.cold_constants() ? Eviction::kConstants : Eviction::kNone;
}

void Supervisor::Rest() {
  plain_ = {};
  ForgetContext();
  if (post_.is_gpu()) builders_.StopAll();
}

void Supervisor::ForgetContext() {
  context_.reset();
  if (std::exchange(runner_used_, false)) runner_.Stop();
  if (!post_.is_gpu()) runner_.Start();
}

absl::Status Supervisor::DoTrials(const v1::TrialsWork& work, v1::Measurements& result) {
  HONE_RETURN_IF_ERROR(UseContext(work.context(), work.context().seed(), result));
  const double start = Now();
  const double deadline = work.allowance_seconds() > 0 ? start + work.allowance_seconds() : kNever;
  double best = work.best_seconds();
  if (best == 0) check_seconds_ = 0;
  const auto fits = [&](int trials) {
    return Now() + trials * std::max(TrialSeconds(best), check_seconds_) < deadline;
  };

  // The yardstick, if there is one, starts building first.
  const int first = work.has_yardstick() ? 1 : 0;
  HONE_ASSIGN_OR_RETURN(std::vector<File> bitcodes, FetchAll(work.bitcodes()));
  if (work.has_yardstick()) {
    HONE_ASSIGN_OR_RETURN(*bitcodes.emplace(bitcodes.begin()), connection_.Fetch(work.yardstick()));
  }
  for (int n = first; n < bitcodes.size(); ++n) result.add_measurements();

  const auto measure = [&](const absl::StatusOr<File>& library,
                           double against) -> absl::StatusOr<v1::Measurement> {
    HONE_RETURN_IF_ERROR(UseContext(work.context(), work.context().seed(), result));
    return Measure(library, {kTrialTimingSeconds, against, EvictionOf(work.context())});
  };
  absl::StatusOr<File> yardstick;
  const auto time_yardstick = [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const v1::Measurement timed, measure(yardstick, 0));
    if (timed.samples().empty()) return absl::OkStatus();
    best = timed.seconds();
    const double fastest = std::ranges::min(timed.samples());
    const double earlier = result.yardstick_seconds();
    if (earlier == 0 || fastest < earlier) result.set_yardstick_seconds(fastest);
    return absl::OkStatus();
  };

  int handled = 0;
  double build_seconds = 0;
  // The first candidate is tried even if it does not fit, so that every batch makes progress.
  const auto try_one = [&](int n, const absl::StatusOr<File>& library) -> absl::Status {
    ++handled;
    if (n < first) {
      if (!library.ok()) return absl::OkStatus();
      builders_.Keep(bitcodes[n], *library);
      yardstick = library->Share();
      return fits(2) ? time_yardstick() : absl::OkStatus();
    }
    const double began = Now();
    const bool opens = build_seconds == 0;
    if (opens) build_seconds = began - start;
    if (absl::IsCancelled(library.status()) || (library.ok() && !opens && !fits(1))) {
      return absl::OkStatus();
    }
    v1::Measurement& measurement = *result.mutable_measurements(n - first);
    HONE_ASSIGN_OR_RETURN(measurement, measure(library, best));
    if (post_.is_gpu() && library.ok()) {
      check_seconds_ += (check_seconds_ == 0 ? 1 : kCheckWeight) * (Now() - began - check_seconds_);
    }
    if (measurement.outcome() != v1::OUTCOME_OK) return absl::OkStatus();
    builders_.Keep(bitcodes[n], *library);
    if (best == 0 || measurement.seconds() < best) best = measurement.seconds();
    return absl::OkStatus();
  };

  BuildOptions options;
  if (best > 0) {
    options = {.limit_seconds = TrialBuildSeconds(post_), .deadline = deadline};
  }
  const auto may_start = [&](int n) { return n <= first || fits(n + 1 - handled); };
  const Cancellation& cancellation = connection_.cancellation();
  if (post_.apart) {
    HONE_RETURN_IF_ERROR(builders_.Stream(bitcodes, options, cancellation, may_start, try_one));
  } else {
    const auto libraries = builders_.Build(bitcodes, options, cancellation, may_start);
    for (int n = 0; n < libraries.size(); ++n) HONE_RETURN_IF_ERROR(try_one(n, libraries[n]));
  }
  // One interruption of the yardstick would flatter the whole batch.
  if (result.yardstick_seconds() > kDisturbed * work.best_seconds() && fits(1)) {
    HONE_RETURN_IF_ERROR(time_yardstick());
  }
  if (post_.is_gpu()) {
    v1::TrialCosts& costs = *result.mutable_costs();
    costs.set_builders(builders_.count());
    costs.set_build_seconds(build_seconds);
    costs.set_check_seconds(check_seconds_);
  }
  return absl::OkStatus();
}

absl::Status Supervisor::DoRun(const v1::RunWork& work, v1::RunResult& result) {
  HONE_RETURN_IF_ERROR(LoadProgram(work.program(), work.inputs(), work.threads()));
  HONE_ASSIGN_OR_RETURN(File library, Build(work.bitcode()));
  HONE_ASSIGN_OR_RETURN(const Message ran, AskRunner({.verb = Verb::kRun}, std::move(library)));
  for (int left = ran.As<int>(); left > 0; --left) {
    HONE_ASSIGN_OR_RETURN(const Message output, AskRunner({.verb = Verb::kOutput}));
    HONE_ASSIGN_OR_RETURN((*result.mutable_outputs())[output.text], connection_.Store(output.file));
  }
  return absl::OkStatus();
}

absl::Status Supervisor::DoBuild(const v1::BuildWork& work, v1::BuildResult& result) {
  if (!work.assembly()) HONE_RETURN_IF_ERROR(runtime::CheckLibraryName(work.library_name()));
  const BuildOptions options = {work.assembly() ? BuildForm::kAssembly : BuildForm::kLibrary,
                                work.library_name()};
  HONE_ASSIGN_OR_RETURN(const File artifact, Build(work.bitcode(), options));
  HONE_ASSIGN_OR_RETURN(*result.mutable_artifact(), connection_.Store(artifact));
  return absl::OkStatus();
}

absl::Status Supervisor::DoCross(const v1::CrossWork& work, v1::CrossResult& result) {
  HONE_ASSIGN_OR_RETURN(const std::vector<File> bitcodes, FetchAll(work.bitcodes()));
  const absl::Span<const File> all = bitcodes;
  const Cancellation& cancellation = connection_.cancellation();
  auto libraries =
      builders_.Build(all.subspan(0, work.brief()), {.limit_seconds = TrialBuildSeconds(post_)},
                      cancellation, EveryPosition);
  std::ranges::move(builders_.Build(all.subspan(work.brief()), {}, cancellation, EveryPosition),
                    std::back_inserter(libraries));
  HONE_RETURN_IF_ERROR(cancellation.status());
  for (int n = 0; n < libraries.size(); ++n) {
    v1::Built built;
    if (libraries[n].ok()) {
      HONE_ASSIGN_OR_RETURN(*built.mutable_library(), libraries[n]->Read());
      // The yardstick and the plain schedule come again with the next batch.
      if (n >= work.brief()) builders_.Keep(bitcodes[n], *libraries[n]);
    } else {
      *built.mutable_failure() = ToFailure(InPhase("build", libraries[n].status()));
    }
    HONE_ASSIGN_OR_RETURN(const File file, File::InMemory(built.SerializeAsString()));
    HONE_ASSIGN_OR_RETURN(*result.add_built(), connection_.Store(file));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<File>> Supervisor::FetchAll(
    const google::protobuf::RepeatedPtrField<v1::Blob>& blobs) {
  std::vector<File> files;
  for (const v1::Blob& blob : blobs) {
    HONE_ASSIGN_OR_RETURN(files.emplace_back(), connection_.Fetch(blob));
  }
  return files;
}

absl::StatusOr<File> Supervisor::Build(const v1::Blob& bitcode, const BuildOptions& options) {
  HONE_ASSIGN_OR_RETURN(const File file, connection_.Fetch(bitcode));
  auto built = builders_.Build({&file, 1}, options, connection_.cancellation(), EveryPosition);
  HONE_RETURN_IF_ERROR(connection_.cancellation().status());
  HONE_RETURN_IF_ERROR(InPhase("build", built[0].status()));
  if (options.name == kCandidateName) builders_.Keep(file, *built[0]);
  return std::move(built[0]);
}

// The runner sets the limits on its own children, so it needs none.
absl::StatusOr<Message> Supervisor::AskRunner(const RunnerRequest& request, File file,
                                              std::string text) {
  HONE_RETURN_IF_ERROR(connection_.cancellation().status());
  runner_used_ = true;
  runner_.Request(Message::Of(request, std::move(text), std::move(file)));
  absl::StatusOr<Message> reply = absl::CancelledError();
  if (AwaitReadable({runner_.descriptor(), connection_.cancellation().descriptor()}, kNever) == 0) {
    reply = runner_.Reply();
  } else {
    runner_.Stop();
  }
  if (runner_.descriptor() < 0) context_.reset();
  HONE_RETURN_IF_ERROR(InPhase("run", reply.status()));
  return reply;
}

absl::Status Supervisor::LoadProgram(const v1::Blob& program, const Blobs& inputs, int threads) {
  ForgetContext();
  HONE_ASSIGN_OR_RETURN(File serialized, connection_.Fetch(program));
  const RunnerRequest request = {.verb = Verb::kProgram,
                                 .memory_bytes = post_.device.memory_bytes(),
                                 .threads = threads,
                                 .isa = post_.device.target().isa() - v1::ISA_AVX2,
                                 .ordinal = post_.ordinal};
  HONE_RETURN_IF_ERROR(AskRunner(request, std::move(serialized)).status());
  for (const auto& [name, blob] : inputs) {
    HONE_ASSIGN_OR_RETURN(File input, connection_.Fetch(blob));
    HONE_RETURN_IF_ERROR(AskRunner({.verb = Verb::kInput}, std::move(input), name).status());
  }
  return absl::OkStatus();
}

absl::Status Supervisor::UseContext(const v1::Context& context, uint64_t seed,
                                    v1::Measurements& result) {
  // A runner has nothing to say unasked, so one that is readable has died.
  const bool alive = AwaitReadable({runner_.descriptor()}, 0) < 0;
  if (alive && context_ == std::pair(context.id(), seed)) return absl::OkStatus();
  const double start = Now();
  HONE_RETURN_IF_ERROR(LoadProgram(context.program(), context.inputs(), context.threads()));
  const RunnerRequest expect = {.verb = context.model() ? Verb::kExpectBits : Verb::kExpect,
                                .seed = seed};
  absl::Status status = AskRunner(expect).status();
  if (absl::IsFailedPrecondition(status)) {
    HONE_ASSIGN_OR_RETURN(File plain, PlainLibrary(context));
    status = AskRunner(expect, std::move(plain)).status();
  }
  if (absl::IsDataLoss(status) || absl::IsAborted(status)) {
    plain_ = {};
    return absl::InternalError(absl::StrCat("cannot get expected outputs: ", status.message()));
  }
  HONE_RETURN_IF_ERROR(status);
  context_.emplace(context.id(), seed);
  result.set_setup_seconds(result.setup_seconds() + Now() - start);
  return absl::OkStatus();
}

absl::StatusOr<File> Supervisor::PlainLibrary(const v1::Context& context) {
  if (plain_.second.descriptor() < 0 || plain_.first != context.id()) {
    HONE_ASSIGN_OR_RETURN(plain_.second, Build(context.plain_bitcode()));
    plain_.first = context.id();
  }
  return plain_.second.Share();
}

absl::StatusOr<v1::Measurement> Supervisor::Measure(const absl::StatusOr<File>& library,
                                                    const Plan& plan) {
  if (!library.ok()) return Failed(InPhase("build", library.status()), v1::OUTCOME_BUILD_FAILED);
  HONE_ASSIGN_OR_RETURN(File file, library->Share());
  const absl::StatusOr<Message> reply =
      AskRunner({.verb = Verb::kMeasure, .plan = plan}, std::move(file));
  const absl::Status& status = reply.status();
  if (absl::IsCancelled(status) || absl::IsInternal(status)) return status;
  if (absl::IsFailedPrecondition(status)) return Failed(status, v1::OUTCOME_BUILD_FAILED);
  if (!status.ok()) {
    return Failed(status, absl::IsAborted(status) ? v1::OUTCOME_CRASHED : v1::OUTCOME_WRONG_RESULT);
  }
  const auto timing = reply->As<Timing>();
  v1::Measurement measurement;
  measurement.set_outcome(timing.slow ? v1::OUTCOME_SLOW : v1::OUTCOME_OK);
  measurement.mutable_samples()->Add(
      timing.samples, timing.samples + std::clamp(timing.count, 0, Timing::kMostSamples));
  measurement.set_seconds(Median(measurement.samples()));
  return measurement;
}

absl::Status Supervisor::InPhase(const char* phase, const absl::Status& status) const {
  // The worker that built for this one has said where.
  if (!absl::IsDeadlineExceeded(status) || absl::StartsWith(status.message(), "timed out"))
    return status;
  return absl::DeadlineExceededError(absl::StrCat("timed out in the ", phase, " phase on worker ",
                                                  worker_name_, ": ", status.message()));
}

}  // namespace hone::worker
