// The geometry of a window that slides over an image, whose axes are batch, channel and space.
#pragma once

#include "core/onnx/call.h"

namespace hone::onnx {

// Each list has one number for each spatial axis.
struct Window {
  // From the node's strides, dilations, pads, auto_pad and ceil_mode.
  Window(const Call& call, const Shape& image, const Shape& kernel);

  // The spatial position that `tap` reads for the result's element `at`. It may be out of range.
  Index Source(const Index& at, const Index& tap) const;

  Shape kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape before;
  Shape after;
  Shape result;
};

// The sums of `term(x, w)`, where x is the image's element or `fill`, and w is the filter's.
Value Convolve(const Call& call, Type type, const Value& image, const Value& filter,
               const Expr& fill, absl::FunctionRef<Expr(const Expr& x, const Expr& w)> term);

}  // namespace hone::onnx
