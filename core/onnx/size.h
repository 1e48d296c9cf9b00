// An integer of shape arithmetic: a constant, or an expression of the open dimensions.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "core/ir/program.h"

namespace hone::onnx {

// A comparison is true if it is proved for the whole of the ranges, so one that is false may still
// hold at some sizes. There is no `<`, since its opposite would not be `>=`.
class Size {
 public:
  Size() = default;
  Size(std::integral auto value) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  // From an ir::IsSize expression. Refuses one that is too large to reason about.
  explicit Size(const ir::Expr& size);

  operator ir::Expr() const {  // NOLINT(google-explicit-constructor)
    return open() ? open_ : ir::Expr(constant_);
  }

  bool open() const { return open_.defined(); }
  // Bounds, which an open size may not reach.
  int64_t least() const;
  int64_t most() const;
  // Its one value. An open size is refused, as the node's `what`.
  int64_t Fixed(std::string_view what) const;
  // Refuses a size that is negative in only a part of the ranges.
  bool IsNegative() const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b) { return Of(ir::Op::kAdd, a, b); }
  friend Size operator-(const Size& a, const Size& b) { return Of(ir::Op::kSub, a, b); }
  // A product of constants saturates.
  friend Size operator*(const Size& a, const Size& b) { return Of(ir::Op::kMul, a, b); }
  // These two round down, as the IR's do.
  friend Size operator/(const Size& a, const Size& b) { return Of(ir::Op::kDiv, a, b); }
  friend Size operator%(const Size& a, const Size& b) { return Of(ir::Op::kMod, a, b); }
  friend Size Min(const Size& a, const Size& b) { return Of(ir::Op::kMin, a, b); }
  friend Size Max(const Size& a, const Size& b) { return Of(ir::Op::kMax, a, b); }

 private:
  static Size Of(ir::Op op, const Size& a, const Size& b);

  int64_t constant_ = 0;
  ir::Expr open_;  // In the normal form of Facts::Simplify.
};

bool AtMost(const Size& a, const Size& b);
inline Size DivideUp(const Size& a, const Size& b) { return (a - 1) / b + 1; }

// The size that an expression of any type equals, if that is plain: its casts and its arithmetic
// neither wrap nor round.
std::optional<Size> AsSize(const ir::Expr& expr);

// For a message. Each dimension is a mark, which Spell replaces.
std::string Text(const Size& size);
// `message` with the dimensions' names, and then the ranges of those that it mentions.
std::string Spell(std::string message, absl::Span<const ir::Dimension> dimensions);

}  // namespace hone::onnx
