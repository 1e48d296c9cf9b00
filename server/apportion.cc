// A part that could gain g at most is expected to gain g * s / (s + h) from s seconds of search.
#include "server/apportion.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace hone::server {
namespace {

// After so many trials, half of what there is to gain has been.
constexpr double kHalfwayTrials = 40;
// The device's rates are no hard bound: Winograd's algorithm beats them, and so does a tuned
// product.
constexpr double kLeastRoom = 0.1;
constexpr double kNegligibleShare = 0.002;
// Setting up and the final timing cost about a third as many.
constexpr double kFewestTrials = 30;
constexpr int kBisections = 100;

double SecondsOfRun(const CallCounts& run, absl::Span<const Prospect> parts) {
  double seconds = 0;
  for (size_t n = 0; n < parts.size(); ++n) seconds += run[n] * parts[n].seconds;
  return seconds;
}

}  // namespace

double MeanSeconds(absl::Span<const CallCounts> runs, absl::Span<const Prospect> parts) {
  double mean = 1;
  for (const CallCounts& run : runs)
    mean *= std::pow(SecondsOfRun(run, parts), 1.0 / std::ssize(runs));
  return mean;
}

void Weigh(absl::Span<const CallCounts> runs, absl::Span<Prospect> parts) {
  const double mean = MeanSeconds(runs, parts);
  for (Prospect& part : parts) part.calls = 0;
  for (const CallCounts& run : runs) {
    const double weight = mean / SecondsOfRun(run, parts) / std::ssize(runs);
    for (size_t n = 0; n < parts.size(); ++n) parts[n].calls += run[n] * weight;
  }
}

std::optional<Slice> NextSlice(absl::Span<const Prospect> parts, double seconds) {
  double total = 0;
  for (const Prospect& part : parts) total += part.calls * part.seconds;
  std::vector<double> gains;
  for (const Prospect& part : parts) {
    const bool idle = part.exhausted || part.calls * part.seconds < kNegligibleShare * total;
    gains.push_back(
        idle ? 0
             : part.calls * std::max(part.seconds - part.least_seconds, kLeastRoom * part.seconds));
  }
  if (std::ranges::none_of(gains, [](double gain) { return gain > 0; })) return std::nullopt;

  // Each part's seconds, if the last of them must gain `price`.
  std::vector<double> slices(parts.size());
  const auto divide = [&](double price) {
    for (size_t n = 0; n < parts.size(); ++n) {
      const double trial = parts[n].trial_seconds;
      const double halfway = kHalfwayTrials * trial;
      slices[n] = std::sqrt(gains[n] * halfway / price) - halfway - parts[n].trials * trial;
      if (slices[n] < kFewestTrials * trial) slices[n] = 0;
    }
    return std::reduce(slices.begin(), slices.end());
  };
  double low = 1e-60;
  double high = 1e20;
  for (int n = 0; n < kBisections; ++n) {
    const double middle = std::sqrt(low * high);
    (divide(middle) >= seconds ? low : high) = middle;
  }
  const double sum = divide(low);
  const int longest = std::ranges::max_element(slices) - slices.begin();
  // Parts that are alike all come in at one price, which may be too many for the time.
  const double shortest = std::min(seconds, kFewestTrials * parts[longest].trial_seconds);
  return Slice{longest, std::max(seconds * (slices[longest] / sum), shortest)};
}

}  // namespace hone::server
