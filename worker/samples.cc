#include "worker/samples.h"

#include <algorithm>
#include <vector>

namespace hone::worker {

double Median(absl::Span<const double> samples) {
  if (samples.empty()) return 0;
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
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
