// Collects a model's stages, and folds the constant ones as they come.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ir/model.h"
#include "core/onnx/file.h"
#include "core/onnx/limits.h"
#include "core/onnx/value.h"

namespace hone::onnx {

// Axis n of the stage is ir::Variable(n). Neither is called for a tensor with no elements, nor a
// Term for a reduction with no terms.
using Element = absl::FunctionRef<Expr(const Index& at)>;
using Term = absl::FunctionRef<Expr(const Index& at, const Index& term)>;

struct NamedValue {
  std::string name;
  Value value;
};

// Every definition is checked: operands of the wrong types, or a shape past the limits, are
// refused.
class Builder {
 public:
  // The stages that follow come from this node, and are named after this tensor.
  void Enter(const std::string& origin, std::string_view name);

  // A new open dimension.
  Size Open(const ir::Dimension& dimension);
  const std::vector<ir::Dimension>& dimensions() const { return program_.dimensions; }

  // `bytes` are used only by Elements and Symbols, and must outlive the builder.
  Value Input(const std::string& name, Type type, const Shape& shape,
              std::optional<std::string_view> bytes);
  Value Constant(const Tensor& tensor, std::string_view name = "");
  Value Constant(Type type, const Shape& shape, const std::vector<ir::Scalar>& elements);

  // The element is converted to `type`.
  Value Map(Type type, const Shape& shape, Element element);
  // `x` itself if it has that type.
  Value Convert(Type type, const Value& x);
  // `op` is kAdd, kMul, kMin or kMax. The result's type is Computed(type).
  Value Reduce(Op op, Type type, const Shape& shape, const Shape& extents, Term term);
  // The first position of the greatest or the least term.
  Value Search(bool greatest, const Shape& shape, const Size& extent, Term term);

  // `index`, which comes from data, as a position in [0, extent). It may count from the end; if it
  // is out of range, the call fails.
  Expr CheckedIndex(const Expr& index, const Size& extent);

  // The elements of a tensor that a shape depends on, as expressions of the open dimensions.
  // Refuses one that depends on an input.
  std::vector<Expr> Symbols(const Value& value);
  // The same, where they must be constants.
  std::vector<ir::Scalar> Elements(const Value& value);
  // The same, but only for a small constant.
  std::optional<std::vector<ir::Scalar>> KnownElements(const Value& value);

  // Counts work that an operator does to make a table, and refuses what is past the limit.
  void Spend(int64_t work);

  ir::Model Finish(const std::vector<NamedValue>& outputs) &&;

 private:
  int Append(ir::Stage stage, std::optional<ir::Weight> data = std::nullopt);
  Value Define(ir::Stage stage, const Shape& shape);
  Expr Settle(const Expr& expr, const ir::Facts& facts) const;
  ir::Weight Evaluate(int id, int64_t& budget) const;
  ir::Scalar ElementOf(int id, int64_t offset);
  int64_t SpendOnElements(const Value& value);

  ir::Program program_;
  std::vector<std::string> origins_;
  std::vector<std::optional<ir::Weight>> data_;  // Each stage's elements, where they are known.
  std::vector<bool> varies_;                     // Whether each stage depends on an open dimension.
  std::string origin_;
  std::string name_;
  int64_t shape_budget_ = kMaxShapeWork;
  int64_t folding_budget_ = kMaxShapeWork;  // Once it is spent, constant stages stay as they are.
};

}  // namespace hone::onnx
