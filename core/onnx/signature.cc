#include "core/onnx/signature.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/onnx/refusal.h"

namespace hone::onnx {
namespace {

using Dimensions = std::map<std::string, int64_t>;

std::string NameOf(const Declaration& input, size_t axis) {
  const std::string& name = (*input.shape)[axis].name;
  return Printable(name.empty() ? absl::StrCat(input.name, ".", axis) : name);
}

std::string ListOf(const std::set<std::string>& names) {
  return names.empty() ? "none" : absl::StrJoin(names, ", ");
}

void Match(const Declaration& input, const Input& given, Dimensions& dimensions) {
  const Type type = TypeOfCode(input.element_type);
  Require(given.type == type, "it must be %s, not %s", Name(type), Name(given.type));
  CheckShape(given.shape);
  Require(!given.bytes || given.bytes->size() == Count(given.shape) * Bytes(type),
          "its bytes do not fit its shape");
  if (!input.shape) return;
  Require(given.shape.size() == input.shape->size(), "it must have rank %d, not %d",
          input.shape->size(), given.shape.size());
  for (size_t axis = 0; axis < given.shape.size(); ++axis) {
    const int64_t extent = given.shape[axis];
    const int64_t fixed = (*input.shape)[axis].extent;
    if (fixed >= 0) {
      Require(extent == fixed, "its axis %d must have extent %d, not %d", axis, fixed, extent);
      continue;
    }
    const auto& [name, bound] = *dimensions.emplace(NameOf(input, axis), extent).first;
    Require(extent == bound, "its axis %d has extent %d, but %s is %d", axis, extent, name, bound);
  }
}

// The names of all the open dimensions. Refuses what `options` name and the model lacks.
std::set<std::string> OpenDimensions(const Graph& graph, const Options& options) {
  std::set<std::string> inputs;
  std::set<std::string> open;
  for (const Declaration& input : graph.inputs) {
    if (input.name.empty() || !IsPrintable(input.name))
      Refuse("the name of the input '%s' is not printable UTF-8", Printable(input.name));
    inputs.insert(input.name);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].extent < 0) open.insert(NameOf(input, axis));
    }
  }
  for (const auto& [name, extent] : options.dimensions) {
    if (!open.contains(name))
      Refuse("the model has no dimension '%s'; it has %s", Printable(name), ListOf(open));
    Require(extent > 0, "the dimension %s must be positive, not %d", name, extent);
  }
  for (const auto& [name, given] : options.inputs) {
    if (!inputs.contains(name))
      Refuse("the model has no input '%s'; it has %s", Printable(name), ListOf(inputs));
  }
  return open;
}

void ForEachInput(const Graph& graph, const Options& options,
                  absl::FunctionRef<void(const Declaration&, const Input* given)> visit) {
  for (const Declaration& input : graph.inputs) {
    const auto given = options.inputs.find(input.name);
    try {
      visit(input, given == options.inputs.end() ? nullptr : &given->second);
    } catch (const Refusal& refusal) {
      Refuse("the input '%s': %s", input.name, refusal.message);
    }
  }
}

}  // namespace

Signature BindSignature(const Graph& graph, const Options& options, Builder& builder) {
  std::set<std::string> unbound = OpenDimensions(graph, options);
  Signature signature{.dimensions = options.dimensions};
  ForEachInput(graph, options, [&](const Declaration& input, const Input* given) {
    Require(input.element_type != 0, "only tensors are supported, not sequences or optionals");
    if (given != nullptr) Match(input, *given, signature.dimensions);
  });
  for (const auto& [name, extent] : signature.dimensions) unbound.erase(name);
  if (!unbound.empty()) {
    const bool one = unbound.size() == 1;
    Refuse("the dimension%s %s ha%s no value; give %s with --dim %s=N", one ? "" : "s",
           ListOf(unbound), one ? "s" : "ve", one ? "it" : "them", absl::StrJoin(unbound, "=N,"));
  }
  ForEachInput(graph, options, [&](const Declaration& input, const Input* given) {
    Require(given != nullptr || input.shape, "the model does not give its rank");
    Shape shape = given != nullptr ? given->shape : Shape();
    for (size_t axis = 0; given == nullptr && axis < input.shape->size(); ++axis) {
      const int64_t fixed = (*input.shape)[axis].extent;
      shape.push_back(fixed >= 0 ? fixed : signature.dimensions.at(NameOf(input, axis)));
    }
    CheckShape(shape);
    Require(Count(shape) > 0, "its shape is %s, and empty inputs are not supported", Text(shape));
    signature.inputs.push_back(builder.Input(input.name, TypeOfCode(input.element_type), shape,
                                             given != nullptr ? given->bytes : std::nullopt));
  });
  return signature;
}

}  // namespace hone::onnx
