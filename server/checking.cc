#include "server/checking.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "server/cores.h"

namespace hone::server {
namespace {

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

absl::StatusOr<double> MeasureCode(const Call& call, const Subject& subject, std::string bitcode,
                                   double seconds, Inputs inputs) {
  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  HONE_ASSIGN_OR_RETURN(*final.mutable_context(),
                        MakeContext(call, subject, /*seed=*/0, std::move(inputs), blobs));
  *final.add_bitcodes() = blobs.Add(std::move(bitcode));
  final.set_allowance_seconds(seconds);
  final.set_check_only(seconds == 0);
  HONE_ASSIGN_OR_RETURN(const Done done, PerformFinal(call, subject, std::move(work)));
  return done.result.final().measurements(0).seconds();
}

absl::StatusOr<std::string> WhyPartUnchecked(const Call& call, const Part& part,
                                             absl::FunctionRef<bool()> attached) {
  const Subject& subject = part.subject;
  emit::Module module = EmitAlone(part);
  HONE_ASSIGN_OR_RETURN(const bool checked,
                        call.database.WasChecked(subject.Key(), module.code_hash));
  if (checked) return "";
  if (!attached()) {
    // A file's word counts only where there is no device to ask.
    for (const Shelf& shelf : subject.shelves) {
      if (shelf.database->WasChecked(subject.Key(), module.code_hash).value_or(false)) return "";
    }
    return absl::StrCat("the device '", subject.device->name(), "' is not attached");
  }
  const absl::Status status =
      part.About(MeasureCode(call, subject, std::move(module.bitcode), 0, {}).status());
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
      MeasureCode(call, part.subject, EmitAlone(part).bitcode, seconds, std::move(inputs));
  HONE_RETURN_IF_ERROR(part.About(time.status()));
  return time;
}

absl::Status CheckParts(const Call& call, const Design& design) {
  for (const Part& part : design.parts) {
    HONE_ASSIGN_OR_RETURN(const std::string reason,
                          WhyPartUnchecked(call, part, [] { return true; }));
    if (!reason.empty()) return absl::InvalidArgumentError(reason);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> WhyUnchecked(const Call& call, const Subject& subject,
                                         const Design& design) {
  if (!subject.device) return "--target names no device to check it on";
  std::optional<bool> attached;  // Finding out may take a wait.
  std::string reason;
  for (const Part& part : design.parts) {
    HONE_RETURN_IF_ERROR(call.wanted());
    HONE_ASSIGN_OR_RETURN(std::string own, WhyPartUnchecked(call, part, [&] {
                            if (!attached) attached = CheckAttached(call, subject).ok();
                            return *attached;
                          }));
    if (reason.empty()) reason = std::move(own);
  }
  return reason;
}

absl::StatusOr<ModelTimes> MeasureModel(const Call& call, const Subject& subject,
                                        ModelTrial trial) {
  const bool apart = trial.baseline != nullptr &&
                     PrintSchedule(*trial.baseline, false) != PrintSchedule(trial.design, false);
  std::vector<emit::Module> modules(apart ? 3 : 2);
  ParallelFor(modules.size(), [&](int n) {
    modules[n] = n == 0 ? EmitWithoutReuse(subject, trial.design)
                        : Emit(subject, n == 1 ? trial.design : *trial.baseline);
  });
  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  HONE_ASSIGN_OR_RETURN(*final.mutable_context(),
                        MakeContext(call, subject, trial.seed, std::move(trial.inputs), blobs));
  *final.mutable_context()->mutable_plain_bitcode() = blobs.Add(std::move(modules[0].bitcode));
  for (emit::Module& module : absl::MakeSpan(modules).subspan(1))
    *final.add_bitcodes() = blobs.Add(std::move(module.bitcode));
  final.set_baselines(apart ? 1 : 0);
  final.set_allowance_seconds(std::max(trial.deadline - Now(), 0.0));
  final.set_least_timing_seconds(trial.least_timing_seconds);
  HONE_ASSIGN_OR_RETURN(const Done done, PerformFinal(call, subject, std::move(work)));

  const auto& measurements = done.result.final().measurements();
  ModelTimes times{std::move(modules[1].code_hash), done.worker, measurements[0]};
  if (const v1::Measurement& last = *measurements.rbegin(); last.outcome() == v1::OUTCOME_OK)
    times.baseline_seconds = last.seconds();
  return times;
}

}  // namespace hone::server
