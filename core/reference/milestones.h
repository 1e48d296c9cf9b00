// Where one output depends on a great deal, as a loss does on a whole matrix product, the
// interpreter cannot afford even a sample. So it confirms stages along the way, and goes on from
// the compiled code's values for them.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/ir/program.h"

namespace hone::reference {

// The stages to confirm along the way, temporaries and outputs, producers first. Most programs
// have none.
std::vector<int> Milestones(const ir::Program& program);

// `program`, with the temporaries among its milestones as further outputs.
ir::Program ExposeMilestones(const ir::Program& program);

// The same again, with each milestone's readers reading a further input in its place. `milestones`
// are the program's.
ir::Program CutAtMilestones(const ir::Program& program, absl::Span<const int> milestones);

}  // namespace hone::reference
