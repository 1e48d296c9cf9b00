// Expressions: immutable trees that share their parts. One node type serves the IR and the loop
// program.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/ir/type.h"

namespace hone::ir {

// Operands of one operation have one type, unless it says otherwise. f16 and bf16 are storage
// types: they appear only in reads, pads, constants and casts to or from f32. Arithmetic is the
// language's (docs/language.md).
enum class Op : uint8_t {
  kConstant,
  kVariable,  // The i64 index `id`: an axis of the stage, or a loop of the loop program.
  kPartial,   // In a combiner: `component` of the left (`id` 0) or right (`id` 1) operand.
  kRead,      // `component` of stage `id` at the i64 `args`, in range whenever it is evaluated.
  kPad,       // args[0], a kRead that may be out of range, or else args[1].
  kChecked,   // The i64 args[0] if it is in [0, args[1]); else 0, and the call fails with check
              // `id`.
  kSelect,    // args[0] ? args[1] : args[2]. Only the chosen side is evaluated.
  kCast,      // To bool, it is `!= 0`.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,  // Integers only.
  kMin,
  kMax,
  kPow,  // Floats only.
  kBitAnd,
  kBitOr,
  kBitXor,  // Integers only, as are the shifts; a negative count is oversized.
  kShiftLeft,
  kShiftRight,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,  // Booleans. args[1] is evaluated only if args[0] leaves the result open.
  kNot,
  kNegate,
  kAbs,
  kExp,
  kLog,
  kSqrt,
  kErf,
  kTanh,
  kFloor,
  kCeil,
  kRound,
  kSin,
  kCos,  // Floats only.

  // The rest appear only in the loop program, where every operand is evaluated, and where
  // kChecked has a third operand that says whether the check applies.
  kLoad,       // Element args[0] of buffer `id` where the mask args[1] holds; anything elsewhere.
               // A type wider than the buffer's takes in the elements that follow.
  kRamp,       // Lane n is args[0] + n * args[1].
  kBroadcast,  // args[0] in every lane.
  kSwap,       // Lane n is lane n ^ `id` of args[0].
  kFma,        // args[0] * args[1] + args[2], rounded once.
  kShuffle,    // Lane n is lane args[2 + n] of args[0] followed by args[1].
  kDot,        // args[0] plus the products of the integers within each lane of args[1] and args[2],
               // by the target's instruction `id`. A 16-bit lane holds two bytes, of its own sign.

  // In the IR and in the loop program: the i64 size of open dimension `id`, which is from
  // `component` to `bits`. It comes last because the numbers of the others are stored.
  kDimension,
};

struct Node;

class Expr {
 public:
  Expr() = default;
  explicit Expr(Node node);
  Expr(int64_t value);  // NOLINT(google-explicit-constructor): an i64 constant, as in `i + 1`.

  bool defined() const { return node_ != nullptr; }
  const Node* operator->() const { return node_.get(); }
  const Node& operator*() const { return *node_; }
  const Expr& operator[](int position) const;

  // Equality of structure.
  friend bool operator==(const Expr& a, const Expr& b);
  template <typename H>
  friend H AbslHashValue(H state, const Expr& expr) {
    return H::combine(std::move(state), expr.hash());
  }

 private:
  uint64_t hash() const;

  std::shared_ptr<const Node> node_;
};

struct Node {
  Op op = Op::kConstant;
  Type type = Type::kI64;
  int lanes = 1;
  int id = 0;
  int component = 0;
  int64_t bits = 0;  // A constant: an integer as Wrap gives it, or the bits of a double.
  std::vector<Expr> args;

  // Set by Expr's constructor.
  uint64_t hash = 0;  // The same in every process.
  int depth = 1;
  int size = 1;       // Nodes, were none shared; saturates.
  bool open = false;  // Whether one of those is a kDimension.

  double real() const { return std::bit_cast<double>(bits); }
};

inline const Expr& Expr::operator[](int position) const { return node_->args[position]; }

// Passes recurse over expressions, so front ends and inlining keep a stage's within these.
inline constexpr int kMaxDepth = 1024;
inline constexpr int kMaxSize = 1 << 16;

Expr Integer(Type type, int64_t value);  // Or a bool.
Expr Real(Type type, double value);      // `value` must be one that `type` holds; f32 is rounded.
Expr Boolean(bool value);
Expr Zero(Type type);
Expr Variable(int id);
Expr Open(int id, int64_t min, int64_t max);  // A constant if the two are equal.
Expr Partial(Type type, int side, int component);
Expr Read(Type type, int stage, std::vector<Expr> indices, int component = 0);
Expr Checked(Expr index, Expr extent, int check);
Expr Cast(Type type, Expr value);

// Any operation whose type follows from its operands. None of these simplifies.
Expr Make(Op op, std::vector<Expr> args);
inline Expr operator+(const Expr& a, const Expr& b) { return Make(Op::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Make(Op::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Make(Op::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return Make(Op::kDiv, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return Make(Op::kMod, {a, b}); }
inline Expr Min(const Expr& a, const Expr& b) { return Make(Op::kMin, {a, b}); }
inline Expr Max(const Expr& a, const Expr& b) { return Make(Op::kMax, {a, b}); }
inline Expr Less(const Expr& a, const Expr& b) { return Make(Op::kLess, {a, b}); }
inline Expr LessEqual(const Expr& a, const Expr& b) { return Make(Op::kLessEqual, {a, b}); }
inline Expr Equal(const Expr& a, const Expr& b) { return Make(Op::kEqual, {a, b}); }
inline Expr Not(const Expr& a) { return Make(Op::kNot, {a}); }
inline Expr Select(const Expr& condition, const Expr& a, const Expr& b) {
  return Make(Op::kSelect, {condition, a, b});
}

// These two drop an operand that is the constant that changes nothing.
Expr And(const Expr& a, const Expr& b);
Expr Or(const Expr& a, const Expr& b);

// The value of an integer or bool constant.
std::optional<int64_t> AsInteger(const Expr& expr);
inline bool IsTrue(const Expr& expr) { return AsInteger(expr) == 1; }
inline bool IsFalse(const Expr& expr) { return AsInteger(expr) == 0; }

// `expr` with each operand replaced by `change(operand)`; the very same node if none changed.
Expr MapArgs(const Expr& expr, absl::FunctionRef<Expr(const Expr&)> change);

// Applies `change` to every node, operands first.
Expr Rewrite(const Expr& expr, absl::FunctionRef<Expr(const Expr&)> change);

// Calls `visit` on every node, operands first.
void Visit(const Expr& expr, absl::FunctionRef<void(const Expr&)> visit);
bool Contains(const Expr& expr, absl::FunctionRef<bool(const Expr&)> matches);
bool Uses(const Expr& expr, int variable);

bool HasRead(const Expr& expr);
inline bool HasDimension(const Expr& expr) { return expr->open; }

// Whether `expr` is arithmetic on i64 constants and open dimensions alone: + - * / % min max.
bool IsSize(const Expr& expr);

// A check can fail the call, so an expression with one stays even where its value is known.
bool HasCheck(const Expr& expr);

Expr Substitute(const Expr& expr, int variable, const Expr& value);
// Replaces each variable n by values[n], all at once.
Expr Substitute(const Expr& expr, absl::Span<const Expr> values);

}  // namespace hone::ir
