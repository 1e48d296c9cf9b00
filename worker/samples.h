// From many timings of a program to one time.
#pragma once

#include "absl/types/span.h"
#include "hone/v1/worker.pb.h"

namespace hone::worker {

// 0 for none.
double Median(absl::Span<const double> samples);

// One measurement from those of several cases, each of which has a sample. Its n-th sample is the
// geometric mean of theirs, where one with fewer repeats each evenly. Of several, it is OUTCOME_OK.
v1::Measurement GeometricMean(absl::Span<const v1::Measurement> cases);

// Gives each right program its time, from one sample for each round of an interleaved timing. The
// samples are first scaled so that every round is as slow as the median one. Otherwise, where the
// machine is busy for about half of the rounds, one round more or less would choose the winner.
void LevelRounds(v1::Measurements& result);

}  // namespace hone::worker
