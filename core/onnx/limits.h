// What the importer refuses to go beyond. docs/operators.md lists these.
#pragma once

#include <cstdint>

namespace hone::onnx {

inline constexpr int kNewestOpset = 26;

// Those of a function count once for each call.
inline constexpr int64_t kMaxNodes = 200'000;
inline constexpr int64_t kMaxStages = 1'000'000;
inline constexpr int kMaxNesting = 32;  // Of branches and calls of functions.

inline constexpr int kMaxTensorRank = 8;
inline constexpr int kMaxStageIndices = 32;  // A reduction's among them.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// Of a stride, a dilation, a padding or the like. Index arithmetic on them cannot overflow.
inline constexpr int64_t kMaxStep = int64_t{1} << 20;

// Expression nodes evaluated to find shapes and axes, over the whole model.
inline constexpr int64_t kMaxShapeWork = int64_t{1} << 27;
// Of a tensor that gives a shape, axes or the like.
inline constexpr int64_t kMaxShapeElements = int64_t{1} << 20;
// Of an extent's expression of the open dimensions.
inline constexpr int kMaxSizeNodes = 256;

}  // namespace hone::onnx
