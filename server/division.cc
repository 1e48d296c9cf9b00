#include "server/division.h"

#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "core/search/sizes.h"
#include "server/code.h"
#include "server/sizes.h"

namespace hone::server {
namespace {

// Of a model's expression nodes. A look-up or a copy takes up to 50 times as long over each as a
// product does.
constexpr double kMinorShare = 5e-4;

std::vector<double> NodesByKernel(const graph::Graph& graph) {
  std::vector<double> nodes(graph.kernels.size());
  for (const graph::Call& call : graph.calls) ++nodes[call.kernel];
  for (const auto [count, kernel] : std::views::zip(nodes, graph.kernels))
    count *= Typical(kernel, [](const ir::Program& bound) { return ir::CountWork(bound).nodes; });
  return nodes;
}

std::optional<std::vector<ir::Box>> StoredBoxes(const DesignSchedule& stored,
                                                const ir::Program& kernel) {
  const auto section = stored.sections.find(kernel.name);
  // A record gives its boxes even if there is only one.
  if (section == stored.sections.end() || section->second.passages[0].when.empty())
    return std::nullopt;
  absl::StatusOr<std::vector<ir::Box>> boxes = stored.BoxesOf(kernel);
  return boxes.ok() ? std::optional(*std::move(boxes)) : std::nullopt;
}

}  // namespace

DesignSchedule ScheduleIn(const database::Record& record, const Kernel& whole,
                          const target::Target& target) {
  const graph::Choices usual = graph::DefaultChoices(target);
  return (whole.is_model ? DesignSchedule::OfModel(record.steps, kRecordFile, usual)
                         : DesignSchedule::OfKernel(record.steps, kRecordFile, whole.anonymous))
      .value_or(DesignSchedule{.choices = usual});
}

graph::Graph GraphOf(const Kernel& whole, const graph::Choices& choices) {
  return whole.is_model ? graph::Divide(*whole.model, choices) : graph::Alone(whole.program);
}

std::vector<std::vector<ir::Box>> BoxesIn(const DesignSchedule& stored, const Kernel& whole,
                                          const graph::Graph& graph) {
  const std::vector<double> nodes = NodesByKernel(graph);
  const double minor = kMinorShare * std::reduce(nodes.begin(), nodes.end());
  std::vector<std::vector<ir::Box>> boxes;
  for (const auto [kernel, work] : std::views::zip(graph.kernels, nodes)) {
    boxes.push_back(StoredBoxes(stored, whole.is_model ? kernel : whole.anonymous)
                        .value_or(work < minor ? std::vector<ir::Box>{ir::BoxOf(kernel)}
                                               : search::Partition(kernel)));
  }
  return boxes;
}

Kernel VersionOf(const Kernel& whole, const ir::Program& kernel, const ir::Box& box) {
  Kernel version = KernelOf(ir::Restrict(kernel, box));
  if (!whole.is_model) version.dims = whole.dims;
  for (const auto [dimension, range] : std::views::zip(kernel.dimensions, box)) {
    if (range.min < range.max) continue;
    version.dims[dimension.name] = range.min;
    version.is_pinned |= dimension.range.min < dimension.range.max;
  }
  return version;
}

}  // namespace hone::server
