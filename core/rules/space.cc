#include "core/rules/space.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/ir/work.h"
#include "core/rules/cluster_space.h"

namespace hone::rules {
namespace {

constexpr double kCyclesPerSecond = 3e9;

// Starts are sought in this many clusters, those that take longest.
constexpr size_t kClustersVaried = 16;
// A start whose estimate is this many times its cluster's best is not worth a trial.
constexpr double kHopeless = 2.5;

}  // namespace

struct Space::Plan {
  struct Part {
    ClusterSpace space;
    Point best;
    size_t offset;  // In a point. A constant cluster has no parameters there, and keeps its best.

    absl::Span<const int64_t> Of(const Point& point) const {
      return space.constant() ? absl::MakeConstSpan(best)
                              : absl::MakeConstSpan(point).subspan(offset, space.size());
    }
  };

  schedule::Schedule simplified;
  std::vector<Part> parts;
  std::vector<Parameter> parameters;
  Point best;
};

Space::Space(const ir::Program& program, const target::Target& target, const Options& options) {
  const int threads = options.threads;
  Plan plan{schedule::Schedule(program)};
  Simplify(plan.simplified, threads);
  std::vector<Cluster> clusters = FindClusters(plan.simplified.program(), threads);
  double bytes = 0;
  for (int id : program.parameters) {
    const ir::Stage& stage = program.stages[id];
    if (!stage.computed()) bytes += ir::ByteCount(stage);
  }
  for (const Cluster& cluster : clusters) {
    for (const Group& group : cluster.groups)
      bytes += static_cast<double>(group.last().write.elements) * group.last().write.bytes;
  }
  for (Cluster& cluster : clusters) {
    ClusterSpace space(std::move(cluster), target, threads, bytes);
    const Point best = space.Best();
    const Plan::Part& part =
        plan.parts.emplace_back(Plan::Part{std::move(space), best, plan.best.size()});
    if (part.space.constant()) continue;
    plan.best.insert(plan.best.end(), best.begin(), best.end());
    std::ranges::move(part.space.Parameters(absl::StrCat(plan.parts.size() - 1, ".")),
                      std::back_inserter(plan.parameters));
  }
  plan_ = std::make_shared<const Plan>(std::move(plan));
}

const std::vector<Parameter>& Space::parameters() const { return plan_->parameters; }

bool Space::Live(const Point& /*point*/, int /*parameter*/) const { return true; }

std::vector<float> Space::Features(const Point& point) const {
  return {static_cast<float>(std::min(Estimate(point), 1e6))};
}

Point Space::Default() const { return plan_->best; }

std::vector<Point> Space::Starts() const {
  std::vector<std::pair<double, const Plan::Part*>> parts;
  for (const Plan::Part& part : plan_->parts) {
    if (!part.space.constant()) parts.emplace_back(part.space.Cycles(part.best), &part);
  }
  std::ranges::sort(parts, std::greater());
  parts.resize(std::min(parts.size(), kClustersVaried));

  std::vector<std::pair<double, Point>> found;  // With the cycles that each adds to the default.
  for (const auto& [least, part] : parts) {
    for (const Point& own : part->space.Alternatives(part->best)) {
      const double cycles = part->space.Cycles(own);
      if (cycles > kHopeless * least) continue;
      Point& point = found.emplace_back(cycles - least, plan_->best).second;
      std::ranges::copy(own, point.begin() + part->offset);
    }
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  std::vector<Point> starts = {plan_->best};
  for (auto& [extra, point] : found) starts.push_back(std::move(point));
  return starts;
}

double Space::Estimate(const Point& point) const {
  double cycles = 0;
  for (const Plan::Part& part : plan_->parts) {
    if (!part.space.constant()) cycles += part.space.Cycles(part.Of(point));
  }
  return cycles / kCyclesPerSecond;
}

absl::StatusOr<schedule::Schedule> Space::Build(const Point& point) const {
  Recorder recorder(plan_->simplified);
  for (const Plan::Part& part : plan_->parts) part.space.Write(part.Of(point), recorder);
  return std::move(recorder).Finish();
}

}  // namespace hone::rules
