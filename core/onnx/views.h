// Rearrangements that several operators are made of. Each gives its operand back if it changes
// nothing.
#pragma once

#include <vector>

#include "core/onnx/builder.h"

namespace hone::onnx {

Value Reshaped(Builder& build, const Value& x, const Shape& shape);

// Axis n of the result is axis order[n] of `x`.
Value Transposed(Builder& build, const Value& x, const std::vector<int>& order);

// Positions [begin, begin + extent) of one axis.
Value Sliced(Builder& build, const Value& x, int axis, const Size& begin, const Size& extent);

Value Concatenated(Builder& build, std::vector<Value> parts, int axis);

}  // namespace hone::onnx
