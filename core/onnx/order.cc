#include "core/onnx/order.h"

#include <set>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/onnx/refusal.h"

namespace hone::onnx {
namespace {

constexpr int kNoNode = -1;

// A branch may read the tensors around its node.
void ListReads(const Node& node, std::vector<std::string_view>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    if (!attribute->graph) continue;
    const Graph& branch = *attribute->graph;
    std::vector<std::string_view> reads(branch.outputs.begin(), branch.outputs.end());
    std::set<std::string_view> own;
    for (const Declaration& input : branch.inputs) own.insert(input.name);
    for (const auto& [constant, tensor] : branch.initializers) own.insert(constant);
    for (const Node& inner : branch.nodes) {
      ListReads(inner, reads);
      own.insert(inner.outputs.begin(), inner.outputs.end());
    }
    for (std::string_view read : reads) {
      if (!own.contains(read)) names.push_back(read);
    }
  }
}

}  // namespace

std::vector<const Node*> LiveNodes(const Graph& graph) {
  const int count = static_cast<int>(graph.nodes.size());
  absl::flat_hash_map<std::string_view, int> makers;
  const auto define = [&](std::string_view name, int maker) {
    if (!name.empty() && !makers.emplace(name, maker).second)
      Refuse("the tensor '%s' is defined twice", Printable(name));
  };
  for (const Declaration& input : graph.inputs) define(input.name, kNoNode);
  for (const auto& [name, tensor] : graph.initializers) define(name, kNoNode);
  for (int n = 0; n < count; ++n) {
    for (const std::string& name : graph.nodes[n].outputs) define(name, n);
  }
  const auto makers_of = [&](const std::vector<std::string_view>& names) {
    std::vector<int> nodes;
    for (std::string_view name : names) {
      const auto found = makers.find(name);
      if (found != makers.end() && found->second != kNoNode) nodes.push_back(found->second);
    }
    return nodes;
  };

  std::vector<bool> live(count);
  std::vector<std::vector<int>> needs(count);
  for (std::vector<int> pending = makers_of({graph.outputs.begin(), graph.outputs.end()});
       !pending.empty();) {
    const int n = pending.back();
    pending.pop_back();
    if (live[n]) continue;
    live[n] = true;
    std::vector<std::string_view> reads;
    ListReads(graph.nodes[n], reads);
    needs[n] = makers_of(reads);
    pending.insert(pending.end(), needs[n].begin(), needs[n].end());
  }

  enum class State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(count, State::kNew);
  std::vector<const Node*> order;
  for (int root = 0; root < count; ++root) {
    if (!live[root] || states[root] == State::kDone) continue;
    for (std::vector<int> path = {root}; !path.empty();) {
      const int n = path.back();
      states[n] = State::kOpen;
      if (needs[n].empty()) {
        states[n] = State::kDone;
        order.push_back(&graph.nodes[n]);
        path.pop_back();
        continue;
      }
      const int next = needs[n].back();
      needs[n].pop_back();
      Require(states[next] != State::kOpen, "the graph has a cycle through %s",
              graph.nodes[next].label);
      if (states[next] == State::kNew) path.push_back(next);
    }
  }
  return order;
}

}  // namespace hone::onnx
