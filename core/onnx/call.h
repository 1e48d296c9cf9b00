// One node, as its operator's definition sees it. Whatever is absent or of the wrong kind is
// refused.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/onnx/builder.h"
#include "core/onnx/file.h"
#include "core/onnx/refusal.h"
#include "core/onnx/value.h"

namespace hone::onnx {

using Results = std::vector<Value>;

struct Call {
  Builder& build;
  int64_t opset;
  std::vector<std::optional<Value>> inputs;
  const Attributes& attributes;
  int output_count;

  bool Has(int input) const { return input < std::ssize(inputs) && inputs[input]; }
  const Value& operator[](int input) const;
  const Value& Floats(int input, int least_rank = 0) const;
  const Value& Ranked(int input, int least_rank) const;
  // An input that must have just this shape.
  const Value& Shaped(int input, const Shape& shape) const;

  // The elements of an input that must be known now.
  std::vector<int64_t> KnownIntegers(int input) const;
  std::vector<double> KnownReals(int input) const;
  int64_t KnownInteger(int input) const;
  // The same for integers that may depend on the open dimensions.
  Shape Sizes(int input) const;
  Size OneSize(int input) const;

  const Attribute* Find(std::string_view name, Attribute::Kind kind) const;
  bool Says(std::string_view name) const { return attributes.contains(name); }
  int64_t Integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool Flag(std::string_view name, bool fallback = false) const;
  double Real(std::string_view name, double fallback) const;
  std::vector<int64_t> Integers(std::string_view name, std::vector<int64_t> fallback = {}) const;
  // A list of `count` numbers in [least, kMaxStep]. If it is absent, all are `least`.
  std::vector<int64_t> Steps(std::string_view name, int count, int64_t least) const;
  // One of `choices`, of which the first is the default.
  std::string_view Choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;

  // A list that was an attribute until opset `since` made it an input.
  std::optional<Shape> List(std::string_view name, int input, int since) const;
  std::optional<std::vector<int64_t>> Axes(int input, int since) const;
};

}  // namespace hone::onnx
