#include "worker/failures.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "log/printable.h"

namespace hone::worker {

absl::Status InPhase(const char* phase, const std::string& worker, const absl::Status& status) {
  // The worker that built for this one has said where.
  if (!absl::IsDeadlineExceeded(status) || absl::StartsWith(status.message(), "timed out"))
    return status;
  return absl::DeadlineExceededError(absl::StrCat("timed out in the ", phase, " phase on worker ",
                                                  worker, ": ", status.message()));
}

absl::Status BlameSize(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return status;
  return absl::InvalidArgumentError(
      absl::StrCat("the kernel does not fit in memory: ", status.message()));
}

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

}  // namespace hone::worker
