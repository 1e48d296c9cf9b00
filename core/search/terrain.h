// All that a search knows of a space before it has measured anything.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/rules/space.h"

namespace hone::search {

using rules::Point;

struct Terrain {
  std::vector<rules::Parameter> parameters;
  std::vector<Point> starts;  // The default, then the other structural choices by estimate.
  std::function<double(const Point&)> estimate;  // Infinite for a point that makes no sense.
  std::function<bool(const Point&, int)> live;   // Whether a parameter has any effect at a point.

  // `name=value,name=value`: what records keep.
  std::string Print(const Point& point) const;

  // The point nearest to a printed one, which may be from another space: a parameter that the text
  // leaves out has its default, and a value that is not on offer becomes the closest that is.
  Point Nearest(const std::string& text) const;

  // Of the parameters that this space or a printed point has, the share that both have.
  double Overlap(const std::string& text) const;

  // Where `value` stands among a parameter's values.
  int IndexOf(int parameter, int64_t value) const;
};

Terrain Survey(const rules::Space& space);

}  // namespace hone::search
