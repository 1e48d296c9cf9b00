#include "worker/race.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/status/macros.h"
#include "worker/samples.h"

namespace hone::worker {
namespace {

// A schedule may lose at one size and win at the others, so it is dropped early only once its
// ratios to the best multiply to this.
constexpr double kHopeless = 1.5;
// One that has run at every case is slow if its mean is this far behind.
constexpr double kBehindInTheMean = 1.1;

}  // namespace

void Race::Begin(const std::string& context, int cases, double best_seconds) {
  if (context != context_ || cases != cases_) shares_.assign(cases == 1 ? 1 : 0, 1);
  context_ = context;
  cases_ = cases;
  best_ = best_seconds;
}

double Race::TrialSeconds() const {
  const double calls = shares_.empty() ? cases_ : std::reduce(shares_.begin(), shares_.end());
  return (1 + cases_) * kTrialTimingSeconds + 4 * best_ * calls;
}

absl::StatusOr<v1::Measurement> Race::Run(bool is_yardstick, Measure measure) {
  const double against = is_yardstick ? 0 : best_;
  const bool by_case = against > 0 && !shares_.empty();
  std::vector<v1::Measurement> parts;
  double behind = 1;
  double shares = 1;  // The product of those of `parts`.
  for (int n = 0; n < cases_ && behind <= kHopeless; ++n) {
    const Plan plan = {kTrialTimingSeconds / cases_, by_case ? against * shares_[n] : 0};
    HONE_ASSIGN_OR_RETURN(v1::Measurement part, measure(n, plan));
    if (part.samples().empty()) return part;
    // So that the fastest sample of the mean is the mean of the fastest.
    if (cases_ > 1) std::ranges::sort(*part.mutable_samples());
    if (by_case) {
      behind *= std::ranges::min(part.samples()) / plan.best_seconds;
      shares *= shares_[n];
    }
    parts.push_back(std::move(part));
  }

  v1::Measurement whole = GeometricMean(parts);
  if (parts.size() < cases_) {
    const double scale = std::pow(shares, -1.0 / static_cast<double>(parts.size()));
    for (double& sample : *whole.mutable_samples()) sample *= scale;
    whole.set_seconds(whole.seconds() * scale);
    whole.set_outcome(v1::OUTCOME_SLOW);
    return whole;
  }
  if (cases_ > 1 && against > 0 && whole.samples(0) > kBehindInTheMean * against)
    whole.set_outcome(v1::OUTCOME_SLOW);

  const bool leads = whole.outcome() == v1::OUTCOME_OK && (against == 0 || whole.seconds() < best_);
  if (leads) best_ = whole.seconds();
  if (leads || shares_.empty()) {
    shares_.clear();
    for (const v1::Measurement& part : parts) shares_.push_back(part.seconds() / whole.seconds());
  }
  return whole;
}

}  // namespace hone::worker
