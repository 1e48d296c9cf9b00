#include "core/rules/space.h"

#include <algorithm>
#include <cmath>

#include "core/ir/work.h"
#include "core/rules/cluster_space.h"
#include "core/rules/gpu/space.h"
#include "core/rules/online.h"
#include "core/rules/winograd_space.h"

namespace hone::rules {
namespace {

constexpr double kCyclesPerSecond = 3e9;
// Each block of a softmax costs an exponential for each output, which this many terms dwarf; and
// the scores of a band of rows still fit the second cache.
constexpr int64_t kOnlineBlock = 512;

// All the memory that one call touches.
double BytesTouched(const ir::Program& program, const std::vector<Cluster>& clusters) {
  double bytes = 0;
  for (int id : program.parameters) {
    const ir::Stage& stage = program.stages[id];
    if (!stage.computed()) bytes += ir::ByteCount(stage);
  }
  for (const Cluster& cluster : clusters) {
    for (const Group& group : cluster.groups)
      bytes += static_cast<double>(group.last().write.elements) * group.last().write.bytes;
  }
  return bytes;
}

// The groups of `cluster` one after another, with Winograd's algorithm where it applies; null if
// that is nowhere.
std::unique_ptr<const Part> WithWinograd(const ir::Program& program, const Cluster& cluster,
                                         const target::Target& target, int threads,
                                         const Memory& memory) {
  const std::vector<Group> groups = Separately(cluster);
  Parts parts;
  for (const Group& group : groups)
    parts.push_back(WinogradSpace(program, group, target, threads, memory));
  if (std::ranges::count(parts, nullptr, &Parts::value_type::get) == parts.size()) return nullptr;
  for (size_t n = 0; n < parts.size(); ++n) {
    if (parts[n] == nullptr)
      parts[n] = std::make_unique<ClusterSpace>(Cluster{{groups[n]}}, target, threads, memory);
  }
  return Series(std::move(parts));
}

// The schedules of the whole program that start with the rewrites in `schedule`.
std::unique_ptr<const Part> Following(schedule::Schedule schedule, const target::Target& target,
                                      const Options& options) {
  UseReciprocals(schedule);
  Simplify(schedule, options.threads);
  const std::vector<Cluster> clusters = FindClusters(schedule.program(), options.threads);
  // To the estimate, cold inputs are those that much else has pushed out of the caches.
  const double bytes =
      BytesTouched(schedule.program(), clusters) +
      (options.cold ? static_cast<double>(target.l3_bytes + target.l2_bytes) * options.threads : 0);
  const Memory memory{bytes, options.cold_constants, options.one_layout};
  Parts parts;
  for (const Cluster& cluster : clusters) {
    Parts variants;
    variants.push_back(std::make_unique<ClusterSpace>(cluster, target, options.threads, memory));
    if (!options.direct) {
      variants.push_back(
          WithWinograd(schedule.program(), cluster, target, options.threads, memory));
    }
    std::erase(variants, nullptr);
    parts.push_back(Choice(std::move(variants)));
    if (cluster.constant) parts.back() = Prepared(std::move(parts.back()));
  }
  return StartingFrom(std::move(schedule), Series(std::move(parts)));
}

std::unique_ptr<const Part> CpuSpace(const ir::Program& program, const target::Target& target,
                                     const Options& options) {
  const schedule::Schedule start(program);
  Parts variants;
  variants.push_back(Following(start, target, options));
  if (const auto online = TakeSoftmaxesOnline(start, options.threads, kOnlineBlock))
    variants.push_back(Following(*online, target, options));
  return Choice(std::move(variants));
}

}  // namespace

struct Space::Plan {
  std::unique_ptr<const Part> whole;
  std::vector<Parameter> parameters;
};

Space::Space(const ir::Program& program, const target::Target& target, const Options& options) {
  Plan plan{target.is_gpu() ? GpuSpace(program, target) : CpuSpace(program, target, options)};
  plan.parameters = plan.whole->Parameters("");
  plan_ = std::make_shared<const Plan>(std::move(plan));
}

const std::vector<Parameter>& Space::parameters() const { return plan_->parameters; }

bool Space::Live(const Point& point, int parameter) const {
  return plan_->whole->Live(point, parameter);
}

Point Space::Default() const { return plan_->whole->Best(); }

std::vector<Point> Space::Starts() const {
  std::vector<std::pair<double, Point>> found;
  for (Point& point : plan_->whole->Alternatives(Default()))
    found.emplace_back(Estimate(point), std::move(point));
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  std::vector<Point> starts = {Default()};
  for (auto& [seconds, point] : found) starts.push_back(std::move(point));
  return starts;
}

double Space::Estimate(const Point& point) const {
  return plan_->whole->Cycles(point) / kCyclesPerSecond;
}

absl::StatusOr<schedule::Schedule> Space::Build(const Point& point) const {
  Recorder recorder{schedule::Schedule(ir::Program())};
  plan_->whole->Write(point, recorder);
  return std::move(recorder).Finish();
}

}  // namespace hone::rules
