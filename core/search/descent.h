// Descent from one measured point, one parameter at a time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "core/search/terrain.h"

namespace hone::search {

struct Move {
  int parameter;
  int64_t from;
  int64_t to;

  auto operator<=>(const Move&) const = default;
};

// For each move that has been made anywhere, the time after it over the time before.
using Experience = std::map<Move, double>;

class Descent {
 public:
  Descent(Point point, double seconds) : point_(std::move(point)), seconds_(seconds) {}

  const Point& point() const { return point_; }
  double seconds() const { return seconds_; }

  // The most promising move from point() that is left. Those that gained elsewhere come first, then
  // untried ones by estimate and nearness, then those that lost elsewhere. A move that the estimate
  // says is far worse never comes.
  std::optional<Move> Next(const Terrain& terrain, const Experience& experience,
                           std::mt19937_64& random);

 private:
  struct Option {
    Move move;
    double guess;  // In the units of Experience.
  };

  void ListMoreOptions(const Terrain& terrain, std::mt19937_64& random);

  Point point_;
  double seconds_;
  std::vector<Option> options_;
  size_t first_parameter_ = 0;
  size_t parameters_listed_ = 0;
};

}  // namespace hone::search
