#include "core/graph/graph.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/graph/dimensions.h"
#include "core/graph/kernels.h"
#include "core/graph/passes.h"
#include "core/ir/arena.h"
#include "core/ir/work.h"

namespace hone::graph {
namespace {

Flow Optimize(const ir::Model& model, const Choices& choices) {
  Flow flow{.program = {.dimensions = model.program.dimensions}};
  for (int id = 0; id < model.program.stages.size(); ++id) {
    ir::Stage stage = model.program.stages[id];
    stage.name.clear();
    flow.Add(std::move(stage), id, {id});
  }
  flow = Squeeze(std::move(flow));
  flow = InlineMoves(std::move(flow));
  flow = MergeElementwise(std::move(flow));
  flow = FoldScales(std::move(flow), model);
  return LayOut(std::move(flow), choices);
}

std::vector<std::string> NodesOf(const ir::Model& model, const Flow& flow, const Cutting& cutting) {
  std::vector<int> origins;
  for (const int id : cutting.stages) origins.append_range(flow.origins[id]);
  std::ranges::sort(origins);
  std::vector<std::string> nodes;
  absl::flat_hash_set<std::string> seen = {""};
  for (const int id : origins) {
    if (seen.insert(model.origins[id]).second) nodes.push_back(model.origins[id]);
  }
  return nodes;
}

// Gives each operand a place.
void AddCalls(const ir::Model& model, const Flow& flow, const std::vector<Cutting>& cuttings,
              Reuse reuse, Graph& graph) {
  const std::vector<ir::Stage>& stages = flow.program.stages;
  std::vector<int> last_use(stages.size(), static_cast<int>(cuttings.size()));
  for (int now = 0; now < cuttings.size() && reuse == Reuse::kYes; ++now) {
    for (const Operand& operand : cuttings[now].operands) last_use[operand.stage] = now;
  }
  absl::flat_hash_map<int, int> arguments;
  for (const int id : graph.whole.parameters) arguments.emplace(id, arguments.size());

  ir::Arena arena;
  const auto place = [&](int id, int now) -> Address {
    const int64_t bytes = ir::RoundUp(ir::ByteCount(stages[id]), target::kCacheLine);
    const auto append = [&](int64_t& size) { return std::exchange(size, size + bytes); };
    if (stages[id].role == ir::Role::kTemporary) {
      return cuttings[now].constant ? Address{Home::kPrepared, append(graph.prepared_bytes)}
                                    : Address{Home::kArena, arena.Take(bytes, now, last_use[id])};
    }
    if (stages[id].role != ir::Role::kConstantInput)
      return {Home::kArgument, arguments[flow.sources[id]]};
    graph.weights.push_back({graph.weight_bytes, model.weights.at(flow.sources[id])});
    return {Home::kWeights, append(graph.weight_bytes)};
  };
  std::vector<std::optional<Address>> addresses(stages.size());
  for (int now = 0; now < cuttings.size(); ++now) {
    const Cutting& cutting = cuttings[now];
    Call call{.kernel = cutting.kernel,
              .checks = cutting.checks,
              .nodes = NodesOf(model, flow, cutting),
              .sizes = cutting.sizes};
    for (const auto& [id, offset] : cutting.operands) {
      Address address = addresses[id] ? *addresses[id] : addresses[id].emplace(place(id, now));
      address.offset += offset;
      const bool constant = (address.home == Home::kWeights || address.home == Home::kPrepared) &&
                            id != cutting.operands.back().stage;
      (constant ? call.constants : call.tensors).push_back(address);
    }
    (cutting.constant ? graph.preparations : graph.calls).push_back(std::move(call));
  }
  graph.arena_bytes = arena.size();
}

}  // namespace

Choices DefaultChoices(const target::Target& target) {
  // A GPU's threads run along an image's rows, which are long even where channels are few.
  return {.features_last = !target.is_gpu()};
}

Graph Divide(const ir::Model& model, const Choices& choices, Reuse reuse) {
  Graph graph{.whole = model.program};
  std::erase_if(graph.whole.parameters, [&](int id) { return model.weights.contains(id); });

  const Flow flow = Optimize(model, choices);
  const std::vector<bool> stored = Partition(flow.program, choices);
  KernelCutter cutter(flow.program, stored);
  std::vector<Cutting> cuttings;
  for (int id = 0; id < stored.size(); ++id) {
    if (stored[id]) cuttings.push_back(cutter.Cut(id));
  }
  graph.kernels = std::move(cutter).kernels();
  AddCalls(model, flow, cuttings, reuse, graph);
  return graph;
}

Graph Alone(const ir::Program& kernel) {
  Call call{.kernel = 0};
  for (const int id : kernel.parameters) {
    auto& list = kernel.stages[id].role == ir::Role::kConstantInput ? call.constants : call.tensors;
    list.push_back({Home::kArgument, std::ssize(list)});
  }
  call.checks.assign_range(std::views::iota(0, static_cast<int>(kernel.checks.size())));
  call.sizes = OpenSizes(kernel);
  return {.whole = kernel, .kernels = {kernel}, .calls = {call}};
}

}  // namespace hone::graph
