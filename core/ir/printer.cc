#include "core/ir/printer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ir/sizes.h"

namespace hone::ir {
namespace {

constexpr int kLoosest = 1;
constexpr int kComparison = 4;
constexpr int kUnary = 11;

struct Spelling {
  Op op;
  std::string_view text;
  int precedence = 0;  // None for a function.
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {Op::kSelect, "?", kLoosest},
    {Op::kOr, "||", 2},
    {Op::kAnd, "&&", 3},
    {Op::kEqual, "==", kComparison},
    {Op::kNotEqual, "!=", kComparison},
    {Op::kLess, "<", kComparison},
    {Op::kLessEqual, "<=", kComparison},
    {Op::kBitOr, "|", 5},
    {Op::kBitXor, "^", 6},
    {Op::kBitAnd, "&", 7},
    {Op::kShiftLeft, "<<", 8},
    {Op::kShiftRight, ">>", 8},
    {Op::kAdd, "+", 9},
    {Op::kSub, "-", 9},
    {Op::kMul, "*", 10},
    {Op::kDiv, "/", 10},
    {Op::kMod, "%", 10},
    {Op::kNot, "!", kUnary},
    {Op::kNegate, "-", kUnary},
    {Op::kPad, "pad"},
    {Op::kChecked, "checked"},
    {Op::kMin, "min"},
    {Op::kMax, "max"},
    {Op::kPow, "pow"},
    {Op::kAbs, "abs"},
    {Op::kExp, "exp"},
    {Op::kLog, "log"},
    {Op::kSqrt, "sqrt"},
    {Op::kErf, "erf"},
    {Op::kTanh, "tanh"},
    {Op::kFloor, "floor"},
    {Op::kCeil, "ceil"},
    {Op::kRound, "round"},
    {Op::kSin, "sin"},
    {Op::kCos, "cos"},
    {Op::kFma, "fma"},
    {Op::kShuffle, "shuffle"},
    {Op::kDot, "dot"},
});

Spelling SpellingOf(Op op) {
  const auto* found = std::ranges::find(kSpellings, op, &Spelling::op);
  return found == kSpellings.end() ? Spelling{op, "?"} : *found;
}

std::string PrintConstant(const Expr& constant) {
  if (constant->type == Type::kBool) return constant->bits != 0 ? "true" : "false";
  if (constant->type == Type::kU64) return absl::StrCat(static_cast<uint64_t>(constant->bits));
  if (!IsFloat(constant->type)) return absl::StrCat(constant->bits);
  std::array<char, 32> digits;
  const std::to_chars_result end =
      constant->type == Type::kF64
          ? std::to_chars(digits.begin(), digits.end(), constant->real())
          : std::to_chars(digits.begin(), digits.end(), static_cast<float>(constant->real()));
  const std::string text(digits.begin(), end.ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

struct ExprPrinter {
  template <typename... Pieces>
  void Append(const Pieces&... pieces) {
    absl::StrAppend(&text, pieces...);
  }

  void List(absl::Span<const Expr> args) {
    for (const Expr& arg : args) {
      if (&arg != args.data()) Append(", ");
      Write(arg);
    }
  }

  void Call(const std::string& function, const Expr& expr) {
    Append(function, "(");
    List(expr->args);
    Append(")");
  }

  // Index arithmetic has `i + r * -1 + -2` for what people write as `i - r - 2`.
  bool Subtraction(const Expr& term, int level) {
    const bool scaled = term->op == Op::kMul;
    const int64_t factor = AsInteger(scaled ? term[1] : term).value_or(0);
    if (factor >= 0) return false;
    Append(" - ");
    if (scaled) Write(term[0], level + 1);
    if (!scaled || factor != -1) Append(scaled ? " * " : "", -static_cast<uint64_t>(factor));
    return true;
  }

  void Operator(const Expr& expr, const Spelling& spelling) {
    const int level = spelling.precedence;
    const std::string symbol(spelling.text);
    if (level == kUnary) {
      Append(symbol);
      return Write(expr[0], level + 1);
    }
    Write(expr[0], level == kLoosest || level == kComparison ? level + 1 : level);
    if (expr->op == Op::kAdd && expr->type == Type::kI64 && Subtraction(expr[1], level)) return;
    Append(" ", symbol, " ");
    Write(expr[1], level + 1);
    if (expr->op != Op::kSelect) return;
    Append(" : ");
    Write(expr[2]);
  }

  // Parenthesised if it binds less tightly than `context`.
  void Write(const Expr& expr, int context = kLoosest) {
    switch (expr->op) {
      case Op::kConstant:
        return Append(PrintConstant(expr));
      case Op::kVariable:
        return Append(variable(expr->id));
      case Op::kDimension:
        return Append(dimensions[expr->id].name);
      case Op::kPartial:
        return Append(expr->id == 0 ? "a" : "b", ".", expr->component);
      case Op::kRead:
        Append(tensor(expr->id), "[");
        List(expr->args);
        return expr->component == 0 ? Append("]") : Append("].", expr->component);
      case Op::kLoad: {
        Append(tensor(expr->id), "[");
        Write(expr[0]);
        const Expr& mask = expr[1]->op == Op::kBroadcast ? expr[1][0] : expr[1];
        if (!IsTrue(mask)) {
          Append(" if ");
          Write(expr[1]);
        }
        return Append("]");
      }
      case Op::kCast:
        return Call(std::string(Name(expr->type)), expr);
      case Op::kRamp:
        return Call(absl::StrCat("ramp", expr->lanes), expr);
      case Op::kBroadcast:
        return Call(absl::StrCat("x", expr->lanes), expr);
      case Op::kSwap:
        return Call(absl::StrCat("swap", expr->id), expr);
      default:
        break;
    }
    const Spelling spelling = SpellingOf(expr->op);
    if (spelling.precedence == 0) return Call(std::string(spelling.text), expr);
    if (spelling.precedence < context) Append("(");
    Operator(expr, spelling);
    if (spelling.precedence < context) Append(")");
  }

  Namer variable;
  Namer tensor;
  absl::Span<const Dimension> dimensions;
  std::string text;
};

std::string PrintList(const Program& program, const Stage& stage, absl::Span<const Expr> list) {
  return absl::StrJoin(list, ", ", [&](std::string* text, const Expr& expr) {
    *text += Print(program, stage, expr);
  });
}

std::string PrintAxes(const Program& program, const Stage& stage, absl::Span<const Axis> axes) {
  return absl::StrJoin(axes, ", ", [&](std::string* text, const Axis& axis) {
    absl::StrAppend(text, axis.name, " < ", Print(program, stage, axis.extent));
  });
}

// The language's name for a reduction, if it has one.
std::string_view ReductionName(const Reduction& reduction) {
  const Expr& combiner = reduction.combiner[0];
  if (reduction.combiner.size() > 1 || combiner->depth != 2) return "";
  if (combiner->op == Op::kAdd) return "sum";
  if (combiner->op == Op::kMul) return "prod";
  if (combiner->op == Op::kMax || combiner->op == Op::kOr) return "max";
  return combiner->op == Op::kMin || combiner->op == Op::kAnd ? "min" : "";
}

std::string PrintDefinition(const Program& program, const Stage& stage) {
  const std::string types =
      absl::StrJoin(stage.types, ", ", [](std::string* text, Type type) { *text += Name(type); });
  const std::string head = absl::StrCat(stage.role == Role::kOutput ? "" : "let ", stage.name, "[",
                                        PrintAxes(program, stage, stage.axes), "]: ", types, " = ");
  if (stage.role == Role::kTable) return head + "[" + PrintList(program, stage, stage.table) + "]";
  const std::string values = PrintList(program, stage, stage.values);
  if (!stage.reduction) return head + values;
  const std::string terms =
      absl::StrCat("[", PrintAxes(program, stage, stage.reduction->axes), "](", values, ")");
  const std::string name(ReductionName(*stage.reduction));
  if (!name.empty()) return head + name + terms;
  return absl::StrCat(head, "fold", terms, " from (",
                      PrintList(program, stage, stage.reduction->identity), ") by (",
                      PrintList(program, stage, stage.reduction->combiner), ")");
}

}  // namespace

std::string Print(const Expr& expr, Namer variable, Namer tensor,
                  absl::Span<const Dimension> dimensions) {
  ExprPrinter printer{variable, tensor, dimensions};
  printer.Write(expr);
  return std::move(printer.text);
}

std::string PrintSize(const Expr& size, absl::Span<const Dimension> dimensions) {
  const auto unnamed = [](int) { return std::string(); };
  return Print(size, unnamed, unnamed, dimensions);
}

std::string PrintShape(absl::Span<const Expr> shape, absl::Span<const Dimension> dimensions) {
  return absl::StrJoin(shape, ", ", [&](std::string* text, const Expr& extent) {
    *text += PrintSize(extent, dimensions);
  });
}

std::string Print(const Program& program, const Stage& stage, const Expr& expr) {
  return Print(
      expr, [&](int id) { return stage.axis(id).name; },
      [&](int id) { return program.stages[id].name; }, program.dimensions);
}

std::string Print(Type type, absl::Span<const int64_t> shape) {
  return absl::StrCat(std::string(Name(type)), "[", absl::StrJoin(shape, ", "), "]");
}

std::string Print(const Program& program) {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (int id : program.parameters) {
    const Stage& stage = program.stages[id];
    (stage.role == Role::kOutput ? outputs : inputs)
        .push_back(absl::StrCat(stage.name, stage.role == Role::kConstantInput ? ": const " : ": ",
                                std::string(Name(stage.types[0])), "[",
                                PrintShape(Extents(stage), program.dimensions), "]"));
  }
  std::string text;
  for (const auto& [name, range] : program.dimensions)
    absl::StrAppend(&text, "# ", name, "=", RangeText(range), "\n");
  absl::StrAppend(&text, "kernel ", program.name, "(", absl::StrJoin(inputs, ", "), ") -> (",
                  absl::StrJoin(outputs, ", "), ") {\n");
  for (int id : TopologicalOrder(program)) {
    const Stage& stage = program.stages[id];
    if (stage.computed() || stage.role == Role::kTable)
      absl::StrAppend(&text, "  ", PrintDefinition(program, stage), "\n");
  }
  return text + "}\n";
}

}  // namespace hone::ir
