#include "worker/samples.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace hone::worker {

double Median(absl::Span<const double> samples) {
  if (samples.empty()) return 0;
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

v1::Measurement GeometricMean(absl::Span<const v1::Measurement> cases) {
  if (cases.size() == 1) return cases[0];
  int count = 0;
  for (const v1::Measurement& each : cases) count = std::max(count, each.samples_size());
  v1::Measurement mean;
  mean.set_outcome(v1::OUTCOME_OK);
  for (int n = 0; n < count; ++n) {
    double sum = 0;
    for (const v1::Measurement& each : cases)
      sum += std::log(each.samples((2 * n + 1) * each.samples_size() / (2 * count)));
    mean.add_samples(std::exp(sum / static_cast<double>(cases.size())));
  }
  mean.set_seconds(Median(mean.samples()));
  return mean;
}

void LevelRounds(v1::Measurements& result) {
  std::vector<v1::Measurement*> right;
  for (v1::Measurement& measurement : *result.mutable_measurements()) {
    if (measurement.outcome() == v1::OUTCOME_OK) right.push_back(&measurement);
  }
  if (right.empty()) return;
  std::vector<double> levels(right.front()->samples_size());
  for (int round = 0; round < levels.size(); ++round) {
    std::vector<double> slowdowns;
    slowdowns.reserve(right.size());
    for (const v1::Measurement* program : right) {
      slowdowns.push_back(program->samples(round) / std::ranges::min(program->samples()));
    }
    levels[round] = Median(slowdowns);
  }
  const double usual = Median(levels);
  for (v1::Measurement* program : right) {
    for (int round = 0; round < levels.size(); ++round) {
      program->set_samples(round, program->samples(round) * usual / levels[round]);
    }
    program->set_seconds(Median(program->samples()));
  }
}

}  // namespace hone::worker
