// A shape seen as rows: the axes that a reduction runs over, and the others, which tell rows apart.
#pragma once

#include <vector>

#include "core/onnx/builder.h"

namespace hone::onnx {

class Rows {
 public:
  // With `keep`, a tensor of one value for each row has the reduced axes too, with extent 1.
  Rows(Builder& build, const Shape& shape, const std::vector<int64_t>& axes, bool keep = false);

  const Shape& shape() const { return outer_; }  // Of a tensor of one value for each row.
  Size length() const { return Count(inner_); }

  // The row that an element is in.
  Index Of(const Index& element) const;
  // An element, from its row and its place within it.
  Index At(const Index& row, const Index& place) const;

  // `term` is given the index of an element.
  Value Reduce(Op op, Type type, Element term) const;
  Value Mean(Type type, Element term) const;

 private:
  Builder& build_;
  bool keep_;
  std::vector<bool> reduced_;
  Shape outer_;
  Shape inner_;
};

// exp(x - max) and its sum, from which come the softmax, its logarithm and the log of the sum.
struct Exponentials {
  Exponentials(Builder& build, const Rows& rows, const Value& x);

  Value top;
  Value each;
  Value total;
};

Value SoftmaxOf(Builder& build, const Value& x, const std::vector<int64_t>& axes);
Value LogSoftmaxOf(Builder& build, const Value& x, const std::vector<int64_t>& axes);

}  // namespace hone::onnx
