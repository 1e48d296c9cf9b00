#include "core/rules/gpu/space.h"

#include <algorithm>

#include "core/rules/gpu/family.h"
#include "core/rules/gpu/steps.h"
#include "core/rules/online.h"
#include "core/schedule/matrix.h"

namespace hone::rules {
namespace {

// A value that goes through a GPU's memory costs as much as this many instructions.
constexpr double kGpuRoundTrip = 32;
// The scores of a band of rows against this many keys fit shared memory several times over.
constexpr int64_t kGpuOnlineBlock = 128;
// A block with a part of a reduction gets at least this many terms.
constexpr int64_t kTermsInBlock = 4096;
constexpr int64_t kBlocksPerMultiprocessor = 4;

// Factors the reductions that have too few elements to keep the device busy. Products are left to
// their own family.
bool FactorNarrow(schedule::Schedule& schedule, const target::Target& target) {
  const size_t steps = schedule.steps().size();
  const std::vector<bool> constant = ir::ConstantStages(schedule.program());
  const ir::Program before = schedule.program();
  for (int id : ir::TopologicalOrder(before)) {
    if (!before.stages[id].reduction || constant[id]) continue;
    const Pattern stage(before, constant, id);
    const int64_t width =
        ReducesColumns(stage) ? std::min<int64_t>(target::kWarp, stage.write.elements) : 1;
    const int64_t parts =
        std::min(kBlocksPerMultiprocessor * target.cores * width / stage.write.elements,
                 stage.terms / (kTermsInBlock / width));
    if (parts < kBlocksPerMultiprocessor || stage.varying != 0 ||
        schedule::FindMatrixForm(before.stages[id]).ok())
      continue;
    int variable = stage.rank;
    while (variable + 1 < stage.extents.size() && stage.extents[variable] < parts / 2) ++variable;
    const int64_t terms = ir::CeilDiv(stage.extents[variable], parts);
    schedule.Apply({StepKind::kFactor, id, {variable, ir::RoundUp(terms, terms > 256 ? 256 : 1)}})
        .IgnoreError();
  }
  return schedule.steps().size() > steps;
}

std::unique_ptr<const Part> OneOf(Parts parts) {
  std::erase(parts, nullptr);
  return Choice(std::move(parts));
}

// The groups of `cluster`, each as a launch of its own.
std::unique_ptr<const Part> Apart(const ir::Program& program, const Cluster& cluster,
                                  const target::Target& target) {
  Parts launches;
  for (Group& group : Separately(cluster)) {
    for (Access& read : group.main.reads) read.nearby = false;
    if (group.epilogue) {
      for (Access& read : group.epilogue->reads) read.nearby = read.tensor == group.main.stage;
    }
    Parts families;
    families.push_back(Streaming(group, target));
    families.push_back(SharedReduction(group, target));
    families.push_back(Transposing(group, target));
    if (!cluster.constant) families.push_back(Product(program, group, target));
    launches.push_back(OneOf(std::move(families)));
  }
  return Series(std::move(launches));
}

std::unique_ptr<const Part> Following(schedule::Schedule schedule, const target::Target& target) {
  Parts parts;
  for (const Cluster& cluster : FindClusters(schedule.program(), 1)) {
    Parts variants;
    variants.push_back(Apart(schedule.program(), cluster, target));
    variants.push_back(Banded(schedule.program(), cluster, target));
    parts.push_back(OneOf(std::move(variants)));
    if (cluster.constant) parts.back() = Prepared(std::move(parts.back()));
  }
  return StartingFrom(std::move(schedule), Series(std::move(parts)));
}

schedule::Schedule Simplified(schedule::Schedule schedule) {
  UseReciprocals(schedule);
  InlineCheap(schedule, kGpuRoundTrip);
  return schedule;
}

}  // namespace

std::unique_ptr<const Part> GpuSpace(const ir::Program& program, const target::Target& target) {
  const schedule::Schedule start(program);
  schedule::Schedule simple = Simplified(start);
  Parts variants;
  variants.push_back(Following(simple, target));
  if (FactorNarrow(simple, target)) variants.push_back(Following(std::move(simple), target));
  if (const auto online = TakeSoftmaxesOnline(start, 1, kGpuOnlineBlock))
    variants.push_back(Following(Simplified(*online), target));
  return Choice(std::move(variants));
}

absl::StatusOr<schedule::Schedule> PlainGpuSchedule(const ir::Program& program,
                                                    const target::Target& target) {
  schedule::Schedule schedule(program);
  InlineCheap(schedule, kGpuRoundTrip);
  FactorNarrow(schedule, target);
  Recorder recorder(schedule);
  for (int id : ir::TopologicalOrder(schedule.program())) {
    if (schedule.program().stages[id].computed()) OneThreadEach(recorder, id, target);
  }
  return std::move(recorder).Finish();
}

}  // namespace hone::rules
