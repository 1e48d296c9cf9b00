#include "core/rules/gpu/family.h"

#include <map>

namespace hone::rules {

std::vector<Parameter> GpuFamily::Parameters(const std::string& prefix) const {
  std::vector<Parameter> parameters = parameters_;
  for (Parameter& parameter : parameters) parameter.name.insert(0, prefix);
  return parameters;
}

void GpuFamily::AddPowers(const char* name, int64_t least, int64_t most, int64_t extent) {
  std::vector<int64_t>& values = parameters_.emplace_back(Parameter{name, {least}}).values;
  while (values.back() < extent && 2 * values.back() <= most) values.push_back(2 * values.back());
}

void GpuFamily::ForEachPoint(absl::FunctionRef<void(const Point&, double)> visit) const {
  Point point(parameters_.size());
  const auto vary = [&](const auto& self, size_t n) -> void {
    if (n == point.size()) return visit(point, Cycles(point));
    for (int64_t value : parameters_[n].values) {
      point[n] = value;
      self(self, n + 1);
    }
  };
  vary(vary, 0);
}

Point GpuFamily::Best() const {
  Point best;
  double least = kImpossible;
  ForEachPoint([&](const Point& point, double cycles) {
    if (best.empty() || cycles < least) std::tie(best, least) = std::pair(point, cycles);
  });
  return best;
}

std::vector<Point> GpuFamily::Alternatives(const Point& best) const {
  std::map<std::pair<int64_t, int64_t>, std::pair<double, Point>> bests;
  ForEachPoint([&](const Point& point, double cycles) {
    auto& [least, chosen] =
        bests.try_emplace({point[0], point[1]}, kImpossible, Point()).first->second;
    if (cycles < least) std::tie(least, chosen) = std::pair(cycles, point);
  });
  std::vector<Point> points;
  for (const auto& [structure, found] : bests) {
    if (found.first < kImpossible && found.second != best) points.push_back(found.second);
  }
  return points;
}

}  // namespace hone::rules
