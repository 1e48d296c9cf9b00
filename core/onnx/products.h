// How the operands of a matrix product line up, by NumPy's rule.
#pragma once

#include "core/onnx/value.h"

namespace hone::onnx {

class MatrixProduct {
 public:
  MatrixProduct(const Shape& left, const Shape& right);

  const Shape& shape() const { return shape_; }
  const Size& depth() const { return depth_; }

  // The index to broadcast each operand at, for term `k` of the element `at`.
  Index Left(const Index& at, const Expr& k) const;
  Index Right(const Index& at, const Expr& k) const;

 private:
  Shape shape_;
  Size depth_;
  int batch_rank_;
  bool has_rows_;
  bool has_columns_;
};

}  // namespace hone::onnx
