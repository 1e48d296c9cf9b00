#include "core/search/pace.h"

#include <algorithm>
#include <cmath>

namespace hone::search {
namespace {

// A job aims a little short of its budget, which the command's start-up also comes out of.
constexpr double kAim = 0.97;

// Short batches let the search learn sooner, and another job have its turn. Long ones keep every
// core building, and share the cost of a yardstick.
constexpr double kBatchSeconds = 0.25;
constexpr int kSmallestBatch = 4;
constexpr int kLargestBatch = 24;

// A GPU's batch gives each builder a few candidates, so that few stand idle while the last ones
// build, but only one each if checking them would take longer than kGpuBatchSeconds.
constexpr int kCandidatesPerBuilder = 3;
constexpr double kGpuBatchSeconds = 4;

// The final timing takes kFinalShare of a job, within bounds. For a slow kernel it takes up to
// kLargestFinalShare, to give three programs kFinalRounds each, and always enough for one round of
// two.
constexpr double kFinalShare = 0.08;
constexpr double kLargestFinalShare = 0.25;
constexpr double kShortestFinal = 0.05;
constexpr double kLongestFinal = 2;
constexpr int kFinalRounds = 3;
constexpr int kMostFinalists = 6;

// How often a worker calls a slow program.
constexpr int kCallsToCheck = 2;
constexpr int kCallsToTime = 4;

}  // namespace

void Pace::Observe(const Cost& cost, double default_seconds, double best_seconds) {
  switch_seconds_ = trials_ == 0 ? 0 : cost.setup_seconds + cost.wait_seconds;
  if (cost.setup_seconds > 0) setup_seconds_ = cost.setup_seconds;
  default_seconds_ = default_seconds;
  best_seconds_ = best_seconds;
  if (cost.trials == 0) return;
  const double weight =
      cost.trials / (cost.trials + std::min<double>(trials_, kLargestBatch / 2.0));
  trial_seconds_ += weight * (cost.seconds / cost.trials - trial_seconds_);
  trials_ += cost.trials;
  last_size_ = cost.trials;
  gpu_ = cost.gpu;
}

double Pace::Deadline() const { return kAim * *limits_.budget_seconds; }

// What the final timing spends before it tries a program. Some finalists may have to be built
// again.
double Pace::FinalSetup() const { return setup_seconds_ + (gpu_ ? gpu_->build_seconds : 0); }

// Of one program in the final timing. On a processor, half of what a trial spends outside calls is
// put down to building, which is not repeated.
double Pace::EntryCost(double call_seconds, int rounds) const {
  const double calls = kCallsToTime * best_seconds_;
  const double overhead =
      std::max(gpu_ ? gpu_->check_seconds - calls : (trial_seconds_ - calls) / 2, 0.0);
  return (1 + rounds) * overhead + (kCallsToCheck + rounds * kCallsToTime) * call_seconds;
}

double Pace::AmpleCost() const {
  return EntryCost(default_seconds_, kFinalRounds) + 2 * EntryCost(best_seconds_, kFinalRounds);
}

double Pace::FinalCost(double job_seconds) const {
  const double least = EntryCost(default_seconds_, 1) + EntryCost(best_seconds_, 1);
  return FinalSetup() +
         std::max({least, std::min(AmpleCost(), kLargestFinalShare * job_seconds),
                   std::clamp(kFinalShare * job_seconds, kShortestFinal, kLongestFinal)});
}

double Pace::BatchSize(std::optional<double> allowance) const {
  double size = std::max(kBatchSeconds, 2 * switch_seconds_) / trial_seconds_;
  size = std::clamp<double>(size, std::clamp(cores_, kSmallestBatch, kLargestBatch), kLargestBatch);
  size = std::min<double>(size, 4 * last_size_);  // A cost from few trials is a poor guide.
  return allowance ? std::min(size, *allowance / trial_seconds_) : size;
}

// The worker leaves out what turns out not to fit, so a batch need only be worth starting.
double Pace::GpuBatchSize(std::optional<double> allowance) const {
  const double check = std::max(gpu_->check_seconds, kCallsToTime * best_seconds_);
  const double size = std::max<double>(
      std::max(kSmallestBatch, gpu_->builders),
      std::min<double>(kCandidatesPerBuilder * gpu_->builders, kGpuBatchSeconds / check));
  return allowance ? std::min(size, (*allowance - gpu_->build_seconds) / check) : size;
}

Pace::Batch Pace::NextBatch(double elapsed, Company company) const {
  if (trials_ == 0) return {.size = OutOfTrials() ? 0 : 1};
  Batch batch;
  if (limits_.budget_seconds) {
    batch.allowance = Deadline() - elapsed - FinalCost(Deadline()) - switch_seconds_;
  }
  double size = gpu_ ? GpuBatchSize(batch.allowance) : BatchSize(batch.allowance);
  if (limits_.trials) {
    const double left = *limits_.trials - trials_ - company.pending_trials;
    size = std::min({size, left, std::max<double>(left / company.workers, kSmallestBatch)});
  }
  batch.size = std::max(size, 0.0);
  return batch;
}

Pace::Final Pace::PlanFinal(double elapsed, bool use_up) const {
  double allowance = std::max(FinalCost(elapsed), FinalSetup() + AmpleCost());
  bool fits = true;
  if (limits_.budget_seconds) {
    const double left = Deadline() - elapsed;
    allowance = use_up ? left : std::min(left, allowance);
    fits = left >= FinalSetup() + EntryCost(default_seconds_, 1);
  }
  const double spare = allowance - FinalSetup() - EntryCost(default_seconds_, kFinalRounds);
  const double finalists = std::round(spare / EntryCost(best_seconds_, kFinalRounds));
  return {.finalists = static_cast<int>(std::clamp<double>(finalists, 1, kMostFinalists)),
          .allowance = std::max(allowance, kShortestFinal / 2),
          .fits = fits};
}

}  // namespace hone::search
