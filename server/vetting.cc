#include "server/vetting.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "access/values.h"
#include "core/status/macros.h"
#include "core/target/target.h"
#include "database/database.h"
#include "log/printable.h"

namespace hone::server {
namespace {

constexpr size_t kLongestMessage = 4000;
constexpr size_t kLongestLabel = 256;
constexpr int kMostSamples = 64;

bool IsLabel(const std::string& text) {
  return text.size() <= kLongestLabel && std::ranges::all_of(text, absl::ascii_isprint);
}

bool IsTarget(const v1::Target& target) {
  if (target.isa() < v1::ISA_AVX2 || target.isa() > v1::Isa_MAX || target.cores() < 1 ||
      target.l3_bytes() < 0 || !IsLabel(target.name()) || !IsLabel(target.cpu()) ||
      !IsLabel(target.tune()) || !IsLabel(target.triple())) {
    return false;
  }
  if (target.isa() >= v1::ISA_CUDA) return target.gpu().block_threads() > 0;
  const auto isa = static_cast<target::Isa>(target.isa() - v1::ISA_AVX2);
  return !target.has_gpu() && target.vector_bytes() == target::VectorBytes(isa) &&
         (target.vector_registers() == 16 || target.vector_registers() == 32) &&
         target.l1_bytes() > 0 && target.l2_bytes() > 0;
}

void Tidy(std::string& message) { message = Printable(message.substr(0, kLongestMessage)); }

bool IsTime(double seconds) { return std::isfinite(seconds) && seconds > 0; }

bool IsSpan(double seconds) { return seconds == 0 || IsTime(seconds); }

bool IsRight(const v1::Measurement& measurement) {
  return measurement.outcome() == v1::OUTCOME_OK || measurement.outcome() == v1::OUTCOME_SLOW;
}

bool VetMeasurements(v1::Measurements& answer, int programs, bool timed, bool may_skip) {
  for (v1::Measurement& each : *answer.mutable_measurements()) {
    Tidy(*each.mutable_message());
    if (!v1::Outcome_IsValid(each.outcome()) || each.outcome() == v1::OUTCOME_INVALID ||
        (each.outcome() == v1::OUTCOME_UNSPECIFIED && !may_skip) ||
        (timed && IsRight(each) && !IsTime(each.seconds())) || each.samples_size() > kMostSamples ||
        !std::ranges::all_of(each.samples(), IsTime)) {
      return false;
    }
  }
  const v1::TrialCosts& costs = answer.costs();
  return answer.measurements_size() == programs && IsSpan(answer.setup_seconds()) &&
         IsSpan(answer.yardstick_seconds()) && IsSpan(costs.build_seconds()) &&
         IsSpan(costs.check_seconds()) && costs.builders() >= 0 && costs.builders() <= 1 << 12;
}

bool VetAnswer(const v1::Work& work, v1::Result& result) {
  if (work.has_trials()) {
    return VetMeasurements(*result.mutable_trials(), work.trials().bitcodes_size(), /*timed=*/true,
                           /*may_skip=*/work.trials().allowance_seconds() > 0);
  }
  if (work.has_final()) {
    return VetMeasurements(*result.mutable_final(), work.final().bitcodes_size(),
                           /*timed=*/!work.final().check_only(), /*may_skip=*/false);
  }
  if (work.has_cross()) return result.cross().built_size() == work.cross().bitcodes_size();
  return work.has_run() == result.has_run() && work.has_build() == result.has_build();
}

std::optional<std::string> Suspicion(const v1::Failure& failure) {
  const absl::Status status = ToStatus(failure);
  if (absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) || absl::IsNotFound(status) ||
      absl::IsDeadlineExceeded(status)) {
    return std::nullopt;
  }
  return Printable(failure.message().substr(0, kLongestMessage));
}

std::optional<std::string> Suspicion(const v1::Measurements& answer) {
  for (const v1::Measurement& each : answer.measurements()) {
    if (each.outcome() == v1::OUTCOME_BUILD_FAILED || each.outcome() == v1::OUTCOME_CRASHED ||
        each.outcome() == v1::OUTCOME_WRONG_RESULT) {
      return absl::StrCat(database::OutcomeName(each.outcome()), ": ", each.message());
    }
  }
  return std::nullopt;
}

v1::Built ToBuilt(const v1::Blob& blob) {
  v1::Built built;
  built.ParseFromString(blob.data());
  return built;
}

const v1::Measurements& MeasurementsOf(const v1::Result& result) {
  return result.has_trials() ? result.trials() : result.final();
}

}  // namespace

absl::Status CheckDevice(const v1::Device& device) {
  HONE_RETURN_IF_ERROR(access::CheckName("the device's fingerprint", device.fingerprint()));
  if (device.name().empty() || !IsLabel(device.name()) || !IsLabel(device.kind()) ||
      !IsLabel(device.model()) || !IsTarget(device.target())) {
    return absl::InvalidArgumentError("the description of the device makes no sense");
  }
  return absl::OkStatus();
}

absl::Status CheckWorker(const v1::SyncRequest& request) {
  HONE_RETURN_IF_ERROR(access::CheckName("the worker's name", request.worker_name()));
  HONE_RETURN_IF_ERROR(access::CheckName("the worker's id", request.worker_id()));
  if (!IsLabel(request.local_name()) || request.confinement_size() > kMostSamples ||
      !std::ranges::all_of(request.confinement(), IsLabel)) {
    return absl::InvalidArgumentError("the worker's description of itself makes no sense");
  }
  return CheckDevice(request.device());
}

void Vet(const v1::Work& work, v1::Result& result) {
  if (!result.has_failure() && !VetAnswer(work, result)) {
    result.mutable_failure()->set_message("a worker's result does not fit its work");
  }
  if (result.has_failure()) Tidy(*result.mutable_failure()->mutable_message());
}

bool HasSuccess(const v1::Result& result) {
  const v1::Measurements& answer = MeasurementsOf(result);
  return !result.has_failure() &&
         (result.has_run() || result.has_build() || answer.yardstick_seconds() > 0 ||
          std::ranges::any_of(answer.measurements(), IsRight) ||
          std::ranges::any_of(result.cross().built(), &v1::Built::has_library, ToBuilt));
}

std::optional<std::string> Suspicion(const v1::Result& result) {
  if (HasSuccess(result)) return std::nullopt;
  if (result.has_failure()) return Suspicion(result.failure());
  if (result.cross().built_size() > 0) return Suspicion(ToBuilt(result.cross().built(0)).failure());
  return Suspicion(MeasurementsOf(result));
}

// A worker may not make a client think that its token is bad, or that it should call again.
absl::Status ToStatus(const v1::Failure& failure) {
  const auto code = static_cast<absl::StatusCode>(failure.code());
  const bool passes = code > absl::StatusCode::kUnknown && code <= absl::StatusCode::kDataLoss &&
                      code != absl::StatusCode::kPermissionDenied &&
                      code != absl::StatusCode::kUnavailable;
  return {passes ? code : absl::StatusCode::kInternal, failure.message()};
}

}  // namespace hone::server
