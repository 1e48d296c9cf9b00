#include "core/language/translator.h"

#include <utility>

#include "core/ir/arithmetic.h"
#include "core/language/literal.h"
#include "core/language/scope.h"
#include "core/language/source.h"

namespace hone::language {
namespace {

using ir::Expr;
using ir::Op;
using ir::Type;
using Kind = Syntax::Kind;
using Typing = Syntax::Typing;

Type DefaultType(Typing typing) { return typing == Typing::kAnyFloat ? Type::kF32 : Type::kI64; }

Expr Convert(Type type, const Expr& value) {
  // Widening a 16-bit float and narrowing it again changes nothing.
  if (IsHalf(type) && value->op == Op::kCast && value[0]->type == type) return value[0];
  if (value->type == type) return value;
  return Fold(Cast(type, IsHalf(type) ? Convert(Type::kF32, value) : value));
}

Expr Widen(const Expr& value) { return Convert(ComputeType(value->type), value); }

// `op` as it applies to `type`. Fails if it does not.
Op OpFor(const Syntax& node, Type type) {
  const Op op = node.op;
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) Fail(node.word, "`%s` takes %s, not %s", node.word, what, Name(type));
  };
  if (op == Op::kEqual || op == Op::kNotEqual || op == Op::kSelect) return op;
  if (type == Type::kBool) {
    if (op == Op::kBitAnd || op == Op::kMin) return Op::kAnd;
    if (op == Op::kBitOr || op == Op::kMax) return Op::kOr;
    if (op == Op::kBitXor) return Op::kNotEqual;
  }
  if (op >= Op::kAnd && op <= Op::kNot) {
    require(type == Type::kBool, "bool");
  } else if (op == Op::kMod || (op >= Op::kBitAnd && op <= Op::kShiftRight)) {
    require(IsInteger(type), "integers");
  } else if (op == Op::kPow || op >= Op::kExp) {
    require(IsFloat(type), "floats");
  } else {
    require(type != Type::kBool, "numbers");
  }
  return op;
}

void CheckOpenArithmetic(const Syntax& node, const Expr& operation) {
  if (operation->size > kMaxProofSize) Fail(node.word, "this shape of open dimensions is too long");
  if ((node.op == Op::kDiv || node.op == Op::kMod) && ir::Facts().Bounds(operation[1]).min <= 0)
    Fail(node.word, "the shape divides by %s, which is not positive at every size",
         Excerpt(node.args[1]->text));
  if (!ir::Facts().Bounds(operation).modest())
    Fail(node.word, "the shape is too large: %s overflows", Excerpt(node.text));
}

// A shape that wrapped round, or divided by zero, is a mistake even where it looks valid.
void CheckShapeArithmetic(const Syntax& node, const Expr& operation) {
  const std::optional<int64_t> a = AsInteger(operation[0]);
  const std::optional<int64_t> b = AsInteger(operation->args.back());
  if (HasDimension(operation) && IsSize(operation)) return CheckOpenArithmetic(node, operation);
  if (!a || !b) return;
  if ((node.op == Op::kDiv || node.op == Op::kMod) && *b == 0)
    Fail(node.word, "the shape divides by %s, which is 0", Excerpt(node.args[1]->text));
  int64_t result = 0;
  if ((node.op == Op::kAdd && __builtin_add_overflow(*a, *b, &result)) ||
      (node.op == Op::kSub && __builtin_sub_overflow(*a, *b, &result)) ||
      (node.op == Op::kMul && __builtin_mul_overflow(*a, *b, &result)) ||
      (node.op == Op::kShiftLeft &&
       (*b < 0 || *b > 62 || __builtin_mul_overflow(*a, int64_t{1} << *b, &result))))
    Fail(node.word, "the shape is too large: %s overflows", Excerpt(node.text));
}

}  // namespace

void CheckSize(const Expr& expr, std::string_view place) {
  if (expr->depth > ir::kMaxDepth || expr->size > ir::kMaxSize)
    Fail(place,
         "this expression is too large (over %d operations, or nested over %d deep); split it "
         "with `let`",
         ir::kMaxSize, ir::kMaxDepth);
}

Expr Translator::Stored(const Syntax& value, std::string_view tensor, std::optional<Type> type) {
  const Typed result = Translate(value, type);
  if (type && result.type != *type)
    Fail(value.text, "%s holds %s, but this is %s; convert it with %s(...)", tensor, Name(*type),
         Name(result.type), Name(*type));
  return Convert(result.type, result.draft);
}

Expr Translator::Extent(const Syntax& extent) {
  in_shape_ = true;
  Expr value = Index(extent, "an extent");
  in_shape_ = false;
  return value;
}

Translator::Typed Translator::Translate(const Syntax& node, std::optional<Type> met) {
  if (in_shape_ && (node.kind == Kind::kIndex || node.kind == Kind::kRead ||
                    node.kind == Kind::kPad || node.kind == Kind::kReduction))
    Fail(node.text, "a shape may use only dimensions and numbers, not `%s`", Excerpt(node.text));
  Typed result = TranslateNode(node, met.value_or(DefaultType(node.typing)));
  CheckSize(result.draft, node.word);
  return result;
}

Translator::Typed Translator::TranslateNode(const Syntax& node, Type literal_type) {
  switch (node.kind) {
    case Kind::kLiteral: {
      if (node.typing == Typing::kFixed) return {ir::Boolean(node.word == "true"), Type::kBool};
      const std::optional<Expr> value = LiteralAs(node, literal_type);
      if (!value) Fail(node.text, "%s does not fit %s", Excerpt(node.text), Name(literal_type));
      return {*value, literal_type};
    }
    case Kind::kIndex:
      return {ir::Variable(node.variable), Type::kI64};
    case Kind::kDimension:
      return {names_.dimensions.at(node.word), Type::kI64};
    case Kind::kRead: {
      const Expr read = Read(node, /*checked=*/true);
      return {Widen(read), read->type};
    }
    case Kind::kPad:
      return Pad(node);
    case Kind::kCast:
      return Cast(node);
    case Kind::kReduction:
      return Reduction(node, literal_type);
    default:
      return Operation(node, literal_type);
  }
}

// A literal keeps its digits in f64(0.1) or u64(18446744073709551615), and is converted like any
// other value in i32(2.5) or u8(-1).
Translator::Typed Translator::Cast(const Syntax& node) {
  const Syntax& operand = *node.args[0];
  std::optional<Type> met;
  if (operand.typing == Typing::kAnyFloat && node.type == Type::kF64) met = node.type;
  if (operand.kind == Kind::kLiteral && LiteralAs(operand, node.type)) met = node.type;
  return {Widen(Convert(node.type, Translate(operand, met).draft)), node.type};
}

Translator::Typed Translator::Operation(const Syntax& node, Type literal_type) {
  std::vector<Expr> args;
  if (node.op == Op::kSelect) args.push_back(Condition(*node.args[0]));
  const Syntax& first = *node.args[args.size()];
  const Syntax& last = *node.args.back();

  // The operand with a type of its own goes first, and gives it to the other.
  const bool last_leads = first.typing < last.typing;
  const Typed leader =
      Translate(last_leads ? last : first,
                node.typing == Typing::kFixed ? std::nullopt : std::optional<Type>(literal_type));
  const Op op = OpFor(node, leader.type);
  args.push_back(leader.draft);
  if (&first != &last) {
    const Typed other = Translate(last_leads ? first : last, leader.type);
    if (other.type != leader.type)
      Fail(node.word, "`%s` has operands of types %s and %s; convert one with a cast", node.word,
           Name((last_leads ? other : leader).type), Name((last_leads ? leader : other).type));
    args.insert(args.end() - (last_leads != node.flipped), other.draft);
  }
  const Expr operation = Make(op, std::move(args));
  if (in_shape_) CheckShapeArithmetic(node, operation);
  return {Fold(operation), operation->type == Type::kBool ? Type::kBool : leader.type};
}

Translator::Typed Translator::Pad(const Syntax& node) {
  if (node.args[0]->kind != Kind::kRead)
    Fail(node.args[0]->text, "pad takes a tensor's element first, as in `pad(X[i - 1], 0)`");
  const Expr read = Read(*node.args[0], /*checked=*/false);
  const Typed fill = Translate(*node.args[1], read->type);
  if (fill.type != read->type)
    Fail(node.args[1]->text, "%s holds %s, but the fill is %s", node.args[0]->word,
         Name(read->type), Name(fill.type));
  const Expr stored = Convert(fill.type, fill.draft);
  if (stored->op == Op::kConstant && Widen(stored) == fill.draft)
    return {Widen(Make(Op::kPad, {read, stored})), fill.type};
  return {Select(InRange(program_, read), Widen(read), fill.draft), fill.type};
}

Translator::Typed Translator::Reduction(const Syntax& node, Type literal_type) {
  DraftNotes::Reduction reduction{&node, {node.args.begin(), node.args.end() - 1}};
  std::vector<Expr> args;
  args.reserve(node.args.size());
  for (const Syntax* binding : reduction.bindings)
    args.push_back(Index(*binding->args[0], "a bound"));

  const bool finds_position = node.op == Op::kLess;
  const Syntax& term_syntax = *node.args.back();
  const Typed term =
      Translate(term_syntax, finds_position ? DefaultType(term_syntax.typing) : literal_type);
  if (!finds_position) OpFor(node, term.type);
  if (!finds_position && term_syntax.kind == Kind::kReduction && term_syntax.op == node.op) {
    const auto& inner = notes_.reduction(term.draft).bindings;
    reduction.bindings.insert(reduction.bindings.end(), inner.begin(), inner.end());
    args.insert(args.end(), term.draft->args.begin(), term.draft->args.end());
  } else {
    const bool orders_bools = finds_position && term.type == Type::kBool;
    args.push_back(orders_bools ? Convert(Type::kU8, term.draft) : term.draft);
  }
  notes_.reductions.push_back(std::move(reduction));
  const Type type = finds_position ? Type::kI64 : term.type;
  return {ir::Read(ComputeType(type), -static_cast<int>(notes_.reductions.size()), std::move(args)),
          type};
}

Expr Translator::Read(const Syntax& node, bool checked) {
  const auto found = names_.tensors.find(node.word);
  if (found == names_.tensors.end())
    Fail(node.word, "there is no tensor named %s before this point", node.word);
  const int id = found->second;
  if (id == Names::kNotYet) Fail(node.word, "%s is read before it is defined", node.word);
  const ir::Stage& stage = program_.stages[id];
  if (node.args.size() != stage.rank())
    Fail(node.word, "%s has rank %d, but %s has %d %s", node.word, stage.rank(), Excerpt(node.text),
         node.args.size(), node.args.size() == 1 ? "index" : "indices");
  std::vector<Expr> indices;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    indices.push_back(Index(*node.args[axis], "an index"));
    if (!checked) continue;
    indices.back() =
        Checked(indices.back(), stage.axes[axis].extent, static_cast<int>(notes_.sites.size()));
    notes_.sites.push_back({&node, id, axis});
  }
  return ir::Read(stage.types[0], id, std::move(indices));
}

Expr Translator::Condition(const Syntax& node) {
  const Typed condition = Translate(node, Type::kBool);
  if (condition.type != Type::kBool)
    Fail(node.text, "a condition must be bool, not %s", Name(condition.type));
  return condition.draft;
}

Expr Translator::Index(const Syntax& node, std::string_view what) {
  Typed index = Translate(node);
  if (!IsInteger(index.type))
    Fail(node.text, "%s must be an integer, not %s", what, Name(index.type));
  if (index.type == Type::kU64)  // So that a huge one stays huge.
    index.draft = Fold(Min(index.draft, Integer(Type::kU64, Highest(Type::kI64))));
  return Convert(Type::kI64, index.draft);
}

}  // namespace hone::language
