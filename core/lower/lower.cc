#include "core/lower/lower.h"

#include <utility>

#include "core/lower/allocate.h"
#include "core/lower/build_nests.h"
#include "core/lower/passes.h"
#include "core/lower/plan.h"
#include "core/status/macros.h"

namespace hone::lower {

absl::StatusOr<LoopProgram> Lower(const schedule::Schedule& schedule,
                                  const target::Target& target) {
  LoopProgram program{.name = schedule.program().name, .checks = schedule.program().checks};
  HONE_ASSIGN_OR_RETURN(Plan plan, MakePlan(schedule, target));
  HONE_ASSIGN_OR_RETURN(const Homes homes, Allocate(schedule, plan, program));
  BuildNests(schedule, plan, homes, program);
  program.variables = std::move(plan.variables);

  for (std::vector<Block>* function : {&program.prepare, &program.run}) {
    for (Block& block : *function) {
      block = Simplify(program, block, {});
      // What runs once is not worth more code.
      if (function == &program.run) block = Peel(program, block);
      block = Simplify(program, block, {}, Unrolling::kNow);
      block = Vectorize(program, block);
      block = Tensorize(program, std::move(block));
      block = Transpose(program, std::move(block));
    }
  }
  return program;
}

}  // namespace hone::lower
