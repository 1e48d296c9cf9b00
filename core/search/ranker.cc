#include "core/search/ranker.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace hone::search {
namespace {

// Positions are even, so that a parameter that has no effect has one to itself, in the middle.
constexpr int kLastPosition = 254;
constexpr uint8_t kNoEffect = 127;

// What lowers the logarithm of two points' likeness: a difference in every parameter, a difference
// across every parameter's whole range, and the logarithm of their estimates' ratio. So the more
// parameters there are, the less each is expected to matter.
constexpr double kAllChanged = 0.4;
constexpr double kAllRanges = 0.3;
constexpr double kPerEstimate = 1.2;

// How far the estimate is believed before any measurement, as a power.
constexpr double kTrust = 0.3;

// Standard deviations: of that power, of the correction, of what is a program's own (such as how
// its registers were allocated), of a batch's level, and of one timing.
constexpr double kTrustSpread = 0.2;
constexpr double kCorrectionSpread = 0.15;
constexpr double kOwnSpread = 0.015;
constexpr double kLevelSpread = 0.15;
constexpr double kNoise = 0.012;

// A time far behind its batch's best is a cliff or an interruption, and says little of its
// neighbours. This share of the gap counts as noise.
constexpr double kGapNoise = 0.15;

// A program that failed counts as this many times its batch's best.
constexpr double kFailureRatio = 2;

double Square(double value) { return value * value; }

double Dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

Site::Site(const Terrain& terrain, const Point& point, int width)
    : positions(point.size(), kNoEffect),
      log_estimate(std::log(terrain.estimate(point))),
      width(width) {
  for (int n = 0; n < point.size(); ++n) {
    const int last = static_cast<int>(terrain.parameters[n].values.size()) - 1;
    if (last == 0 || !terrain.live(point, n)) continue;
    positions[n] = terrain.IndexOf(n, point[n]) * (kLastPosition / 2) / last * 2;
  }
}

double Site::Likeness(const Site& other) const {
  int changes = 0;
  int distance = 0;
  for (size_t n = 0; n < positions.size(); ++n) {
    changes += positions[n] != other.positions[n];
    distance += std::abs(positions[n] - other.positions[n]);
  }
  const double apart = kAllChanged * changes + kAllRanges / kLastPosition * distance;
  return std::exp(-apart / width - kPerEstimate * std::abs(log_estimate - other.log_estimate));
}

Ranker::Ranker(std::vector<Sample> samples) : samples_(std::move(samples)) {
  absl::flat_hash_map<int64_t, double> fastest;  // By batch.
  std::optional<double> overall;
  for (const auto& [site, seconds, batch] : samples_) {
    if (!seconds) continue;
    double& least = fastest.try_emplace(batch, *seconds).first->second;
    least = std::min(least, *seconds);
    if (overall && *overall <= *seconds) continue;
    overall = seconds;
    origin_ = site.log_estimate;
  }

  const size_t count = samples_.size();
  std::vector<double> residuals;
  for (size_t i = 0; i < count; ++i) {
    const auto& [site, seconds, batch] = samples_[i];
    const double least = fastest.try_emplace(batch, overall.value_or(1)).first->second;
    const double time = seconds.value_or(kFailureRatio * least);
    residuals.push_back(std::log(time / overall.value_or(1)) -
                        kTrust * (site.log_estimate - origin_));

    std::vector<double> column(count - i);
    for (size_t j = i; j < count; ++j) {
      column[j - i] = Covariance(site, samples_[j].site) +
                      (batch == samples_[j].batch ? Square(kLevelSpread) : 0);
    }
    column[0] += Square(kNoise) + Square(kGapNoise * std::log(time / least));
    for (size_t k = 0; k < i; ++k) {
      const double* earlier = &factor_[k][i - k];
      const double multiple = earlier[0];
      for (size_t j = 0; j < column.size(); ++j) column[j] -= multiple * earlier[j];
    }
    const double diagonal = std::sqrt(column[0]);
    for (double& value : column) value /= diagonal;
    factor_.push_back(std::move(column));
  }

  weights_ = residuals_ = Whiten(std::move(residuals));
  for (size_t i = count; i-- > 0;) {
    for (size_t j = i + 1; j < count; ++j) weights_[i] -= factor_[i][j - i] * weights_[j];
    weights_[i] /= factor_[i][0];
  }
  // Never less: many changes that did nothing do not show that the next will do nothing.
  if (count > 0) scale_ = std::sqrt(std::max(Dot(residuals_, residuals_) / count, 1.0));
}

// The 1 leaves the overall level to the measurements.
double Ranker::Covariance(const Site& a, const Site& b) const {
  const double likeness = a.Likeness(b);
  return 1 + Square(kTrustSpread) * (a.log_estimate - origin_) * (b.log_estimate - origin_) +
         Square(kCorrectionSpread) * likeness + (likeness == 1 ? Square(kOwnSpread) : 0);
}

// Takes one value for each sample.
std::vector<double> Ranker::Whiten(std::vector<double> values) const {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::vector<double>& column = factor_[i];
    const double value = values[i] /= column[0];
    for (size_t j = 1; j < column.size(); ++j) values[i + j] -= value * column[j];
  }
  return values;
}

double Ranker::Predict(const Site& site) const {
  double mean = kTrust * site.log_estimate;
  for (size_t n = 0; n < samples_.size(); ++n) {
    mean += weights_[n] * Covariance(site, samples_[n].site);
  }
  return mean;
}

Shortlist::Shortlist(const Ranker& ranker, Site leader)
    : ranker_(ranker), leader_(std::move(leader)) {
  for (const Sample& sample : ranker.samples_) {
    leader_covariances_.push_back(ranker.Covariance(leader_, sample.site));
  }
}

double Shortlist::Add(Site site) {
  std::vector<double> covariances(leader_covariances_.size());
  for (size_t n = 0; n < covariances.size(); ++n) {
    covariances[n] = ranker_.Covariance(site, ranker_.samples_[n].site) - leader_covariances_[n];
  }
  std::vector<double> explained = ranker_.Whiten(std::move(covariances));
  const double with_leader = ranker_.Covariance(site, leader_);
  const double mean =
      kTrust * (site.log_estimate - leader_.log_estimate) + Dot(explained, ranker_.residuals_);
  // What is a program's own is luck, the same for all, and no reason to try one.
  const double variance = ranker_.Covariance(site, site) - Square(kOwnSpread) - 2 * with_leader +
                          ranker_.Covariance(leader_, leader_) - Dot(explained, explained);
  entries_.push_back({static_cast<int>(entries_.size()), std::move(site), mean, variance,
                      with_leader, std::move(explained)});
  return Gain(entries_.back());
}

// The expected improvement.
double Shortlist::Gain(const Entry& entry) const {
  const double spread = ranker_.scale_ * std::sqrt(std::max(entry.variance, 1e-12));
  const double z = -entry.mean / spread / std::numbers::sqrt2;
  return spread / std::numbers::sqrt2 *
         (z * std::erfc(-z) + std::numbers::inv_sqrtpi * std::exp(-z * z));
}

std::optional<int> Shortlist::Take(absl::FunctionRef<bool(int)> preferred) {
  if (entries_.empty()) return std::nullopt;
  const auto best = std::ranges::max_element(entries_, {}, [&](const Entry& entry) {
    return std::pair(preferred(entry.number), Gain(entry));
  });
  const Entry taken = std::move(*best);
  entries_.erase(best);
  const double shared = ranker_.Covariance(leader_, leader_) - taken.with_leader;
  const double spread = std::sqrt(std::max(taken.variance, 0.0) + Square(kNoise));
  for (Entry& entry : entries_) {
    const double prior = ranker_.Covariance(entry.site, taken.site) - entry.with_leader + shared;
    entry.explained.push_back((prior - Dot(entry.explained, taken.explained)) / spread);
    entry.variance -= Square(entry.explained.back());
  }
  return taken.number;
}

}  // namespace hone::search
