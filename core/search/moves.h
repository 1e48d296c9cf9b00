// Ways to get from good points to others that may be better.
#pragma once

#include <random>
#include <vector>

#include "core/search/terrain.h"

namespace hone::search {

// The parameters that have a choice of values and an effect at `point`.
std::vector<int> FreeParameters(const Terrain& terrain, const Point& point);

struct Move {
  int parameter;
  int64_t value;

  auto operator<=>(const Move&) const = default;
};

// The changes to one free parameter of `origin`, in a random order: all, or a draw of `most`.
std::vector<Move> DrawMoves(const Terrain& terrain, const Point& origin, size_t most,
                            std::mt19937_64& random);

// `origin` with about `changes` of its `free` parameters changed, most to the next value.
// Parameters that are listed together trade against each other, so they tend to change together.
Point Scatter(const Terrain& terrain, Point origin, const std::vector<int>& free, int changes,
              std::mt19937_64& random);

// `host`, changed in every way that `to` differs from `from`.
Point Transplant(Point host, const Point& from, const Point& to);

}  // namespace hone::search
