// Checking and timing a library on its device, outside any search. Nothing here is stored.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/design.h"
#include "server/tensors.h"

namespace hone::server {

// Checks a kernel's code, and times it for about `seconds`; 0 only checks. Internal if it is wrong.
absl::StatusOr<double> MeasurePart(const Call& call, const Part& part, double seconds,
                                   Inputs inputs = {});

// Checks each kernel that no record vouches for. Gives why one could not be checked, or nothing if
// all are now known to be right. An error if one is wrong.
absl::StatusOr<std::string> WhyUnchecked(const Call& call, const Subject& subject,
                                         const Design& design);

// Likewise, but a kernel that cannot be checked is FailedPrecondition.
absl::Status CheckParts(const Call& call, const Subject& subject, const Design& design);

struct ModelTrial {
  const Design& design;
  const Design* baseline = nullptr;  // Timed in turn with it, unless they are the same code.
  Inputs inputs;
  uint64_t seed = 0;
  double deadline = 0;  // To aim for, on the clock of Now.
  double least_timing_seconds = 0;
};

struct ModelTimes {
  std::string code_hash;
  std::string worker;
  v1::Measurement measurement;
  std::optional<double> baseline_seconds;
};

// Times a model whose kernels have been checked, once it has given the same bits as they give when
// no tensor takes another's place. Internal if it does not.
absl::StatusOr<ModelTimes> MeasureModel(const Call& call, const Subject& subject, ModelTrial trial);

}  // namespace hone::server
