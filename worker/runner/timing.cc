#include "worker/runner/timing.h"

#include <algorithm>
#include <cmath>

#include "core/status/macros.h"

namespace hone::worker {
namespace {

// Long enough to wake the pool and to fill caches and predictors.
constexpr double kWarmUpSeconds = 1e-3;
// A call this long gains little from another before it.
constexpr double kLongCallSeconds = 4e-3;
constexpr double kShortestSampleSeconds = 2e-4;
// A median needs three samples, unless they would take longer than this.
constexpr double kPatienceSeconds = 0.5;

// How far behind the best a program's fastest sample must be to drop it, after one, two, and more.
// Noise only ever adds time, so the fastest is the one to trust.
constexpr double kClearlyBehind[] = {1.4, 1.2, 1.1};
// A short sample is easily spoilt by one interruption, and more cost little.
constexpr int kShortSamplesToDrop = 3;

bool IsBehind(const Timing& timing, double best_seconds) {
  if (timing.count == 0 || best_seconds == 0) return false;
  const double fastest = *std::min_element(timing.samples, timing.samples + timing.count);
  const bool short_calls = best_seconds < kWarmUpSeconds && fastest < kLongCallSeconds;
  if (short_calls && timing.count < kShortSamplesToDrop) return false;
  return fastest > best_seconds * kClearlyBehind[std::min(timing.count, 3) - 1];
}

}  // namespace

absl::StatusOr<Timing> Time(const Plan& plan,
                            absl::FunctionRef<absl::StatusOr<Burst>(int64_t)> run) {
  Timing timing;
  HONE_ASSIGN_OR_RETURN(const Burst first, run(1));
  double estimate = first.spent;
  double spent = 0;
  if (estimate >= kLongCallSeconds) {
    spent = first.spent;
    timing.samples[timing.count++] = first.inside;
  } else {
    double warmed = estimate;
    for (int64_t calls = 1; warmed < kWarmUpSeconds; calls *= 2) {
      HONE_ASSIGN_OR_RETURN(const Burst burst, run(calls));
      warmed += burst.spent;
      estimate = burst.spent / static_cast<double>(calls);
    }
  }

  const double sample_seconds =
      std::max(kShortestSampleSeconds, plan.timing_seconds / Timing::kMostSamples);
  const double calls = std::ceil(sample_seconds / estimate);
  while (true) {
    timing.slow = IsBehind(timing, plan.best_seconds);
    const bool enough =
        spent >= plan.timing_seconds && (timing.count >= 3 || spent >= kPatienceSeconds);
    if (timing.slow || enough || timing.count == Timing::kMostSamples) return timing;
    HONE_ASSIGN_OR_RETURN(const Burst burst, run(static_cast<int64_t>(calls)));
    spent += burst.spent;
    timing.samples[timing.count++] = burst.inside / calls;
  }
}

}  // namespace hone::worker
