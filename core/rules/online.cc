#include "core/rules/online.h"

#include <algorithm>

#include "core/ir/sizes.h"
#include "core/ir/work.h"
#include "core/schedule/softmax.h"

namespace hone::rules {
namespace {

using schedule::StepKind;

// Whole tiles of any target's vectors.
constexpr int64_t kGrain = 64;
constexpr int64_t kRowsPerThread = 2;

bool TakeOnline(schedule::Schedule& schedule, int id, int threads, int64_t block) {
  const ir::Program& program = schedule.program();
  const absl::StatusOr<schedule::SoftmaxSum> found = schedule::FindSoftmaxSum(program, id);
  if (!found.ok()) return false;
  const int64_t terms = ir::Largest(program.stages[id].reduction->axes[0].extent);
  // With too few rows to share out, the threads share each row's blocks.
  const bool shared =
      threads > 1 && ir::ElementCount(program.stages[found->top]) < kRowsPerThread * threads;
  const int64_t blocks =
      std::min(ir::RoundUp(ir::CeilDiv(terms, block), shared ? threads : 1), schedule::kMaxChain);
  const int64_t size = ir::RoundUp(ir::CeilDiv(terms, blocks), kGrain);
  if (size >= terms) return false;

  schedule::Schedule online = schedule;
  // Afterwards the scores reach a comparison, which rules this step out.
  for (int from : ir::Producers(program.stages[found->top]))
    online.Apply({StepKind::kReciprocal, from, {}}).IgnoreError();
  if (!online.Apply({StepKind::kOnlineSoftmax, id, {size}}).ok()) return false;
  // Nothing is gained if a whole row's exponentials are still wanted.
  const std::vector<std::vector<int>> readers = ir::Readers(online.program());
  const double scores = ir::Evaluations(program.stages[found->top]);
  for (int reader : readers[found->top]) {
    if (ir::Evaluations(online.program().stages[reader]) >= scores) return false;
  }
  const int tuple = static_cast<int>(online.program().stages.size()) - 1;
  if (shared && !online.Apply({StepKind::kFactor, tuple, {program.stages[id].rank(), 1}}).ok())
    return false;
  schedule = std::move(online);
  return true;
}

}  // namespace

std::optional<schedule::Schedule> TakeSoftmaxesOnline(schedule::Schedule schedule, int threads,
                                                      int64_t block) {
  std::vector<int> order = ir::TopologicalOrder(schedule.program());
  // A weighted sum takes its total with it, so the largest go first.
  std::ranges::sort(order, {}, [&](int id) {
    return std::pair(-ir::ElementCount(schedule.program().stages[id]), id);
  });
  bool changed = false;
  for (int id : order) changed |= TakeOnline(schedule, id, threads, block);
  return changed ? std::optional(std::move(schedule)) : std::nullopt;
}

}  // namespace hone::rules
