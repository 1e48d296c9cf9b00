#include "server/checking.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "server/cores.h"

namespace hone::server {
namespace {

constexpr size_t kCheckedTogether = 64;

emit::Module EmitAlone(const Part& part) {
  return emit::EmitBitcode(part.choice->loops, part.subject.target, part.subject.options.threads);
}

// Internal unless the first program is right.
absl::StatusOr<Done> PerformFinal(const Call& call, const Subject& subject, v1::Work work) {
  HONE_ASSIGN_OR_RETURN(
      Done done, PerformInTurn(call, subject.OrderAt(subject.place(), call), std::move(work)));
  const v1::Measurement& first = done.result.final().measurements(0);
  if (first.outcome() == v1::OUTCOME_OK) return done;
  return absl::InternalError(
      absl::StrCat("the code for ", subject.kernel.Title(), " failed its check (",
                   database::OutcomeName(first.outcome()), "): ", first.message()));
}

absl::StatusOr<double> MeasureCode(const Call& call, const Subject& subject, const Cases& cases,
                                   std::string bitcode, double seconds, Inputs inputs) {
  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  HONE_ASSIGN_OR_RETURN(*final.mutable_context(),
                        MakeContext(call, subject, cases, /*seed=*/0, std::move(inputs), blobs));
  *final.add_bitcodes() = blobs.Add(std::move(bitcode));
  final.set_allowance_seconds(seconds);
  final.set_check_only(seconds == 0);
  HONE_ASSIGN_OR_RETURN(const Done done, PerformFinal(call, subject, std::move(work)));
  return done.result.final().measurements(0).seconds();
}

// Code that nothing has shown to be right.
struct Unchecked {
  const Subject* subject;
  Cases cases;
  emit::Module module;
  const Part* part = nullptr;  // Null for a whole library.
};

absl::StatusOr<std::vector<Unchecked>> FindUnvouched(const Call& call,
                                                     absl::Span<const Part> parts) {
  std::vector<emit::Module> modules(parts.size());
  ParallelFor(parts.size(), [&](int n) { modules[n] = EmitAlone(parts[n]); });
  std::vector<Unchecked> unchecked;
  for (const auto& [part, module] : std::views::zip(parts, modules)) {
    HONE_ASSIGN_OR_RETURN(const bool checked,
                          call.database.WasChecked(part.subject.Key(), module.code_hash));
    if (!checked)
      unchecked.push_back(
          {&part.subject, CheckedCases(part.choice->schedule), std::move(module), &part});
  }
  return unchecked;
}

// Drops those that pass, in one piece of work. It does not say what is wrong with the others.
void DropThoseThatPass(const Call& call, std::vector<Unchecked>& unchecked) {
  BlobSet blobs(call.dispatcher.blobs());
  std::vector<absl::StatusOr<v1::Context>> contexts(unchecked.size());
  ParallelFor(unchecked.size(), [&](int n) {
    contexts[n] =
        MakeContext(call, *unchecked[n].subject, unchecked[n].cases, /*seed=*/0, {}, blobs);
  });
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  final.set_check_only(true);
  for (size_t n = 0; n < unchecked.size(); ++n) {
    if (!contexts[n].ok()) return;
    *final.add_contexts() = *std::move(contexts[n]);
    *final.add_bitcodes() = blobs.Add(unchecked[n].module.bitcode);
  }
  const Subject& first = *unchecked[0].subject;
  const absl::StatusOr<Done> done =
      PerformInTurn(call, first.OrderAt(first.place(), call), std::move(work));
  for (int n = std::ssize(unchecked) - 1; done.ok() && n >= 0; --n) {
    if (done->result.final().measurements(n).outcome() == v1::OUTCOME_OK)
      unchecked.erase(unchecked.begin() + n);
  }
}

// A file's word counts only where there is no device to ask.
std::string WhyNotShelved(const Unchecked& kernel) {
  const Subject& subject = *kernel.subject;
  for (const Shelf& shelf : subject.shelves) {
    if (shelf.database->WasChecked(subject.Key(), kernel.module.code_hash).value_or(false))
      return "";
  }
  return absl::StrCat("the device '", subject.device->name(), "' is not attached");
}

absl::StatusOr<std::string> WhyUncheckable(const Call& call, Unchecked kernel) {
  absl::Status status =
      MeasureCode(call, *kernel.subject, kernel.cases, std::move(kernel.module.bitcode), 0, {})
          .status();
  if (kernel.part != nullptr) status = kernel.part->About(status);
  if (absl::IsInvalidArgument(status) || absl::IsOutOfRange(status)) {
    // Export has no such flag of its own.
    return absl::StrReplaceAll(status.message(), {{"--input", "`hone tune --input`"}});
  }
  HONE_RETURN_IF_ERROR(status);
  return "";
}

}  // namespace

absl::StatusOr<double> MeasurePart(const Call& call, const Part& part, double seconds,
                                   Inputs inputs) {
  absl::StatusOr<double> time =
      MeasureCode(call, part.subject, TimedCases(part.subject.kernel.program),
                  EmitAlone(part).bitcode, seconds, std::move(inputs));
  HONE_RETURN_IF_ERROR(part.About(time.status()));
  return time;
}

absl::StatusOr<std::string> WhyUnchecked(const Call& call, const Subject& subject,
                                         absl::Span<const Part> parts) {
  if (!subject.device) return "--target names no device to check it on";
  std::string reason;
  for (size_t at = 0; at < parts.size(); at += kCheckedTogether) {
    HONE_RETURN_IF_ERROR(call.wanted());
    HONE_ASSIGN_OR_RETURN(std::vector<Unchecked> unchecked,
                          FindUnvouched(call, parts.subspan(at, kCheckedTogether)));
    const bool attached = !unchecked.empty() && CheckAttached(call, subject).ok();
    if (attached && unchecked.size() > 1) DropThoseThatPass(call, unchecked);
    for (Unchecked& kernel : unchecked) {
      HONE_ASSIGN_OR_RETURN(std::string own, attached ? WhyUncheckable(call, std::move(kernel))
                                                      : WhyNotShelved(kernel));
      if (reason.empty()) reason = std::move(own);
    }
  }
  return reason;
}

absl::Status CheckParts(const Call& call, const Subject& subject, absl::Span<const Part> parts) {
  HONE_ASSIGN_OR_RETURN(const std::string reason, WhyUnchecked(call, subject, parts));
  if (reason.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(subject.kernel.Title(), " cannot be checked: ", reason));
}

absl::StatusOr<std::string> WhyWholeUnchecked(const Call& call, const Subject& subject,
                                              emit::Module library) {
  HONE_ASSIGN_OR_RETURN(const bool checked,
                        call.database.WasChecked(subject.Key(), library.code_hash));
  if (checked) return "";
  Unchecked whole{&subject, WholeCases(subject.kernel.program), std::move(library)};
  if (!CheckAttached(call, subject).ok()) return WhyNotShelved(whole);
  return WhyUncheckable(call, std::move(whole));
}

absl::StatusOr<WholeTimes> MeasureWhole(const Call& call, const Subject& subject,
                                        WholeTrial trial) {
  const Cases timed(std::from_range, trial.cases | std::views::filter(&Case::timed));
  std::optional<Design> baseline;
  if (trial.baseline != nullptr) baseline = trial.baseline->CalledAt(timed);
  const bool apart =
      baseline && PrintSchedule(*baseline) != PrintSchedule(trial.design.CalledAt(timed));
  std::vector<emit::Module> modules(apart ? 3 : 2);
  ParallelFor(modules.size(), [&](int n) {
    if (n > 0) modules[n] = Emit(subject, n == 1 ? trial.design : *baseline);
    if (n == 0 && subject.kernel.is_model)
      modules[n] = EmitWithoutReuse(subject, trial.design.CalledAt(trial.cases));
  });
  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  HONE_ASSIGN_OR_RETURN(
      *final.mutable_context(),
      MakeContext(call, subject, trial.cases, trial.seed, std::move(trial.inputs), blobs));
  if (subject.kernel.is_model)
    *final.mutable_context()->mutable_plain_bitcode() = blobs.Add(std::move(modules[0].bitcode));
  for (emit::Module& module : absl::MakeSpan(modules).subspan(1))
    *final.add_bitcodes() = blobs.Add(std::move(module.bitcode));
  final.set_baselines(apart ? 1 : 0);
  final.set_allowance_seconds(std::max(trial.deadline - Now(), 0.0));
  final.set_least_timing_seconds(trial.least_timing_seconds);
  HONE_ASSIGN_OR_RETURN(const Done done, PerformFinal(call, subject, std::move(work)));

  const auto& measurements = done.result.final().measurements();
  WholeTimes times{std::move(modules[1].code_hash), done.worker, measurements[0]};
  if (const v1::Measurement& last = *measurements.rbegin(); last.outcome() == v1::OUTCOME_OK)
    times.baseline_seconds = last.seconds();
  return times;
}

}  // namespace hone::server
