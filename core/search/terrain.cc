#include "core/search/terrain.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace hone::search {
namespace {

absl::flat_hash_map<absl::string_view, double> Parse(const std::string& text) {
  absl::flat_hash_map<absl::string_view, double> values;
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(item, '=');
    if (int64_t value; absl::SimpleAtoi(parts.second, &value)) values[parts.first] = value;
  }
  return values;
}

}  // namespace

std::string Terrain::Print(const Point& point) const {
  std::string text;
  for (size_t n = 0; n < parameters.size(); ++n) {
    absl::StrAppend(&text, n > 0 ? "," : "", parameters[n].name, "=", point[n]);
  }
  return text;
}

Point Terrain::Nearest(const std::string& text) const {
  const auto given = Parse(text);
  Point point = starts.front();
  for (size_t n = 0; n < parameters.size(); ++n) {
    const auto found = given.find(parameters[n].name);
    if (found == given.end()) continue;
    point[n] = std::ranges::min(parameters[n].values, {},
                                [&](int64_t value) { return std::abs(value - found->second); });
  }
  return point;
}

double Terrain::Overlap(const std::string& text) const {
  const auto given = Parse(text);
  const double both = std::ranges::count_if(parameters, [&](const rules::Parameter& parameter) {
    return given.contains(parameter.name);
  });
  return both / std::max(given.size() + parameters.size() - both, 1.0);
}

int Terrain::IndexOf(int parameter, int64_t value) const {
  const std::vector<int64_t>& values = parameters[parameter].values;
  return std::ranges::lower_bound(values, value) - values.begin();
}

Terrain Survey(const rules::Space& space) {
  return {
      .parameters = space.parameters(),
      .starts = space.Starts(),
      .estimate = [space](const Point& point) { return space.Estimate(point); },
      .live = [space](const Point& point, int parameter) { return space.Live(point, parameter); }};
}

}  // namespace hone::search
