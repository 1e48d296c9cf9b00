// PlainSchedule: each stage alone, with vectors and threads and little else.
#include <algorithm>
#include <numeric>

#include "core/ir/work.h"
#include "core/rules/fusion.h"
#include "core/rules/gpu/space.h"
#include "core/rules/recorder.h"
#include "core/rules/space.h"

namespace hone::rules {
namespace {

constexpr double kFewestUses = 8;           // Of each element, for a copy to pay.
constexpr double kFewestTermsToTile = 1e8;  // Fewer take less time than more code takes to build.

// Of the innermost own axis and the innermost of the reduction, the one along which fewer of the
// operands are scattered; -1 if neither will do.
int VectorVariable(const Pattern& pattern) {
  int best = -1;
  int64_t fewest = std::numeric_limits<int64_t>::max();
  for (int variable : {pattern.rank - 1, static_cast<int>(pattern.extents.size()) - 1}) {
    if (variable < 0 || pattern.extents[variable] < 4 || (pattern.bounding & Bit(variable)) != 0)
      continue;
    const int64_t scattered = std::ranges::count_if(pattern.reads, [&](const Access& read) {
      return read.motions[variable].stride != 0 && read.motions[variable].stride != 1;
    });
    if (scattered < fewest) std::tie(best, fewest) = std::pair(variable, scattered);
  }
  return best;
}

// The innermost own axis along which an operand's vectors serve again; -1 if there is none.
int RowAxis(const Pattern& pattern, int variable) {
  for (int axis = pattern.rank - 1; axis >= 0; --axis) {
    const auto serves = [&](const Access& read) {
      return read.motions[variable].stride != 0 && read.motions[axis].stride == 0;
    };
    if (pattern.extents[axis] >= 4 && std::ranges::any_of(pattern.reads, serves)) return axis;
  }
  return -1;
}

// Copies each constant operand that vectors along `variable` would gather, with that dimension
// last.
void AlignConstants(Recorder& recorder, const Pattern& pattern, int variable) {
  for (const Access& read : pattern.reads) {
    const Motion& motion = read.motions[variable];
    if (!pattern.reduces() || !read.constant || !read.alone || read.guarded ||
        motion.dimension < 0 || motion.stride == 1 ||
        ir::Evaluations(recorder.program().stages[pattern.stage]) < kFewestUses * read.elements)
      continue;
    Loops dimensions = Sequence(static_cast<int>(motion.slopes.size()));
    std::rotate(&dimensions[motion.dimension], &dimensions[motion.dimension] + 1,
                &dimensions.back() + 1);
    std::vector<int64_t> args = {read.tensor};
    for (const int dimension : dimensions) args.insert(args.end(), {dimension, 1, 0});
    recorder.Rewrite(StepKind::kPack, pattern.stage, args);
  }
}

}  // namespace

absl::StatusOr<schedule::Schedule> PlainSchedule(const ir::Program& program,
                                                 const target::Target& target, int threads) {
  if (target.is_gpu()) return PlainGpuSchedule(program, target);
  schedule::Schedule schedule(program);
  // Without inlining, a plain schedule could need far more memory than the candidates.
  Simplify(schedule, 1);
  Recorder recorder(schedule);
  const std::vector<bool> constant = ir::ConstantStages(schedule.program());
  for (int id : ir::TopologicalOrder(schedule.program())) {
    if (!program.stages[id].computed()) continue;
    const Pattern pattern(schedule.program(), constant, id);
    Loops loops = Sequence(static_cast<int>(pattern.extents.size()));
    int rows = kNoLoop;
    int lanes = kNoLoop;
    std::vector<int64_t> extents = pattern.extents;
    if (const int variable = VectorVariable(pattern); variable >= 0) {
      AlignConstants(recorder, pattern, variable);
      const int64_t size = 4 * target.vector_bytes / pattern.widest;
      const bool varies = (pattern.varying & Bit(variable)) != 0;
      std::tie(loops[variable], lanes) =
          recorder.Split(id, variable, varies ? size + 1 : extents[variable], size);
      extents[variable] = ir::CeilDiv(extents[variable], size);
      const int row = RowAxis(pattern, variable);
      if (row >= 0 && pattern.reduces() && pattern.varying == 0 &&
          ir::Evaluations(program.stages[id]) >= kFewestTermsToTile) {
        const int count = target.vector_registers / 8;
        std::tie(loops[row], rows) = recorder.Split(id, row, extents[row], count);
        extents[row] = ir::CeilDiv(extents[row], count);
        // What those vectors read stays in cache while all the rows use it.
        if (variable < pattern.rank) std::rotate(&loops[0], &loops[variable], &loops[variable] + 1);
      }
    }
    recorder.Reorder(id, loops + Loops{rows, lanes});
    const int64_t tasks = std::accumulate(extents.begin(), extents.begin() + pattern.rank,
                                          int64_t{1}, std::multiplies<>());
    if (threads > 1 && tasks > 1)
      ShareOut(recorder, id, recorder.Fuse(id, {loops.begin(), loops.begin() + pattern.rank}),
               tasks, threads);
    recorder.Mark(StepKind::kUnroll, id, rows);
    recorder.Mark(StepKind::kVectorize, id, lanes);
  }
  return std::move(recorder).Finish();
}

}  // namespace hone::rules
