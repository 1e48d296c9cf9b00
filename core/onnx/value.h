// A tensor as an operator's definition sees it, and the expressions that read it.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/arithmetic.h"
#include "core/ir/model.h"
#include "core/onnx/size.h"

namespace hone::onnx {

using ir::Expr;
using ir::Op;
using ir::Type;
using Shape = std::vector<Size>;  // An open extent is positive at every size.
using Index = std::vector<Expr>;

// A stage, a literal that every element equals, or (with neither) a tensor with no elements.
// Reading a 16-bit float gives an f32.
struct Value {
  Type type = Type::kF32;
  Shape shape;
  int stage = -1;
  Expr literal;
  // A stage's value, if it is a short expression of its indices and the open dimensions. Readers
  // take this in its place, so they see what it is, and no kernel is made of a size alone.
  Expr formula;

  int rank() const { return static_cast<int>(shape.size()); }
  Size size() const;
  bool Is(double number) const;  // Whether it is a literal that equals `number`.

  Expr operator()(Index index) const;
  // The element at an index of a shape that it broadcasts to.
  Expr Broadcast(const Index& index) const;
  // The element, or `fill` if the index is out of range.
  Expr Padded(Index index, const Expr& fill) const;
  // Its one element, whatever its rank.
  Expr Only() const;
};

// The type in which elements of `type` are computed.
inline Type Computed(Type type) { return IsHalf(type) ? Type::kF32 : type; }

Expr Literal(Type type, ir::Scalar value);
Expr Number(Type type, double number);
Expr IdentityOf(Op op, Type type);  // Of kAdd, kMul, kMin or kMax.
// The literal that `node` gives if its operands are literals, and otherwise `node`.
Expr FoldLiterals(const Expr& node);
// A cast that goes by way of f32 where the IR asks for that.
Expr ConvertTo(Type type, const Expr& value);
inline Expr Apply(Op op, const Expr& operand) { return Make(op, {operand}); }
inline Expr NotEqual(const Expr& a, const Expr& b) { return Make(Op::kNotEqual, {a, b}); }
inline Expr Clamp(const Expr& x, const Expr& low, const Expr& high) {
  return Min(Max(x, low), high);
}
inline Expr Within(const Expr& index, const Expr& begin, const Expr& end) {
  return And(LessEqual(begin, index), Less(index, end));
}

// A real number takes the type of what it meets. An integer is an i64, as everywhere.
Expr operator+(const Expr& a, std::floating_point auto b) { return a + Number(a->type, b); }
Expr operator-(const Expr& a, std::floating_point auto b) { return a - Number(a->type, b); }
Expr operator*(const Expr& a, std::floating_point auto b) { return a * Number(a->type, b); }
Expr operator/(const Expr& a, std::floating_point auto b) { return a / Number(a->type, b); }
Expr operator+(std::floating_point auto a, const Expr& b) { return Number(b->type, a) + b; }
Expr operator-(std::floating_point auto a, const Expr& b) { return Number(b->type, a) - b; }
Expr operator*(std::floating_point auto a, const Expr& b) { return Number(b->type, a) * b; }
Expr operator/(std::floating_point auto a, const Expr& b) { return Number(b->type, a) / b; }

// Refuses a negative extent, an open one that may be 0, and what is past the limits.
void CheckShape(const Shape& shape);
Size Count(const Shape& shape);  // Saturates.
std::string Text(const Shape& shape);
inline Shape AsShape(const std::vector<int64_t>& extents) {
  return {extents.begin(), extents.end()};
}
// Refuses an open one, as the node's `what`.
std::vector<int64_t> Fixed(const Shape& shape, std::string_view what);
// Refuses a part of a shape that `expr` gives, for not being the same at every size.
[[noreturn]] void RefuseOpen(const Expr& expr, std::string_view part);

// By NumPy's rule. Both refuse shapes that do not fit at every size.
Shape BroadcastShape(const Shape& a, const Shape& b);
void CheckBroadcast(const Shape& from, const Shape& to);

// An axis that may count from the end, as a position in [0, rank).
int Position(int64_t axis, int rank);
// The same for an index into an axis.
Size PositionIn(const Size& extent, const Size& index);
// Refuses an axis that is there twice.
std::vector<int> Positions(const std::vector<int64_t>& axes, int rank);
// begin, begin + 1, ..., end - 1.
std::vector<int64_t> Span(int begin, int end);

// The row-major position of an index, and the index at a position.
Expr Offset(const Index& index, const Shape& shape);
Index IndexAt(const Expr& offset, const Shape& shape);

// Element `at` of a tensor of two or more integers, if they are evenly spaced.
std::optional<Expr> Progression(const std::vector<int64_t>& elements, const Shape& shape,
                                const Index& at);

// Parts of shapes and indices.
template <typename T>
std::vector<T> Part(const std::vector<T>& all, int begin, int end) {
  return {all.begin() + begin, all.begin() + end};
}
template <typename T>
std::vector<T> From(const std::vector<T>& all, int begin) {
  return {all.begin() + begin, all.end()};
}
template <typename T>
std::vector<T> With(std::vector<T> all, int position, const std::type_identity_t<T>& value) {
  all[position] = value;
  return all;
}
Shape Join(Shape first, const Shape& second);
Index Chain(Index first, const Index& second);

ir::Weight Own(std::string bytes);

}  // namespace hone::onnx
