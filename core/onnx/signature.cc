#include "core/onnx/signature.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/ir/sizes.h"
#include "core/onnx/refusal.h"

namespace hone::onnx {
namespace {

using Dimensions = std::map<std::string, int64_t>;
using Ranges = std::map<std::string, ir::Interval>;

std::string NameOf(const Declaration& input, size_t axis) {
  const std::string& name = (*input.shape)[axis].name;
  return Printable(name.empty() ? absl::StrCat(input.name, ".", axis) : name);
}

std::string ListOf(const std::set<std::string>& names) {
  return names.empty() ? "none" : absl::StrJoin(names, ", ");
}

void Match(const Declaration& input, const Input& given, const Options& options,
           Dimensions& dimensions) {
  const Type type = TypeOfCode(input.element_type);
  Require(given.type == type, "it must be %s, not %s", Name(type), Name(given.type));
  const Shape shape = AsShape(given.shape);
  CheckShape(shape);
  Require(!given.bytes || given.bytes->size() == Count(shape).most() * Bytes(type),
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
    const auto open = options.ranges.find(name);
    if (open == options.ranges.end()) {
      Require(extent == bound, "its axis %d has extent %d, but %s is %d", axis, extent, name,
              bound);
      continue;
    }
    const std::string range = ir::RangeText(open->second);
    Require(extent >= open->second.min && extent <= open->second.max,
            "its axis %d has extent %d, but %s is %s", axis, extent, name, range);
    Require(extent == bound, "its axis %d has extent %d, but an earlier one gives %s = %d, of %s",
            axis, extent, name, bound, range);
  }
}

// The names of the dimensions that the model does not fix. Refuses what `options` name and the
// model lacks.
std::set<std::string> NamedDimensions(const Graph& graph, const Options& options) {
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
  const auto check_name = [&](const std::string& name) {
    if (!open.contains(name))
      Refuse("the model has no dimension '%s'; it has %s", Printable(name), ListOf(open));
  };
  for (const auto& [name, extent] : options.dimensions) {
    check_name(name);
    Require(extent > 0, "the dimension %s must be positive, not %d", name, extent);
  }
  for (const auto& [name, range] : options.ranges) {
    check_name(name);
    Require(!options.dimensions.contains(name), "the dimension %s has a size and a range", name);
    Require(range.min > 0 && range.min <= range.max,
            "the range of %s must rise from a positive size, and %s does not", name,
            ir::RangeText(range));
    Require(range.min == range.max || range.max <= ir::kLargestOpenSize,
            "the range of %s is %s, and may reach only %d", name, ir::RangeText(range),
            ir::kLargestOpenSize);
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

// Exporters say how one extent follows from others with a name such as `past + length` or `2*n -
// 1`. Its value, if `extent_of` has one for each name in it.
std::optional<Size> ValueOfName(
    const std::string& name, absl::FunctionRef<std::optional<Size>(const std::string&)> extent_of) {
  Size sum = 0;
  const std::string text = absl::StrReplaceAll(name, {{" - ", "+-1*"}});
  for (absl::string_view term : absl::StrSplit(text, '+')) {
    Size product = 1;
    for (absl::string_view part : absl::StrSplit(term, '*')) {
      const std::string factor(absl::StripAsciiWhitespace(part));
      std::optional<Size> value = extent_of(factor);
      if (int number = 0; !value && absl::SimpleAtoi(factor, &number)) value = number;
      if (!value) return std::nullopt;
      product = product * *value;
    }
    sum = sum + product;
  }
  return sum;
}

// Whether `name` is an expression of other dimensions, of which some are open. If all are closed it
// gets its size, unless it has one.
bool Derive(const std::string& name, const Ranges& ranges, Signature& signature) {
  bool has_name = false;
  bool open = false;
  bool sized = true;
  const auto value = ValueOfName(name, [&](const std::string& part) -> std::optional<Size> {
    const bool closed = signature.dimensions.contains(part);
    if (part == name || (!closed && !ranges.contains(part))) return std::nullopt;
    has_name = true;
    open |= !closed;
    const Dimensions& known = closed ? signature.dimensions : signature.sizes;
    sized &= known.contains(part);
    return known.contains(part) ? known.at(part) : 1;
  });
  if (!value || !has_name) return false;
  if (!open) {
    signature.dimensions.emplace(name, value->most());
  } else if (const auto given = signature.dimensions.extract(name); given && sized) {
    Require(*value == given.mapped(), "an input gives %s = %d, but the others make it %d", name,
            given.mapped(), value->most());
  }
  return open;
}

}  // namespace

Signature BindSignature(const Graph& graph, const Options& options, Builder& builder) {
  std::set<std::string> unbound = NamedDimensions(graph, options);
  Signature signature{.dimensions = options.dimensions};
  ForEachInput(graph, options, [&](const Declaration& input, const Input* given) {
    Require(input.element_type != 0, "only tensors are supported, not sequences or optionals");
    if (given != nullptr) Match(input, *given, options, signature.dimensions);
  });
  Ranges ranges;
  for (const auto& [name, range] : options.ranges) {
    unbound.erase(name);
    if (range.min == range.max) {
      signature.dimensions[name] = range.min;
    } else {
      ranges[name] = range;
      signature.sizes.insert(signature.dimensions.extract(name));
    }
  }
  Require(ranges.size() <= ir::kMostOpenDimensions, "%d dimensions are open, and the most is %d",
          ranges.size(), ir::kMostOpenDimensions);
  std::erase_if(unbound, [&](const std::string& name) {
    return !options.dimensions.contains(name) && Derive(name, ranges, signature);
  });
  for (const auto& [name, extent] : signature.dimensions) unbound.erase(name);
  if (!unbound.empty()) {
    const bool one = unbound.size() == 1;
    Refuse("the dimension%s %s ha%s no value; give %s with --dim %s=N", one ? "" : "s",
           ListOf(unbound), one ? "s" : "ve", one ? "it" : "them", absl::StrJoin(unbound, "=N,"));
  }
  std::map<std::string, Size> extents(signature.dimensions.begin(), signature.dimensions.end());
  const auto extent_of = [&](const std::string& name) -> std::optional<Size> {
    if (!extents.contains(name) && ranges.contains(name))
      extents[name] = builder.Open({name, ranges.at(name)});
    return extents.contains(name) ? std::optional(extents[name]) : std::nullopt;
  };
  ForEachInput(graph, options, [&](const Declaration& input, const Input* given) {
    Require(given != nullptr || input.shape, "the model does not give its rank");
    Shape shape = input.shape ? Shape() : AsShape(given->shape);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const int64_t fixed = (*input.shape)[axis].extent;
      const std::string name = NameOf(input, axis);
      std::optional<Size> extent = fixed >= 0 ? fixed : extent_of(name);
      if (!extent) extent = ValueOfName(name, extent_of);
      shape.push_back(extent.value());
      if (given == nullptr) continue;
      Require(given->shape[axis] >= extent->least() && given->shape[axis] <= extent->most(),
              "its axis %d has extent %d, which %s cannot be", axis, given->shape[axis],
              Text(*extent));
    }
    CheckShape(shape);
    Require(Count(shape) != 0, "its shape is %s, and empty inputs are not supported", Text(shape));
    signature.inputs.push_back(builder.Input(input.name, TypeOfCode(input.element_type), shape,
                                             given != nullptr ? given->bytes : std::nullopt));
  });
  return signature;
}

}  // namespace hone::onnx
