#include "core/lower/lower.h"

#include <utility>

#include "core/lower/allocate.h"
#include "core/lower/build_nests.h"
#include "core/lower/gpu/passes.h"
#include "core/lower/passes.h"
#include "core/lower/plan.h"
#include "core/status/macros.h"

namespace hone::lower {
namespace {

void FinishForCpu(const target::Target& target, LoopProgram& program, Block& block,
                  bool runs_once) {
  block = Simplify(program, block, {});
  block = Preload(program, std::move(block), target.l2_bytes);
  // What runs once is not worth more code.
  if (!runs_once) block = EnumerateTails(program, Peel(program, block), {});
  Reroll(program, block);
  if (!runs_once) block = PeelLastTurns(program, block);
  block = Simplify(program, block, {}, Unrolling::kNow);
  block = Vectorize(program, block, target.isa);
  block = Tensorize(program, std::move(block));
  block = Transpose(program, std::move(block));
}

absl::Status FinishForGpu(const target::Target& target, Plan& plan, LoopProgram& program,
                          Block& block) {
  Grid& grid = program.grids.emplace_back();
  PlaceBarriers(program, block);
  block = Spread(plan, std::move(block), grid);
  block = Simplify(program, block, grid.facts());
  block = Coalesce(program, block, grid.facts());
  block = ExpandMissing(target, grid, plan, program, block);
  Swizzle(program, block, grid.facts());
  if (target.isa == target::Isa::kOpenCl) block = HoistBarriers(std::move(block));
  return Fit(target, block, program, grid);
}

}  // namespace

absl::StatusOr<LoopProgram> Lower(const schedule::Schedule& schedule,
                                  const target::Target& target) {
  LoopProgram program{.name = schedule.program().name,
                      .checks = schedule.program().checks,
                      .dimensions = schedule.program().dimensions};
  HONE_ASSIGN_OR_RETURN(Plan plan, MakePlan(schedule, target));
  HONE_ASSIGN_OR_RETURN(const Homes homes, Allocate(schedule, plan, program));
  BuildNests(schedule, plan, homes, program);

  for (std::vector<Block>* function : {&program.prepare, &program.run}) {
    for (Block& block : *function) {
      if (target.is_gpu()) {
        HONE_RETURN_IF_ERROR(FinishForGpu(target, plan, program, block));
      } else {
        FinishForCpu(target, program, block, function == &program.prepare);
      }
    }
  }
  program.variables = std::move(plan.variables);
  return program;
}

}  // namespace hone::lower
