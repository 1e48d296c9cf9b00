// The schedules worth trying for one program on one target, and a guess at the time of each.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/schedule/schedule.h"
#include "core/target/target.h"

namespace hone::rules {

struct Parameter {
  std::string name;             // Unique, blind to the kernel's names, with no space, `=` or `,`.
  std::vector<int64_t> values;  // Never empty. Ascending, so that neighbours behave alike.
};

// One value for each parameter.
using Point = std::vector<int64_t>;

// What the user asks of the schedules, beyond the program and the target.
struct Options {
  int threads = 1;
  bool direct = false;          // Leave out Winograd's algorithm.
  bool cold = false;            // The inputs are out of cache when a call starts.
  bool cold_constants = false;  // Only the const ones are, as in a large model.
  bool one_layout = false;      // Schedules for other sizes are to share the packed constants.
};

class Space {
 public:
  Space(const ir::Program& program, const target::Target& target, const Options& options);

  const std::vector<Parameter>& parameters() const;

  // Whether `parameter` has any effect at `point`. Those of a variant that is not chosen have none.
  bool Live(const Point& point, int parameter) const;

  // The point whose estimate is best.
  Point Default() const;

  // The best estimate of each structurally different choice, best first. The first is Default().
  std::vector<Point> Starts() const;

  // Seconds, in a few microseconds; infinite for a point that makes no sense. Good for ordering
  // points, and no more.
  double Estimate(const Point& point) const;

  // Different points may give the same steps, and different steps the same code.
  absl::StatusOr<schedule::Schedule> Build(const Point& point) const;

 private:
  struct Plan;
  std::shared_ptr<const Plan> plan_;
};

// A simple schedule that is fast enough to give a large kernel's expected outputs: no register
// tiles, and no copies but of weights that vectors would otherwise gather.
absl::StatusOr<schedule::Schedule> PlainSchedule(const ir::Program& program,
                                                 const target::Target& target, int threads);

}  // namespace hone::rules
