#include "core/schedule/transforms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace hone::schedule {
namespace {

using Row = std::vector<double>;

// For 3 points and up: the polynomials are evaluated at 0, at these and their negatives, and for an
// even count at infinity. Of all eighths, these let errors grow least, or nearly.
constexpr std::array<std::array<double, 3>, kMaxPoints - 2> kPoints = {
    {{1}, {1}, {0.75, 3}, {0.75, 1.375}, {0.625, 1.125, 3.375}, {1, 0.5, 2}}};

// The coefficients, lowest first, of the product of x - root.
Row WithRoots(const Row& roots, size_t size) {
  Row coefficients(size);
  coefficients[0] = 1;
  for (double root : roots) {
    for (size_t n = size; n-- > 0;)
      coefficients[n] = (n > 0 ? coefficients[n - 1] : 0) - root * coefficients[n];
  }
  return coefficients;
}

double SquaredNorm(const Row& row) {
  return std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
}

}  // namespace

Transforms::Transforms(int64_t tile, int64_t taps) {
  const size_t count = tile + taps - 1;
  Row points = {0};
  for (double point : kPoints[count - 3]) {
    if (point != 0) points.insert(points.end(), {point, -point});
  }
  filter.assign(count, Row(taps));
  output.assign(tile, Row(count));
  for (size_t n = 0; n < points.size(); ++n) {
    Row others = points;
    std::erase(others, points[n]);
    data.push_back(WithRoots(others, count));
    double value = 1;
    for (double other : others) value *= points[n] - other;
    for (int tap = 0; tap < taps; ++tap) filter[n][tap] = std::pow(points[n], tap) / value;
    for (int place = 0; place < tile; ++place) output[place][n] = std::pow(points[n], place);
  }
  if (points.size() < count) {
    data.push_back(WithRoots(points, count));
    filter.back().back() = output.back().back() = 1;
  }
  // A leading 1 saves each row of the data's transform a multiplication.
  for (size_t n = 0; n < count; ++n) {
    const double lead = *std::ranges::find_if(data[n], [](double value) { return value != 0; });
    for (double& value : data[n]) value /= lead;
    for (double& value : filter[n]) value *= lead;
  }
}

double Transforms::ErrorGrowth() const {
  double worst = 0;
  for (const Row& row : output) {
    double variance = 0;
    for (size_t n = 0; n < row.size(); ++n)
      variance += row[n] * row[n] * SquaredNorm(data[n]) * SquaredNorm(filter[n]);
    worst = std::max(worst, variance);
  }
  return std::sqrt(worst / static_cast<double>(filter[0].size()));
}

}  // namespace hone::schedule
