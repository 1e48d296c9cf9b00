#include "core/onnx/size.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/ir/arithmetic.h"
#include "core/ir/printer.h"
#include "core/ir/sizes.h"
#include "core/onnx/limits.h"
#include "core/onnx/refusal.h"

namespace hone::onnx {
namespace {

// No text from a file has a control character by the time it is in a message.
std::string MarkOf(int dimension) { return absl::StrCat("\1", dimension); }

// The integers that `type` holds with no gaps.
ir::Interval WholeNumbers(ir::Type type) {
  using enum ir::Type;
  if (type == kU64) return {.min = 0};
  if (!IsFloat(type)) return {Lowest(type), Highest(type)};
  const int digits = type == kF64 ? 53 : type == kF32 ? 24 : type == kF16 ? 11 : 8;
  return {-(int64_t{1} << digits), int64_t{1} << digits};
}

// With (a / c + b) / d as (a + b * c) / (c * d), which is how PyTorch writes the extent that two
// strides leave. Extents keep the nested form, in which a window's reads are proved to be in range.
ir::Expr Flattened(const ir::Expr& size) {
  const auto is_quotient = [](const ir::Expr& node) {
    return node->op == ir::Op::kDiv && AsInteger(node[1]) > 0 && node[1]->bits <= kMaxStep;
  };
  return Rewrite(size, [&](const ir::Expr& node) {
    if (!is_quotient(node)) return ir::Facts().Simplify(node);
    const ir::Linear sum(node[0]);
    for (const auto& [atom, coefficient] : sum.terms) {
      if (coefficient != 1 || !is_quotient(atom)) continue;
      const ir::Expr whole = atom[0] + (node[0] - atom) * atom[1];
      if (ir::Facts().Bounds(whole).modest())
        return ir::Facts().Simplify(whole / (atom[1] * node[1]));
    }
    return node;
  });
}

// As AsSize, but whether or not the type of `expr` holds the result.
std::optional<Size> ExactValue(const ir::Expr& expr) {
  using enum ir::Op;
  const ir::Op op = expr->op;
  const bool real = IsFloat(expr->type);
  if (op == kConstant && !real) return Size(expr->bits);
  if (op == kConstant) {
    const double number = expr->real();
    if (number != std::floor(number) || std::abs(number) > 0x1p53) return std::nullopt;
    return Size(static_cast<int64_t>(number));
  }
  if (op == kCast || (op >= kFloor && op <= kRound)) return AsSize(expr[0]);
  const bool arithmetic = op == kNegate || op == kAbs || (op >= kAdd && op <= kMax);
  if (!arithmetic) return std::nullopt;
  const std::optional<Size> a = AsSize(expr[0]);
  if (!a) return std::nullopt;
  if (op == kNegate || op == kAbs) return op == kAbs ? Max(*a, 0 - *a) : 0 - *a;
  const std::optional<Size> b = AsSize(expr[1]);
  if (!b || (real && op == kDiv && (!AtMost(1, *b) || *a % *b != 0))) return std::nullopt;
  return op == kMul ? *a * *b : Size(ir::Make(op, {*a, *b}));
}

}  // namespace

Size::Size(const ir::Expr& size) {
  Require(size->size <= kMaxSizeNodes, "a shape is too long an expression of the open dimensions");
  const ir::Expr simple = ir::Facts().Simplify(size);
  if (!HasDimension(simple)) {
    constant_ = ir::Evaluate(simple, {});
    return;
  }
  open_ = simple;
  if (!ir::Facts().Bounds(open_).modest()) Refuse("the size %s is too large", Text(*this));
}

Size Size::Of(ir::Op op, const Size& a, const Size& b) {
  if (!a.open() && !b.open()) {
    return op == ir::Op::kMul ? ir::SaturatingProduct(a.constant_, b.constant_)
                              : Apply(op, ir::Type::kI64, a.constant_, b.constant_);
  }
  const auto reach = [](const Size& size) {
    return std::max(std::fabs(size.least()), std::fabs(size.most()));
  };
  // The normal form would wrap.
  if (op == ir::Op::kMul && reach(a) * reach(b) > 0x1p60)
    Refuse("the product of %s and %s is too large", Text(a), Text(b));
  return Size(ir::Make(op, {a, b}));
}

int64_t Size::least() const { return open() ? ir::Facts().Bounds(open_).min : constant_; }
int64_t Size::most() const { return open() ? ir::Facts().Bounds(open_).max : constant_; }

int64_t Size::Fixed(std::string_view what) const {
  if (open())
    Refuse("its %s must be a constant, not %s; give that dimension one size", what, Text(*this));
  return constant_;
}

bool Size::IsNegative() const {
  if (least() < 0 && most() >= 0)
    Refuse("%s may be negative at only some sizes; give a narrower range", Text(*this));
  return most() < 0;
}

bool operator==(const Size& a, const Size& b) {
  if (!a.open() || !b.open()) return a.open() == b.open() && a.constant_ == b.constant_;
  return a.open_ == b.open_ || Flattened(a.open_) == Flattened(b.open_);
}

bool AtMost(const Size& a, const Size& b) {
  if (!a.open() && !b.open()) return a.most() <= b.least();
  return ir::Facts().Proves(ir::LessEqual(a, b));
}

std::optional<Size> AsSize(const ir::Expr& expr) {
  if (IsSize(expr)) return Size(expr);
  const std::optional<Size> size = ExactValue(expr);
  const ir::Interval held = WholeNumbers(expr->type);
  return size && size->least() >= held.min && size->most() <= held.max ? size : std::nullopt;
}

std::string Text(const Size& size) {
  if (!size.open()) return absl::StrCat(size.most());
  std::vector<ir::Dimension> marks(ir::kMostOpenDimensions);
  for (int id = 0; id < std::ssize(marks); ++id) marks[id].name = MarkOf(id);
  return ir::PrintSize(size, marks);
}

std::string Spell(std::string message, absl::Span<const ir::Dimension> dimensions) {
  std::vector<std::string> ranges;
  for (int id = 0; id < std::ssize(dimensions); ++id) {
    const auto& [name, range] = dimensions[id];
    if (absl::StrReplaceAll({{MarkOf(id), name}}, &message) > 0)
      ranges.push_back(absl::StrCat(name, " is ", ir::RangeText(range)));
  }
  return ranges.empty() ? message : absl::StrCat(message, " (", absl::StrJoin(ranges, ", "), ")");
}

}  // namespace hone::onnx
