// The schedules of some of a program's stages, and two ways to put such parts together.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/rules/recorder.h"
#include "core/rules/space.h"

namespace hone::rules {

// One value for each of a part's parameters.
using Values = absl::Span<const int64_t>;

class Part {
 public:
  virtual ~Part() = default;

  // Their names start with `prefix`.
  virtual std::vector<Parameter> Parameters(const std::string& prefix) const = 0;
  virtual bool Live(Values /*point*/, int /*parameter*/) const { return true; }

  // Of one call; infinite for a point that makes no sense.
  virtual double Cycles(Values point) const = 0;
  virtual void Write(Values point, Recorder& recorder) const = 0;

  // The point with the best estimate.
  virtual Point Best() const = 0;
  // The best points that differ from `best` in structure.
  virtual std::vector<Point> Alternatives(const Point& best) const = 0;
};

using Parts = std::vector<std::unique_ptr<const Part>>;

// Parts of different stages, which all run.
std::unique_ptr<const Part> Series(Parts parts);

// Variants for the same stages, of which the parameter `variant` chooses one.
std::unique_ptr<const Part> Choice(Parts parts);

// `part`, which schedules all the stages of `schedule`. It writes over whatever was recorded.
std::unique_ptr<const Part> StartingFrom(schedule::Schedule schedule,
                                         std::unique_ptr<const Part> part);

// `part` at its best point, with nothing to search and no cost: it runs in `create`.
std::unique_ptr<const Part> Prepared(std::unique_ptr<const Part> part);

}  // namespace hone::rules
