#include "core/search/descent.h"

#include <algorithm>
#include <cmath>

namespace hone::search {
namespace {

// Moves are dropped if the estimate grows by more than this factor.
constexpr double kPruneRatio = 1.6;

// What a guess gains for each value that the move skips, and for a move that has failed elsewhere.
constexpr double kSkipPenalty = 0.04;
constexpr double kFailurePenalty = 0.1;

// An estimate takes time in proportion to the parameters, so a huge space is listed in parts.
constexpr size_t kParametersAtOnce = 64;

}  // namespace

void Descent::ListMoreOptions(const Terrain& terrain, std::mt19937_64& random) {
  const size_t count = point_.size();
  if (parameters_listed_ == 0) first_parameter_ = random() % count;
  const double here = terrain.estimate(point_);
  Point there = point_;
  const size_t end = std::min(count, parameters_listed_ + kParametersAtOnce);
  for (; parameters_listed_ < end; ++parameters_listed_) {
    const int parameter = (first_parameter_ + parameters_listed_) % count;
    const std::vector<int64_t>& values = terrain.parameters[parameter].values;
    const int current = terrain.IndexOf(parameter, point_[parameter]);
    for (int index = 0; index < values.size(); ++index) {
      if (index == current) continue;
      there[parameter] = values[index];
      const double ratio = terrain.estimate(there) / here;
      if (!(ratio <= kPruneRatio)) continue;
      // The root halves the estimate's say: it is often wrong about small differences.
      options_.push_back({{parameter, point_[parameter], values[index]},
                          std::sqrt(ratio) + kSkipPenalty * (std::abs(index - current) - 1)});
    }
    there[parameter] = point_[parameter];
  }
}

std::optional<Move> Descent::Next(const Terrain& terrain, const Experience& experience,
                                  std::mt19937_64& random) {
  while (options_.empty() && parameters_listed_ < point_.size()) ListMoreOptions(terrain, random);
  if (options_.empty()) return std::nullopt;
  const auto best = std::ranges::min_element(options_, {}, [&](const Option& option) {
    const auto known = experience.find(option.move);
    if (known == experience.end()) return option.guess;
    return known->second < 1 ? known->second - 1 : known->second + kFailurePenalty;
  });
  const Move move = best->move;
  options_.erase(best);
  return move;
}

}  // namespace hone::search
