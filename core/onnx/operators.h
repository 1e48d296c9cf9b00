// The table of operators. Each family's rows are at the end of the file that defines it.
#pragma once

#include <span>
#include <string_view>

#include "core/onnx/call.h"

namespace hone::onnx {

inline constexpr int kAnyCount = 1 << 30;

struct Operator {
  std::string_view name;  // As Node::op.
  Results (*define)(const Call&);
  int most_inputs = 1;
  // Separated by spaces. Any other is refused, so a later opset's cannot be overlooked.
  std::string_view attributes;
  std::string_view note;  // What is not supported, for the documentation.
  int since = 1;          // Earlier opsets mean something else by it.
};

using Operators = std::span<const Operator>;

Operators ElementwiseOperators();
Operators ActivationOperators();
Operators ShapeOperators();
Operators MovementOperators();
Operators GatherOperators();
Operators ReductionOperators();
Operators NormalisationOperators();
Operators ProductOperators();
Operators WindowOperators();
Operators ResizeOperators();
Operators SamplingOperators();
Operators QuantisationOperators();
Operators AttentionOperators();
Operators RecurrentOperators();
Operators LossOperators();

struct Family {
  std::string_view title;
  Operators (*operators)();
};

std::span<const Family> Families();

// Null if there is none.
const Operator* FindOperator(std::string_view name);

}  // namespace hone::onnx
