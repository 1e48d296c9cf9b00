#include "core/onnx/value.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ir/linear.h"
#include "core/onnx/limits.h"
#include "core/onnx/refusal.h"

namespace hone::onnx {

Size Value::size() const { return Count(shape); }

bool Value::Is(double number) const {
  return literal.defined() && ir::ToReal(Convert(type, Type::kF64, literal->bits)) == number;
}

Expr Value::operator()(Index index) const {
  if (index.size() != shape.size())
    Refuse("an operand of shape %s must have rank %d", Text(shape), index.size());
  if (literal.defined()) {
    Expr value = Literal(Computed(type), literal->bits);
    for (const Expr& at : index) {
      // An index out of range fails the call, whatever the elements are.
      if (HasCheck(at)) value = Select(LessEqual(0, at), value, Zero(value->type));
    }
    return value;
  }
  if (stage < 0) Refuse("it needs an element of a tensor of shape %s, which has none", Text(shape));
  const auto is_plain = [](const Expr& at) { return !HasRead(at) && !HasCheck(at); };
  if (formula.defined() && std::ranges::all_of(index, is_plain))
    return Cast(Computed(type), Substitute(formula, index));
  return Cast(Computed(type), Read(type, stage, std::move(index)));
}

Expr Value::Broadcast(const Index& index) const {
  Index own = From(index, static_cast<int>(index.size()) - rank());
  for (int n = 0; n < rank(); ++n) {
    if (shape[n] == 1) own[n] = 0;
  }
  return (*this)(std::move(own));
}

Expr Value::Padded(Index index, const Expr& fill) const {
  if (stage >= 0) {
    const Expr read = Read(type, stage, std::move(index));
    return Cast(Computed(type), Make(Op::kPad, {read, ConvertTo(type, fill)}));
  }
  if (!literal.defined()) return fill;
  Expr inside = ir::Boolean(true);
  for (int n = 0; n < rank(); ++n) inside = And(inside, Within(index[n], 0, shape[n]));
  return Select(inside, (*this)(std::move(index)), fill);
}

Expr Value::Only() const {
  Require(size() == 1, "an operand of shape %s must have one element", Text(shape));
  return (*this)(Index(rank(), 0));
}

Expr Literal(Type type, ir::Scalar value) { return Expr(ir::Node{.type = type, .bits = value}); }

Expr Number(Type type, double number) {
  return Literal(type, Convert(Type::kF64, type, ir::FromReal(number)));
}

Expr IdentityOf(Op op, Type type) {
  if (op == Op::kAdd || op == Op::kMul) return Number(type, op == Op::kAdd ? 0 : 1);
  return Literal(type, op == Op::kMax ? Lowest(type) : Highest(type));
}

Expr FoldLiterals(const Expr& node) {
  const auto is_literal = [](const Expr& arg) { return arg->op == Op::kConstant; };
  if (node->op == Op::kSelect && is_literal(node[0])) return node[IsTrue(node[0]) ? 1 : 2];
  if (node->op < Op::kCast || node->args.empty() || !std::ranges::all_of(node->args, is_literal))
    return node;
  const Type type = node[0]->type;
  return Literal(node->type, node->op == Op::kCast
                                 ? ir::Convert(type, node->type, node[0]->bits)
                                 : Apply(node->op, type, node[0]->bits, node->args.back()->bits));
}

Expr ConvertTo(Type type, const Expr& value) {
  if (value->type == type) return value;
  if (IsHalf(type) && value->op == Op::kCast && value[0]->type == type) return value[0];
  return Cast(type, IsHalf(type) || IsHalf(value->type) ? Cast(Type::kF32, value) : value);
}

void CheckShape(const Shape& shape) {
  Require(shape.size() <= kMaxTensorRank, "a tensor has rank %d, and the most is %d", shape.size(),
          kMaxTensorRank);
  int64_t count = 1;  // Without the zeros, so that no part of an empty shape overflows either.
  for (const Size& extent : shape) {
    if (extent.open() && extent.least() < 1) {
      Refuse("the extent %s of the shape %s may be less than 1; give a narrower range",
             Text(extent), Text(shape));
    }
    if (extent.least() < 0) Refuse("the shape %s has a negative extent", Text(shape));
    count = ir::SaturatingProduct(count, std::max<int64_t>(extent.most(), 1));
  }
  if (count > kMaxElements)
    Refuse("a tensor of shape %s is too large: the most is %d elements", Text(shape), kMaxElements);
}

Size Count(const Shape& shape) { return std::ranges::fold_left(shape, Size(1), std::multiplies()); }

std::string Text(const Shape& shape) {
  constexpr size_t kMostListed = 32;
  std::string text = "[";
  for (size_t n = 0; n < std::min(shape.size(), kMostListed); ++n)
    absl::StrAppend(&text, n > 0 ? ", " : "", Text(shape[n]));
  return text + (shape.size() > kMostListed ? ", ...]" : "]");
}

std::vector<int64_t> Fixed(const Shape& shape, std::string_view what) {
  std::vector<int64_t> extents;
  for (const Size& extent : shape) extents.push_back(extent.Fixed(what));
  return extents;
}

void RefuseOpen(const Expr& expr, std::string_view part) {
  std::set<std::string> names;
  Visit(expr, [&](const Expr& node) {
    if (node->op == Op::kDimension) names.insert(Text(Size(node)));
  });
  Refuse("a shape needs a %s that varies with %s; give a narrower range, or one size", part,
         absl::StrJoin(names, " and "));
}

Shape BroadcastShape(const Shape& a, const Shape& b) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  for (size_t n = 0; n < shorter.size(); ++n) {
    Size& extent = result[result.size() - shorter.size() + n];
    if (extent == 1) extent = shorter[n];
    if (shorter[n] != 1 && shorter[n] != extent)
      Refuse("the shapes %s and %s do not broadcast", Text(a), Text(b));
  }
  return result;
}

void CheckBroadcast(const Shape& from, const Shape& to) {
  if (BroadcastShape(from, to) != to)
    Refuse("the shape %s does not broadcast to %s", Text(from), Text(to));
}

int Position(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "axis %d is out of range for rank %d", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Size PositionIn(const Size& extent, const Size& index) {
  if (!AtMost(0 - extent, index) || !AtMost(index, extent - 1))
    Refuse("the index %s must be in [%s, %s)", Text(index), Text(0 - extent), Text(extent));
  return index.IsNegative() ? index + extent : index;
}

std::vector<int> Positions(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> positions;
  for (int64_t axis : axes) {
    const int position = Position(axis, rank);
    Require(!std::ranges::contains(positions, position), "axis %d is named twice", axis);
    positions.push_back(position);
  }
  return positions;
}

std::vector<int64_t> Span(int begin, int end) {
  std::vector<int64_t> numbers;
  for (int n = begin; n < end; ++n) numbers.push_back(n);
  return numbers;
}

Expr Offset(const Index& index, const Shape& shape) {
  Expr offset = 0;
  for (size_t n = 0; n < shape.size(); ++n) offset = offset * shape[n] + index[n];
  return offset;
}

Index IndexAt(const Expr& offset, const Shape& shape) {
  Index index(shape.size());
  Size stride = 1;
  for (size_t n = shape.size(); n-- > 0; stride = stride * shape[n])
    index[n] = offset / stride % shape[n];
  return index;
}

std::optional<Expr> Progression(const std::vector<int64_t>& elements, const Shape& shape,
                                const Index& at) {
  const auto gap = [](int64_t a, int64_t b) { return Apply(Op::kSub, Type::kI64, b, a); };
  const int64_t step = gap(elements[0], elements[1]);
  const auto is_uneven = [&](int64_t a, int64_t b) { return gap(a, b) != step; };
  if (std::ranges::adjacent_find(elements, is_uneven) != elements.end()) return std::nullopt;
  return Offset(at, shape) * step + elements[0];
}

Shape Join(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Index Chain(Index first, const Index& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

ir::Weight Own(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

}  // namespace hone::onnx
