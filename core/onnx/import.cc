#include "core/onnx/import.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/onnx/limits.h"
#include "core/onnx/operators.h"
#include "core/onnx/order.h"
#include "core/onnx/signature.h"

namespace hone::onnx {
namespace {

// How `node` is listed among those that are not supported; empty if it is supported.
std::string Objection(const Node& node) {
  if (node.op.empty()) return "one with no name";
  const Operator* row = FindOperator(node.op);
  if (row == nullptr && node.op != "If") return Printable(node.op);
  if (node.opset >= (row != nullptr ? row->since : 1) && node.opset <= kNewestOpset) return "";
  return absl::StrCat(node.op, " of opset ", node.opset);
}

void RefuseUnsupported(const File& file) {
  constexpr size_t kMostListed = 8;  // Nodes for each operator.
  std::map<std::string, std::vector<std::string>> objections;
  std::set<const Graph*> seen;
  for (std::vector<const Graph*> pending = {&file.graph}; !pending.empty();) {
    const Graph* graph = pending.back();
    pending.pop_back();
    if (!seen.insert(graph).second) continue;
    for (const Node* node : LiveNodes(*graph)) {
      if (const auto function = file.functions.find(node->op); function != file.functions.end()) {
        pending.push_back(&function->second);
      } else if (const std::string objection = Objection(*node); !objection.empty()) {
        objections[objection].push_back(node->label);
      }
      for (const auto& [name, attribute] : node->attributes) {
        if (attribute->graph) pending.push_back(attribute->graph.get());
      }
    }
  }
  if (objections.empty()) return;
  std::string message = "these operators are not supported:";
  for (auto& [objection, nodes] : objections) {
    const size_t more = nodes.size() - std::min(nodes.size(), kMostListed);
    nodes.resize(nodes.size() - more);
    absl::StrAppend(&message, "\n  ", objection, ", in ", absl::StrJoin(nodes, ", "));
    if (more > 0) absl::StrAppend(&message, " and ", more, " more");
  }
  RefuseWith(std::move(message));
}

// Runs graphs on Values. It recurses only into branches and functions.
class Translator {
 public:
  Translator(const File& file, Builder& builder) : file_(file), builder_(builder) {}

  using Arguments = std::vector<std::optional<Value>>;

  Results Run(const Arguments& arguments) {
    const Attributes none;
    return Run({file_.graph, nullptr, none, 0}, arguments);
  }

 private:
  struct Scope {
    const Graph& graph;
    Scope* outer;                  // Of a branch.
    const Attributes& attributes;  // Of the function that it is in.
    int depth;
    absl::flat_hash_map<std::string_view, std::optional<Value>> values;
    // Outputs that their operator does not give, with its node.
    absl::flat_hash_map<std::string_view, const Node*> withheld;
  };

  Results Run(Scope scope, const Arguments& arguments) {
    const Graph& graph = scope.graph;
    Require(scope.depth <= kMaxNesting, "functions and branches nest more than %d deep",
            kMaxNesting);
    nodes_ += std::ssize(graph.nodes);
    Require(nodes_ <= kMaxNodes, "with its functions expanded, the model has more than %d nodes",
            kMaxNodes);
    Require(arguments.size() <= graph.inputs.size(), "it has too many inputs");
    for (size_t n = 0; n < graph.inputs.size(); ++n)
      scope.values[graph.inputs[n].name] = n < arguments.size() ? arguments[n] : std::nullopt;
    for (const Node* node : LiveNodes(graph)) {
      try {
        const Results results = RunNode(*node, scope);
        for (size_t n = 0; n < node->outputs.size(); ++n) {
          if (n < results.size()) {
            scope.values[node->outputs[n]] = results[n];
          } else {
            scope.withheld[node->outputs[n]] = node;
          }
        }
      } catch (const Refusal& refusal) {
        Refuse("%s: %s", node->label, refusal.message);
      }
    }
    Results results;
    for (const std::string& name : graph.outputs) {
      const std::optional<Value> value = Lookup(name, scope);
      Require(value.has_value(), "the output '%s' has no value", Printable(name));
      results.push_back(*value);
    }
    return results;
  }

  std::optional<Value> Lookup(const std::string& name, Scope& innermost) {
    if (name.empty()) return std::nullopt;
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end())
        return found->second;
      const auto& initializers = scope->graph.initializers;
      if (const auto found = initializers.find(name); found != initializers.end())
        return scope->values[found->first] = builder_.Constant(found->second(), name);
      if (const auto found = scope->withheld.find(name); found != scope->withheld.end())
        Refuse("the output '%s' of %s is not supported", Printable(name), found->second->label);
    }
    Refuse("nothing defines the tensor '%s'", Printable(name));
  }

  static Attributes Resolve(const Node& node, const Scope& scope) {
    Attributes attributes;
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute->reference.empty()) {
        attributes[name] = attribute;
      } else if (const auto given = scope.attributes.find(attribute->reference);
                 given != scope.attributes.end()) {
        attributes[name] = given->second;
      }
    }
    return attributes;
  }

  Results RunNode(const Node& node, Scope& scope) {
    Attributes attributes = Resolve(node, scope);
    Call call{builder_, node.opset, {}, attributes, static_cast<int>(node.outputs.size())};
    for (const std::string& name : node.inputs) call.inputs.push_back(Lookup(name, scope));
    builder_.Enter(node.label, node.outputs[0]);

    if (const auto function = file_.functions.find(node.op); function != file_.functions.end()) {
      const Graph& body = function->second;
      attributes.insert(body.defaults.begin(), body.defaults.end());
      return Run({body, nullptr, attributes, scope.depth + 1}, call.inputs);
    }
    if (node.op == "If") {
      const char* name = call.KnownInteger(0) != 0 ? "then_branch" : "else_branch";
      const Attribute* branch = call.Find(name, Attribute::Kind::kGraph);
      Require(branch != nullptr, "its attribute %s is missing", name);
      return Run({*branch->graph, &scope, scope.attributes, scope.depth + 1}, {});
    }
    // A function's default for an attribute may be a graph that nothing has looked at yet.
    Require(Objection(node).empty(), "its operator is not supported");
    const Operator& row = *FindOperator(node.op);
    Require(std::ssize(node.inputs) <= row.most_inputs, "it has %d inputs, and takes at most %d",
            node.inputs.size(), row.most_inputs);
    for (const auto& [name, attribute] : attributes) {
      if (!absl::StrContains(absl::StrCat(" ", std::string(row.attributes), " "), " " + name + " "))
        Refuse("its attribute %s is not supported", Printable(name));
    }
    return row.define(call);
  }

  const File& file_;
  Builder& builder_;
  int64_t nodes_ = 0;
};

Imported Translate(std::string_view bytes, const Options& options, Builder& builder) {
  const File file = Parse(bytes, options.files);
  const std::vector<std::string>& names = file.graph.outputs;
  Require(!names.empty(), "the model has no outputs");
  RefuseUnsupported(file);

  Signature signature = BindSignature(file.graph, options, builder);
  const Results results =
      Translator(file, builder).Run({signature.inputs.begin(), signature.inputs.end()});
  std::vector<NamedValue> outputs;
  for (size_t n = 0; n < names.size(); ++n) {
    if (!IsPrintable(names[n]))
      Refuse("the name of the output '%s' is not printable UTF-8", Printable(names[n]));
    if (results[n].size() == 0) {
      Refuse("the output '%s': its shape is %s, and empty outputs are not supported", names[n],
             Text(results[n].shape));
    }
    outputs.push_back({names[n], results[n]});
  }
  Imported imported{std::move(builder).Finish(outputs), std::move(signature.dimensions),
                    std::move(signature.sizes)};
  imported.model.program.name = std::filesystem::path(options.file_name).stem().string();
  return imported;
}

}  // namespace

absl::StatusOr<Imported> Import(std::string_view bytes, const Options& options) {
  Builder builder;
  try {
    return Translate(bytes, options, builder);
  } catch (const Refusal& refusal) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.file_name, ": ", Spell(refusal.message, builder.dimensions())));
  }
}

}  // namespace hone::onnx
