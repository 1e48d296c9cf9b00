#include "core/search/moves.h"

#include <algorithm>
#include <utility>

namespace hone::search {

std::vector<int> FreeParameters(const Terrain& terrain, const Point& point) {
  std::vector<int> free;
  for (int n = 0; n < point.size(); ++n) {
    if (terrain.parameters[n].values.size() > 1 && terrain.live(point, n)) free.push_back(n);
  }
  return free;
}

std::vector<Move> DrawMoves(const Terrain& terrain, const Point& origin, size_t most,
                            std::mt19937_64& random) {
  std::vector<Move> moves;
  for (const int parameter : FreeParameters(terrain, origin)) {
    for (const int64_t value : terrain.parameters[parameter].values) {
      if (value != origin[parameter]) moves.push_back({parameter, value});
    }
  }
  std::ranges::shuffle(moves, random);
  moves.resize(std::min(most, moves.size()));
  return moves;
}

Point Scatter(const Terrain& terrain, Point origin, const std::vector<int>& free, int changes,
              std::mt19937_64& random) {
  size_t at = 0;
  for (int change = 0; change < changes && !free.empty(); ++change) {
    at = (change > 0 && random() % 2 == 0 ? at + 1 : random()) % free.size();
    const int parameter = free[at];
    const std::vector<int64_t>& values = terrain.parameters[parameter].values;
    const int count = values.size();
    const int current = terrain.IndexOf(parameter, origin[parameter]);
    int index = current + (random() % 2 == 0 ? 1 : -1);
    if (index < 0 || index >= count || random() % 3 == 0) {
      index = (current + 1 + random() % (count - 1)) % count;
    }
    origin[parameter] = values[index];
  }
  return origin;
}

Point Transplant(Point host, const Point& from, const Point& to) {
  for (size_t n = 0; n < host.size(); ++n) {
    if (from[n] != to[n]) host[n] = to[n];
  }
  return host;
}

}  // namespace hone::search
