// Checking and timing a library on its device, outside any search. Nothing here is stored.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/design.h"
#include "server/tensors.h"

namespace hone::server {

// Checks a part's code, and times it for about `seconds`; 0 only checks. Internal if it is wrong.
absl::StatusOr<double> MeasurePart(const Call& call, const Part& part, double seconds,
                                   Inputs inputs = {});

// Checks each part that no record vouches for, at all its cases. Gives why one could not be
// checked, or nothing if all are now known to be right. An error if one is wrong.
absl::StatusOr<std::string> WhyUnchecked(const Call& call, const Subject& subject,
                                         absl::Span<const Part> parts);

// Likewise, but a part that cannot be checked is FailedPrecondition.
absl::Status CheckParts(const Call& call, const Subject& subject, absl::Span<const Part> parts);

// As WhyUnchecked, for the library of a lone kernel whose versions have been checked.
absl::StatusOr<std::string> WhyWholeUnchecked(const Call& call, const Subject& subject,
                                              emit::Module library);

struct WholeTrial {
  const Design& design;
  const Design* baseline = nullptr;  // Timed in turn with it, unless they are the same code.
  Cases cases;
  Inputs inputs;
  uint64_t seed = 0;
  double deadline = 0;  // To aim for, on the clock of Now.
  double least_timing_seconds = 0;
};

struct WholeTimes {
  std::string code_hash;
  std::string worker;
  v1::Measurement measurement;
  std::optional<double> baseline_seconds;
};

// Checks and times the library of a design that has a graph. A lone kernel's must agree with the
// reference. A model's parts must have been checked, and it must give the same bits as they do when
// no tensor takes another's place. Internal if it is wrong.
absl::StatusOr<WholeTimes> MeasureWhole(const Call& call, const Subject& subject, WholeTrial trial);

}  // namespace hone::server
