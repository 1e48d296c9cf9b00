#include "core/emit/gpu/expressions.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/emit/gpu/fields.h"
#include "core/ir/arithmetic.h"

namespace hone::emit {
namespace {

using absl::Substitute;
using ir::Expr;
using ir::Op;
using ir::Type;

// Compilers limit how deep brackets go.
constexpr int kMaxNesting = 16;

std::string NameOf(Type type) { return std::string(ir::Name(type)); }
std::string CastTo(Type type, const std::string& value) {
  return Substitute("(($0)$1)", NameOf(type), value);
}

// Where C has an operator or a function that does just what the IR says.
const char* Spelling(Op op) {
  static constexpr std::pair<Op, const char*> kSpellings[] = {
      {Op::kAdd, "+"},     {Op::kSub, "-"},        {Op::kMul, "*"},     {Op::kDiv, "/"},
      {Op::kMod, "%"},     {Op::kBitAnd, "&"},     {Op::kBitOr, "|"},   {Op::kBitXor, "^"},
      {Op::kAnd, "&&"},    {Op::kOr, "||"},        {Op::kEqual, "=="},  {Op::kNotEqual, "!="},
      {Op::kLess, "<"},    {Op::kLessEqual, "<="}, {Op::kMin, "min"},   {Op::kMax, "max"},
      {Op::kPow, "pow"},   {Op::kAbs, "fabs"},     {Op::kExp, "exp"},   {Op::kLog, "log"},
      {Op::kSqrt, "sqrt"}, {Op::kErf, "erf"},      {Op::kTanh, "tanh"}, {Op::kFloor, "floor"},
      {Op::kCeil, "ceil"}, {Op::kRound, "rint"},   {Op::kSin, "sin"},   {Op::kCos, "cos"},
      {Op::kFma, "fma"},   {Op::kNegate, "-"}};
  return std::ranges::find(kSpellings, op, &std::pair<Op, const char*>::first)->second;
}

std::string Infix(Op op, const std::string& left, const std::string& right) {
  return Substitute("($0 $1 $2)", left, Spelling(op), right);
}

bool IsComparison(Op op) { return op >= Op::kEqual && op <= Op::kLessEqual; }

}  // namespace

std::string BufferName(int id) { return absl::StrCat("b", id); }
std::string VariableName(int id) { return absl::StrCat("v", id); }
std::string DimensionName(int id) { return absl::StrCat("n", id); }
std::string StoredType(Type type) { return NameOf(type == Type::kBool ? Type::kU8 : type); }

std::string PrintConstant(const Expr& constant) {
  const Type type = constant->type;
  if (!ir::IsFloat(type)) {
    const int64_t value = constant->bits;
    const bool small = value > INT32_MIN && value <= INT32_MAX;
    if (small && (type == Type::kI32 || type == Type::kI64))
      return value < 0 ? absl::StrCat("(", value, ")") : absl::StrCat(value);
    return CastTo(
        type, small ? absl::StrCat(value) : absl::StrFormat("%#xUL", static_cast<uint64_t>(value)));
  }
  const double value = constant->real();
  if (ir::IsHalf(type))
    return CastTo(type, absl::StrCat(ir::EncodeHalf(type, static_cast<float>(value))));
  if (!std::isfinite(value))
    return CastTo(type, Substitute("($0.0f / 0.0f)", std::isnan(value) ? 0 : value < 0 ? -1 : 1));
  return absl::StrFormat("(%a%s)", value, type == Type::kF32 ? "f" : "");
}

ExpressionPrinter::ExpressionPrinter(const lower::LoopProgram& program,
                                     const lower::Statement& statement, const ir::Facts& facts,
                                     std::string indent, std::string& text, int& temporaries)
    : program_(program),
      facts_(facts),
      indent_(std::move(indent)),
      text_(text),
      temporaries_(temporaries) {
  for (const Expr* expr : {&statement.value, &statement.index, &statement.mask}) {
    if (expr->defined()) CountUses(*expr);
  }
}

void ExpressionPrinter::CountUses(const Expr& expr) {
  if (++uses_[expr] > 1) return;
  for (const Expr& arg : expr->args) CountUses(arg);
}

Type ExpressionPrinter::TypeOf(const Expr& expr) const {
  const bool fits = expr->type == Type::kI64 && facts_.Bounds(expr).within(-INT32_MAX, INT32_MAX);
  return fits ? Type::kI32 : expr->type;
}

std::string ExpressionPrinter::Print(const Expr& expr) {
  if (expr->op == Op::kConstant) return PrintConstant(expr);
  if (expr->op == Op::kVariable) return VariableName(expr->id);
  if (expr->op == Op::kDimension) return DimensionName(expr->id);
  if (const auto known = names_.find(expr); known != names_.end()) return known->second;
  const std::string value = Operation(expr);
  const bool stands_alone =
      uses_[expr] > 1 || expr->op == Op::kChecked || expr->depth % kMaxNesting == 0;
  return stands_alone ? Define(expr, value) : value;
}

std::string ExpressionPrinter::Name(const Expr& expr) {
  const std::string value = Print(expr);
  return expr->args.empty() || names_.contains(expr) ? value : Define(expr, value);
}

std::string ExpressionPrinter::Define(const Expr& expr, const std::string& value) {
  const std::string name = absl::StrCat("t", temporaries_++);
  absl::SubstituteAndAppend(&text_, "$0const $1 $2 = $3;\n", indent_, NameOf(TypeOf(expr)), name,
                            value);
  return names_[expr] = name;
}

std::string ExpressionPrinter::As(Type type, const Expr& expr) {
  return TypeOf(expr) == type ? Print(expr) : CastTo(type, Print(expr));
}

std::string ExpressionPrinter::Operation(const Expr& expr) {
  const Type type = TypeOf(expr);
  switch (expr->op) {
    case Op::kLoad: {
      std::string element = Substitute("$0[$1]", BufferName(expr->id), Print(expr[0]));
      if (type == Type::kBool) element = Substitute("($0 != 0)", element);
      if (ir::IsTrue(expr[1])) return element;
      return Substitute("($0 ? $1 : $2)", Print(expr[1]), element, CastTo(type, "0"));
    }
    case Op::kChecked:
      return CastTo(type, Substitute("checked($0, $1, $2, failed, $3)", Print(expr[0]),
                                     Print(expr[1]), Print(expr[2]), expr->id + 1));
    case Op::kSelect:
      return Substitute("($0 ? $1 : $2)", Print(expr[0]), As(type, expr[1]), As(type, expr[2]));
    case Op::kCast:
      return Conversion(expr);
    case Op::kNot:
      return Substitute("(!$0)", Print(expr[0]));
    case Op::kAnd:
    case Op::kOr:
      return Infix(expr->op, Print(expr[0]), Print(expr[1]));
    default:
      break;
  }
  if (IsComparison(expr->op)) return Infix(expr->op, Print(expr[0]), Print(expr[1]));
  if (ir::IsFloat(type)) return OnFloats(expr);
  const bool is_narrow =
      std::ranges::all_of(expr->args, [&](const Expr& arg) { return TypeOf(arg) == type; });
  return is_narrow || type == expr->type ? OnIntegers(expr, type)
                                         : CastTo(type, OnIntegers(expr, expr->type));
}

std::string ExpressionPrinter::Conversion(const Expr& cast) {
  const Type from = cast[0]->type;
  const Type to = TypeOf(cast);
  if (ir::IsHalf(from) || ir::IsHalf(to))
    return Substitute("$0_to_$1($2)", NameOf(from), NameOf(to), Print(cast[0]));
  if (to == Type::kBool) return Substitute("($0 != 0)", Print(cast[0]));
  if (std::optional<std::string> field = PrintField(program_, cast)) return *std::move(field);
  // A GPU converts at an eighth of the rate at which it adds. Around 1.5 * 2^23, floats are
  // integers.
  if (to == Type::kF32 && from != Type::kU64 && ir::IsInteger(from) &&
      facts_.Bounds(cast[0]).within(-(1 << 22), 1 << 22))
    return Substitute("(f32_of_bits(0x4b400000 + $0) - 0x1.8p23f)", As(Type::kI32, cast[0]));
  if (!ir::IsFloat(from) || ir::IsFloat(to)) return CastTo(to, Print(cast[0]));
  const double end = std::ldexp(1, ir::Bits(to) - ir::IsSigned(to));
  return CastTo(
      to,
      Substitute("($0 != $0 ? 0 : $0 <= $1 ? $2 : $0 >= $3 ? $4 : $5)", Name(cast[0]),
                 PrintConstant(ir::Real(from, ir::IsSigned(to) ? -end : 0)),
                 PrintConstant(ir::Integer(to, ir::Lowest(to))), PrintConstant(ir::Real(from, end)),
                 PrintConstant(ir::Integer(to, ir::Highest(to))), CastTo(to, Name(cast[0]))));
}

std::string ExpressionPrinter::OnFloats(const Expr& expr) {
  std::vector<std::string> args;
  args.reserve(expr->args.size());
  for (const Expr& arg : expr->args) args.push_back(Print(arg));
  if (expr->op <= Op::kDiv) return Infix(expr->op, args[0], args[1]);
  if (expr->op == Op::kNegate) return Substitute("(-$0)", args[0]);
  const bool is_extreme = expr->op == Op::kMin || expr->op == Op::kMax;
  return Substitute("$0$1($2)", Spelling(expr->op), is_extreme ? "_" + NameOf(expr->type) : "",
                    absl::StrJoin(args, ", "));
}

// In `type`, which holds the operands and the result.
std::string ExpressionPrinter::OnIntegers(const Expr& expr, Type type) {
  // Only unsigned arithmetic may wrap; an index that was narrowed is known not to.
  const Type wrapping = type != expr->type ? type : ir::Bytes(type) == 8 ? Type::kU64 : Type::kU32;
  const auto wrap = [&](const std::string& value) {
    return wrapping == type ? value : CastTo(type, value);
  };
  switch (expr->op) {
    case Op::kDiv:
    case Op::kMod:
      return Division(expr, type);
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return Shift(expr, type);
    case Op::kMin:
    case Op::kMax:
      return CastTo(type, Substitute("($0 $2 $1 ? $0 : $1)", Name(expr[0]), Name(expr[1]),
                                     expr->op == Op::kMin ? "<" : ">"));
    case Op::kAbs: {
      const std::string value = Name(expr[0]);
      return CastTo(type, Substitute("($0 < 0 ? 0 - $1 : $1)", value, CastTo(wrapping, value)));
    }
    case Op::kNegate:
      return wrap(Substitute("(0 - $0)", As(wrapping, expr[0])));
    default:
      return wrap(Infix(expr->op, As(wrapping, expr[0]), As(wrapping, expr[1])));
  }
}

std::string ExpressionPrinter::Division(const Expr& expr, Type type) {
  const bool quotient = expr->op == Op::kDiv;
  const int64_t divisor = ir::AsInteger(expr[1]).value_or(0);
  if (divisor > 0 && std::has_single_bit<uint64_t>(divisor)) {
    return CastTo(
        type, quotient
                  ? Substitute("($0 >> $1)", As(type, expr[0]), std::countr_zero<uint64_t>(divisor))
                  : Infix(Op::kBitAnd, As(type, expr[0]), PrintConstant(divisor - 1)));
  }
  if (facts_.Bounds(expr[0]).min >= 0 && facts_.Bounds(expr[1]).min > 0) {
    const Type natural = ir::Bytes(type) == 8 ? Type::kU64 : Type::kU32;
    return CastTo(type, Infix(expr->op, As(natural, expr[0]), As(natural, expr[1])));
  }
  return CastTo(type,
                Substitute("$0_$1($2, $3)", quotient ? "div" : "mod",
                           ir::IsSigned(type) ? "i64" : "u64", Print(expr[0]), Print(expr[1])));
}

std::string ExpressionPrinter::Shift(const Expr& expr, Type type) {
  const bool left = expr->op == Op::kShiftLeft;
  const Type shifted = !left ? type : ir::Bytes(type) == 8 ? Type::kU64 : Type::kU32;
  const std::string value = CastTo(shifted, Name(expr[0]));
  const std::string count = Name(expr[1]);
  const std::string result = Substitute("($0 $1 $2)", value, left ? "<<" : ">>", count);
  const int bits = ir::Bits(type);
  if (facts_.Bounds(expr[1]).within(0, bits - 1)) return CastTo(type, result);
  return CastTo(
      type,
      Substitute("((u64)$0 < $1 ? $2 : $3)", count, bits, result,
                 left || !ir::IsSigned(type) ? "0" : Substitute("$0 >> $1", value, bits - 1)));
}

}  // namespace hone::emit
