#include "core/language/literal.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/numbers.h"
#include "core/ir/arithmetic.h"

namespace hone::language {
namespace {

using ir::Expr;
using ir::Op;

std::optional<Expr> IntegerAs(const Syntax& literal, ir::Type type) {
  if (literal.typing != Syntax::Typing::kAnyNumber) return std::nullopt;
  const bool hexadecimal = literal.word.find_first_of("xX") == 1;
  const std::string_view digits = literal.word.substr(hexadecimal ? 2 : 0);
  uint64_t size = 0;
  if (std::from_chars(digits.begin(), digits.end(), size, hexadecimal ? 16 : 10).ec != std::errc())
    return std::nullopt;
  const uint64_t most = literal.flipped ? -static_cast<uint64_t>(Lowest(type)) : Highest(type);
  if (size > most) return std::nullopt;
  return Integer(type, static_cast<int64_t>(literal.flipped ? -size : size));
}

}  // namespace

std::optional<Expr> LiteralAs(const Syntax& literal, ir::Type type) {
  if (!IsFloat(type)) return IntegerAs(literal, type);
  double size = 0;
  if (!absl::SimpleAtod({literal.word.data(), literal.word.size()}, &size)) return std::nullopt;
  if (std::isinf(RoundTo(type, size)) && literal.word != "inf") return std::nullopt;
  return Real(ComputeType(type), literal.flipped ? -size : size);
}

Expr Fold(const Expr& expr) {
  const auto constant = [](const Expr& arg) { return arg->op == Op::kConstant; };
  if (expr->op < Op::kSelect || !constant(expr[0])) return expr;
  if (expr->op == Op::kSelect) return expr[IsTrue(expr[0]) ? 1 : 2];
  if (expr->op == Op::kAnd || expr->op == Op::kOr)
    return expr[IsTrue(expr[0]) == (expr->op == Op::kAnd) ? 1 : 0];
  if (!std::ranges::all_of(expr->args, constant)) return expr;
  const ir::Type type = expr[0]->type;
  const ir::Scalar value = expr->op == Op::kCast
                               ? Convert(type, expr->type, expr[0]->bits)
                               : Apply(expr->op, type, expr[0]->bits, expr->args.back()->bits);
  return Expr(ir::Node{.type = expr->type, .bits = value});
}

}  // namespace hone::language
