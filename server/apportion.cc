// A kernel that could gain g at most is expected to gain g * s / (s + h) from s seconds of search.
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

}  // namespace

std::optional<Slice> NextSlice(absl::Span<const Prospect> kernels, double seconds) {
  double total = 0;
  for (const Prospect& kernel : kernels) total += kernel.calls * kernel.seconds;
  std::vector<double> gains;
  for (const Prospect& kernel : kernels) {
    const bool idle = kernel.exhausted || kernel.calls * kernel.seconds < kNegligibleShare * total;
    gains.push_back(idle ? 0
                         : kernel.calls * std::max(kernel.seconds - kernel.least_seconds,
                                                   kLeastRoom * kernel.seconds));
  }
  if (std::ranges::none_of(gains, [](double gain) { return gain > 0; })) return std::nullopt;

  // Each kernel's seconds, if the last of them must gain `price`.
  std::vector<double> parts(kernels.size());
  const auto divide = [&](double price) {
    for (size_t n = 0; n < kernels.size(); ++n) {
      const double trial = kernels[n].trial_seconds;
      const double halfway = kHalfwayTrials * trial;
      parts[n] = std::sqrt(gains[n] * halfway / price) - halfway - kernels[n].trials * trial;
      if (parts[n] < kFewestTrials * trial) parts[n] = 0;
    }
    return std::reduce(parts.begin(), parts.end());
  };
  double low = 1e-60;
  double high = 1e20;
  for (int n = 0; n < kBisections; ++n) {
    const double middle = std::sqrt(low * high);
    (divide(middle) >= seconds ? low : high) = middle;
  }
  const double sum = divide(low);
  const int longest = std::ranges::max_element(parts) - parts.begin();
  // Kernels that are alike all come in at one price, which may be too many for the time.
  const double shortest = std::min(seconds, kFewestTrials * kernels[longest].trial_seconds);
  return Slice{longest, std::max(seconds * (parts[longest] / sum), shortest)};
}

}  // namespace hone::server
