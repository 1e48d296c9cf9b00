// The text of a schedule: one step to a line (docs/scheduling.md).
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/schedule/schedule.h"

namespace hone::schedule {

// Applies the steps in `text` to `program`. Errors are InvalidArgument, and give `file`, the line
// and the reason.
absl::StatusOr<Schedule> Parse(const ir::Program& program, std::string_view text,
                               std::string_view file);

// Applies `steps` to `program`, or to any program with its canonical hash.
absl::StatusOr<Schedule> Replay(const ir::Program& program, absl::Span<const Step> steps);

// The text of `schedule`, in its program's names. To store it, replay its steps on
// ir::Anonymize(program) first; to load it, parse against that and replay the steps on `program`.
std::string Print(const Schedule& schedule);

}  // namespace hone::schedule
