#include "worker/runners.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "worker/failures.h"
#include "worker/samples.h"

namespace hone::worker {
namespace {

using Verb = RunnerRequest::Verb;

// As many as a schedule is timed at. On a GPU each has a driver's context.
constexpr size_t kMostRunners = 3;
// Of the device's memory, for the parameters of several runners. Each needs twice as much.
constexpr double kSharedMemoryShare = 0.25;

std::unique_ptr<Child> StartRunner() {
  auto runner = std::make_unique<Child>("hone-runner");
  runner->Start();
  return runner;
}

}  // namespace

Runners::Runners(Connection& connection, std::string worker_name, const Post& post, Build build)
    : connection_(connection),
      worker_name_(std::move(worker_name)),
      post_(post),
      build_(std::move(build)) {
  Tidy();
}

void Runners::Tidy() {
  held_.remove_if(
      [](const Held& each) { return each.key.empty() || each.child->descriptor() < 0; });
  if (held_.empty() && unused_ == nullptr && !post_.is_gpu()) unused_ = StartRunner();
}

void Runners::Rest() {
  plain_.clear();
  held_.clear();
  context_ = {};
  Tidy();
}

absl::Status Runners::Prepare(const v1::Context& context, uint64_t seed, v1::Measurements& result) {
  const std::vector<Case> timed = TimedCases(context);
  if (timed.empty()) return absl::InternalError("the work has no case to time");
  for (const Case& at : timed) HONE_RETURN_IF_ERROR(Use(at, seed, result).status());
  for (const Case& at : CasesOf(context)) {
    if (!proven_ && !at.timed) HONE_RETURN_IF_ERROR(Use(at, seed, result).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Measurement> Runners::Measure(const Case& at, uint64_t seed,
                                                 const absl::StatusOr<File>& library,
                                                 const Plan& plan, v1::Measurements& result) {
  if (!library.ok())
    return Failed(InPhase("build", worker_name_, library.status()), v1::OUTCOME_BUILD_FAILED);
  HONE_ASSIGN_OR_RETURN(Child* const runner, Use(at, seed, result));
  HONE_ASSIGN_OR_RETURN(File file, library->Share());
  const absl::StatusOr<Message> reply =
      Ask(*runner, {.verb = Verb::kMeasure, .plan = plan}, std::move(file));
  absl::Status status = at.Labelled(reply.status());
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

absl::Status Runners::Run(const v1::RunWork& work, v1::RunResult& result) {
  held_.clear();
  HONE_RETURN_IF_ERROR(Load(work.program(), work.inputs(), work.threads()));
  Child& runner = *held_.back().child;
  HONE_ASSIGN_OR_RETURN(File library, build_(work.bitcode()));
  HONE_ASSIGN_OR_RETURN(const Message ran, Ask(runner, {.verb = Verb::kRun}, std::move(library)));
  for (int left = ran.As<int>(); left > 0; --left) {
    HONE_ASSIGN_OR_RETURN(const Message output, Ask(runner, {.verb = Verb::kOutput}));
    HONE_ASSIGN_OR_RETURN((*result.mutable_outputs())[output.text], connection_.Store(output.file));
  }
  return absl::OkStatus();
}

absl::StatusOr<Child*> Runners::Use(const Case& at, uint64_t seed, v1::Measurements& result) {
  if (const std::pair wanted(at.context->id(), seed); context_ != wanted) {
    context_ = wanted;
    held_.clear();
    unproving_.clear();
    proven_ = crowded_ = false;
  }
  // A runner has nothing to say unasked, so one that is readable has died.
  held_.remove_if([&](const Held& each) {
    return (!each.timed && each.key != at.key) || AwaitReadable({each.child->descriptor()}, 0) >= 0;
  });
  if (const auto found = std::ranges::find(held_, at.key, &Held::key); found != held_.end()) {
    held_.splice(held_.end(), held_, found);
    return found->child.get();
  }

  const double start = Now();
  while (held_.size() >= (crowded_ ? 1 : kMostRunners)) held_.pop_front();
  absl::StatusOr<bool> proves = Expect(at, seed);
  // A GPU may be short of memory, or set to serve one process at a time.
  if (held_.size() > 1 && (absl::IsResourceExhausted(proves.status()) ||
                           (post_.is_gpu() && absl::IsInternal(proves.status())))) {
    crowded_ = true;
    held_.clear();
    proves = Expect(at, seed);
  }
  HONE_RETURN_IF_ERROR(at.Labelled(BlameSize(proves.status())));
  proven_ |= *proves || at.context->may_be_nan();
  if (!*proves) unproving_.insert(at.key);
  if (!proven_ && unproving_.size() >= at.context->cases_size()) {
    return at.Labelled(absl::InvalidArgumentError(absl::StrCat(
        "every output is NaN, so a right program cannot be told from a wrong one", kAskForInputs)));
  }
  held_.back().key = at.key;
  held_.back().timed = at.timed;
  result.set_setup_seconds(result.setup_seconds() + Now() - start);
  return held_.back().child.get();
}

absl::StatusOr<bool> Runners::Expect(const Case& at, uint64_t seed) {
  const v1::Context& context = *at.context;
  HONE_RETURN_IF_ERROR(Load(*at.program, context.inputs(), context.threads()));
  Child& runner = *held_.back().child;
  const RunnerRequest expect = {
      .verb = context.model() ? Verb::kExpectBits : Verb::kExpect,
      .seed = seed,
      .sizes = at.plain_key.empty() ? std::max(context.cases_size(), 1) : 1};
  absl::StatusOr<Message> reply = Ask(runner, expect);
  if (absl::IsFailedPrecondition(reply.status())) {
    HONE_ASSIGN_OR_RETURN(File plain, PlainLibrary(at));
    reply = Ask(runner, expect, std::move(plain));
  }
  if (absl::IsDataLoss(reply.status()) || absl::IsAborted(reply.status())) {
    plain_.clear();
    return absl::InternalError(
        absl::StrCat("cannot get expected outputs: ", reply.status().message()));
  }
  HONE_RETURN_IF_ERROR(reply.status());
  return reply->As<bool>();
}

absl::Status Runners::Load(const v1::Blob& program, const Blobs& inputs, int threads) {
  Held& held = held_.emplace_back(unused_ != nullptr ? std::move(unused_) : StartRunner());
  held.child->Start();  // One that waited may have been killed.
  HONE_ASSIGN_OR_RETURN(File serialized, connection_.Fetch(program));
  const RunnerRequest request = {.verb = Verb::kProgram,
                                 .memory_bytes = post_.device.memory_bytes(),
                                 .threads = threads,
                                 .isa = post_.device.target().isa() - v1::ISA_AVX2,
                                 .ordinal = post_.ordinal};
  HONE_ASSIGN_OR_RETURN(const Message loaded, Ask(*held.child, request, std::move(serialized)));
  held.bytes = loaded.As<double>();

  // A GPU's tensors are in the host's memory too.
  double room = kSharedMemoryShare * static_cast<double>(std::min(post_.device.memory_bytes(),
                                                                  post_.host.memory_bytes()));
  for (const Held& each : held_) room -= each.bytes;
  for (; room < 0 && held_.size() > 1; held_.pop_front()) room += held_.front().bytes;

  for (const auto& [name, blob] : inputs) {
    HONE_ASSIGN_OR_RETURN(File input, connection_.Fetch(blob));
    HONE_RETURN_IF_ERROR(Ask(*held.child, {.verb = Verb::kInput}, std::move(input), name).status());
  }
  return absl::OkStatus();
}

bool Runners::HasPlain(const Case& at) const {
  return plain_context_ == at.context->id() && plain_.contains(at.plain_key);
}

void Runners::GivePlain(const Case& at, File library) {
  if (std::exchange(plain_context_, at.context->id()) != at.context->id()) plain_.clear();
  plain_[at.plain_key] = std::move(library);
}

absl::StatusOr<File> Runners::PlainLibrary(const Case& at) {
  if (!HasPlain(at)) {
    if (at.plain_bitcode == nullptr) return absl::InternalError("the work has no plain bitcode");
    HONE_ASSIGN_OR_RETURN(File library, build_(*at.plain_bitcode));
    GivePlain(at, std::move(library));
  }
  return plain_.at(at.plain_key).Share();
}

// The runner sets the limits on its own children, so it needs none.
absl::StatusOr<Message> Runners::Ask(Child& runner, const RunnerRequest& request, File file,
                                     std::string text) {
  HONE_RETURN_IF_ERROR(connection_.cancellation().status());
  runner.Request(Message::Of(request, std::move(text), std::move(file)));
  absl::StatusOr<Message> reply = absl::CancelledError();
  if (AwaitReadable({runner.descriptor(), connection_.cancellation().descriptor()}, kNever) == 0) {
    reply = runner.Reply();
  } else {
    runner.Stop();
  }
  HONE_RETURN_IF_ERROR(InPhase("run", worker_name_, reply.status()));
  return reply;
}

}  // namespace hone::worker
