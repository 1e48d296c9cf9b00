#include "core/onnx/call.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/onnx/limits.h"
#include "core/onnx/symbols.h"

namespace hone::onnx {

const Value& Call::operator[](int input) const {
  Require(Has(input), "its input %d is missing", input);
  return *inputs[input];
}

const Value& Call::Ranked(int input, int least_rank) const {
  const Value& value = (*this)[input];
  Require(value.rank() >= least_rank, "its input %d has rank %d, and needs at least %d", input,
          value.rank(), least_rank);
  return value;
}

const Value& Call::Floats(int input, int least_rank) const {
  const Value& value = Ranked(input, least_rank);
  Require(IsFloat(value.type), "its input %d must have a float type, not %s", input,
          Name(value.type));
  return value;
}

const Value& Call::Shaped(int input, const Shape& shape) const {
  const Value& value = (*this)[input];
  if (value.shape != shape)
    Refuse("its input %d has shape %s, not %s", input, Text(value.shape), Text(shape));
  return value;
}

Shape Call::Sizes(int input) const {
  const Value& value = (*this)[input];
  Require(!IsFloat(value.type), "its input %d must hold integers, not %s", input, Name(value.type));
  Shape sizes;
  for (const Expr& symbol : build.Symbols(value)) sizes.push_back(SizeOfSymbol(symbol));
  return sizes;
}

Size Call::OneSize(int input) const {
  const Size count = (*this)[input].size();
  Require(count == 1, "its input %d must have one element, not %s", input, Text(count));
  return Sizes(input)[0];
}

std::vector<int64_t> Call::KnownIntegers(int input) const {
  return Fixed(Sizes(input), absl::StrCat("input ", input));
}

std::vector<double> Call::KnownReals(int input) const {
  const Value& value = (*this)[input];
  std::vector<double> reals;
  for (ir::Scalar element : build.Elements(value))
    reals.push_back(ir::ToReal(Convert(value.type, Type::kF64, element)));
  return reals;
}

int64_t Call::KnownInteger(int input) const {
  return OneSize(input).Fixed(absl::StrCat("input ", input));
}

const Attribute* Call::Find(std::string_view name, Attribute::Kind kind) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return nullptr;
  Require(found->second->kind == kind, "its attribute %s has the wrong type", name);
  return found->second.get();
}

int64_t Call::Integer(std::string_view name, std::optional<int64_t> fallback) const {
  const Attribute* attribute = Find(name, Attribute::Kind::kInteger);
  Require(attribute != nullptr || fallback, "its attribute %s is missing", name);
  return attribute != nullptr ? attribute->integers[0] : *fallback;
}

bool Call::Flag(std::string_view name, bool fallback) const { return Integer(name, fallback) != 0; }

double Call::Real(std::string_view name, double fallback) const {
  const Attribute* attribute = Find(name, Attribute::Kind::kReal);
  return attribute != nullptr ? attribute->reals[0] : fallback;
}

std::vector<int64_t> Call::Integers(std::string_view name, std::vector<int64_t> fallback) const {
  const Attribute* attribute = Find(name, Attribute::Kind::kIntegers);
  if (attribute == nullptr) return fallback;
  return attribute->integers;
}

std::vector<int64_t> Call::Steps(std::string_view name, int count, int64_t least) const {
  std::vector<int64_t> steps = Integers(name);
  if (steps.empty()) steps.assign(count, least);
  Require(std::ssize(steps) == count, "its attribute %s has %d numbers, not %d", name, steps.size(),
          count);
  for (int64_t step : steps) {
    Require(step >= least && step <= kMaxStep, "its attribute %s has %d, which is not in [%d, %d]",
            name, step, least, kMaxStep);
  }
  return steps;
}

std::string_view Call::Choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  const Attribute* attribute = Find(name, Attribute::Kind::kText);
  if (attribute == nullptr || attribute->texts.empty() || attribute->texts[0].empty())
    return *choices.begin();
  const std::string& text = attribute->texts[0];
  if (!std::ranges::contains(choices, text))
    Refuse("its %s '%s' is not supported", name, Printable(text));
  return text;
}

std::optional<Shape> Call::List(std::string_view name, int input, int since) const {
  Require(opset < since ? !Has(input) : !Says(name), "its %s must be an %s in opset %d", name,
          opset < since ? "attribute" : "input", opset);
  if (Has(input)) return Sizes(input);
  if (Says(name)) return AsShape(Integers(name));
  return std::nullopt;
}

std::optional<std::vector<int64_t>> Call::Axes(int input, int since) const {
  return List("axes", input, since).transform([](const Shape& axes) {
    return Fixed(axes, "axes");
  });
}

}  // namespace hone::onnx
