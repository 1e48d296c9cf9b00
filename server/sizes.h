// The sizes of open dimensions at which a program is run, checked or timed.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/ir/sizes.h"
#include "core/ir/work.h"
#include "core/schedule/schedule.h"
#include "server/subject.h"

namespace hone::server {

// As v1::Case. A program with no open dimension has none.
struct Case {
  ir::Sizes sizes;
  bool timed = false;
};
using Cases = std::vector<Case>;

// The one that is timed at `sizes`, or none if they are empty.
Cases CaseAt(const ir::Sizes& sizes);

// The sizes whose times have the program's as their geometric mean.
Cases TimedCases(const ir::Program& program);

// The others at which a schedule must be right: the ends of its ranges, and those next to its
// tiles.
Cases EdgeCases(const schedule::Schedule& schedule);

// The same for a schedule that is not timed.
Cases CheckedCases(const schedule::Schedule& schedule);

// For a library whose versions have been checked: the timed ones, the smallest and the largest.
Cases WholeCases(const ir::Program& program);

// The geometric mean of `measure`, over the program at each of its timed sizes.
double Typical(const ir::Program& program, absl::FunctionRef<double(const ir::Program&)> measure);
ir::Work TypicalWork(const ir::Program& program);

// Always the same sizes, spread evenly over the logarithm of each range. With no range, one.
std::vector<ir::Sizes> SampleSizes(const ir::Box& box);

// "M=5..16 N=3", and "M=5 N=3".
std::string BoxText(const ir::Program& program, const ir::Box& box);
std::string SizesText(const ir::Program& program, const ir::Sizes& sizes);

// The size of each open dimension, from `at` and from the shapes of `inputs`, which the kernel was
// compiled with. InvalidArgument if one is missing or out of range, or they disagree. `remedy` is
// the flag that would give a missing one.
absl::StatusOr<ir::Sizes> SettleSizes(const Kernel& kernel, language::Dimensions at,
                                      const TensorHeaders& inputs, const char* remedy);

// The first of `inputs` whose shape has an open dimension, or null.
const v1::TensorHeader* FindOpenInput(const Kernel& kernel, const TensorHeaders& inputs);

}  // namespace hone::server
