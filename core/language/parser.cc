#include "core/language/parser.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/language/lexer.h"
#include "core/language/source.h"

namespace hone::language {
namespace {

using ir::Op;
using Kind = Syntax::Kind;
using Typing = Syntax::Typing;

constexpr int kMaxNesting = 1000;
constexpr size_t kMaxNodes = 1 << 21;
constexpr size_t kMaxNames = 1 << 16;  // Of kernels, and of one's parameters and statements.
constexpr size_t kMaxDimensions = 256;

struct Word {
  std::string_view text;
  Op op;
  int number = 0;  // An operator's precedence, or a function's count of operands.
  bool flipped = false;
};

constexpr auto kOperators = std::to_array<Word>({
    {"||", Op::kOr, 1},
    {"&&", Op::kAnd, 2},
    {"==", Op::kEqual, 3},
    {"!=", Op::kNotEqual, 3},
    {"<", Op::kLess, 3},
    {"<=", Op::kLessEqual, 3},
    {">", Op::kLess, 3, true},
    {">=", Op::kLessEqual, 3, true},
    {"|", Op::kBitOr, 4},
    {"^", Op::kBitXor, 5},
    {"&", Op::kBitAnd, 6},
    {"<<", Op::kShiftLeft, 7},
    {">>", Op::kShiftRight, 7},
    {"+", Op::kAdd, 8},
    {"-", Op::kSub, 8},
    {"*", Op::kMul, 9},
    {"/", Op::kDiv, 9},
    {"%", Op::kMod, 9},
});

constexpr auto kFunctions = std::to_array<Word>({
    {"max", Op::kMax, 2},
    {"min", Op::kMin, 2},
    {"pow", Op::kPow, 2},
    {"pad", Op::kPad, 2},
    {"abs", Op::kAbs, 1},
    {"exp", Op::kExp, 1},
    {"log", Op::kLog, 1},
    {"sqrt", Op::kSqrt, 1},
    {"erf", Op::kErf, 1},
    {"tanh", Op::kTanh, 1},
    {"floor", Op::kFloor, 1},
    {"ceil", Op::kCeil, 1},
    {"round", Op::kRound, 1},
    {"sin", Op::kSin, 1},
    {"cos", Op::kCos, 1},
});

constexpr auto kReductions = std::to_array<Word>({
    {"sum", Op::kAdd},
    {"prod", Op::kMul},
    {"max", Op::kMax},
    {"min", Op::kMin},
    {"argmin", Op::kLess},
    {"argmax", Op::kLess, 0, true},
});

const Word* Find(absl::Span<const Word> words, std::string_view text) {
  const auto* found = std::ranges::find(words, text, &Word::text);
  return found == words.end() ? nullptr : found;
}

std::optional<ir::Type> FindType(std::string_view name) {
  const auto* found = std::ranges::find(ir::kTypes, name, &ir::TypeInfo::name);
  if (found == ir::kTypes.end()) return std::nullopt;
  return static_cast<ir::Type>(found - ir::kTypes.begin());
}

bool IsKeyword(std::string_view name) {
  return name == "kernel" || name == "let" || name == "const" || name == "inout" || name == "inf" ||
         name == "true" || name == "false";
}

Typing TypingOf(const Syntax& node) {
  if (node.kind != Kind::kOperation && node.kind != Kind::kReduction) return node.typing;
  if (node.op >= Op::kEqual && node.op <= Op::kNot) return Typing::kFixed;
  if (node.kind == Kind::kReduction) return node.args.back()->typing;
  Typing typing =
      node.op == Op::kPow || node.op >= Op::kExp ? Typing::kAnyFloat : Typing::kAnyNumber;
  for (size_t n = node.op == Op::kSelect ? 1 : 0; n < node.args.size(); ++n)
    typing = std::max(typing, node.args[n]->typing);
  return typing;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : rest_(source), token_(NextToken(rest_)) {}

  SourceFile File() && {
    absl::flat_hash_set<std::string_view> names;
    do {
      const std::string_view name = file_.kernels.emplace_back(Kernel()).name;
      if (!names.insert(name).second) Fail(name, "there is already a kernel named %s", name);
      if (names.size() > kMaxNames) Fail(name, "a source may have at most %d kernels", kMaxNames);
    } while (token_.kind != Token::Kind::kEnd);
    return std::move(file_);
  }

 private:
  std::string_view Take() {
    taken_ = std::exchange(token_, NextToken(rest_)).text;
    return taken_;
  }

  bool Accept(std::string_view text) {
    if (token_.text != text) return false;
    Take();
    return true;
  }

  [[noreturn]] void Unexpected(std::string_view wanted) const {
    if (token_.kind == Token::Kind::kEnd)
      Fail(token_.text, "expected %s, but the source ends here", wanted);
    Fail(token_.text, "expected %s, but found `%s`", wanted, token_.text);
  }

  void Expect(std::string_view text) {
    if (!Accept(text)) Unexpected(absl::StrFormat("`%s`", text));
  }

  std::string_view Name(std::string_view what) {
    if (token_.kind != Token::Kind::kName || IsKeyword(token_.text)) Unexpected(what);
    return Take();
  }

  std::string_view TensorName(std::string_view what) {
    if (token_.text == "inout") Fail(token_.text, "`inout` is reserved, and not supported");
    const std::string_view name = Name(what);
    if (FindType(name) || Find(kReductions, name) != nullptr)
      Fail(name, "`%s` is part of the language, and cannot name a tensor", name);
    if (++tensors_ > kMaxNames) Fail(name, "a kernel may have at most %d tensors", kMaxNames);
    return name;
  }

  // Calls `item` for each of a list's items, which commas separate and may end.
  void List(std::string_view open, std::string_view close, absl::FunctionRef<void()> item) {
    Expect(open);
    while (!Accept(close)) {
      item();
      if (!Accept(",") && token_.text != close) Unexpected(absl::StrFormat("`,` or `%s`", close));
    }
  }

  std::vector<const Syntax*> Expressions(std::string_view open, std::string_view close) {
    std::vector<const Syntax*> list;
    List(open, close, [&] { list.push_back(Expression()); });
    return list;
  }

  static void CheckRank(std::string_view name, size_t rank) {
    if (rank > kMaxRank) Fail(name, "%s has rank %d, but the most is %d", name, rank, kMaxRank);
  }

  KernelSyntax Kernel() {
    kernel_ = {};
    dimensions_.clear();
    tensors_ = 0;
    Expect("kernel");
    kernel_.name = Name("the kernel's name");
    List("(", ")", [&] { AddParameter(ir::Role::kInput); });
    const size_t inputs = kernel_.parameters.size();
    Expect("->");
    List("(", ")", [&] { AddParameter(ir::Role::kOutput); });
    if (kernel_.parameters.size() == inputs) Fail(taken_, "a kernel needs at least one output");
    Expect("{");
    while (!Accept("}")) AddStatement();
    return std::move(kernel_);
  }

  void AddParameter(ir::Role role) {
    const std::string_view name = TensorName("a tensor's name");
    Expect(":");
    if (Accept("const")) {
      if (role == ir::Role::kOutput) Fail(taken_, "an output cannot be `const`");
      role = ir::Role::kConstantInput;
    }
    if (token_.text == "inout") Fail(token_.text, "`inout` is reserved, and not supported");
    const std::optional<ir::Type> type = FindType(token_.text);
    if (!type) Unexpected("a type (f16, bf16, f32, f64, i8 to i64, u8 to u64 or bool)");
    Take();
    kernel_.parameters.push_back({name, role, *type, Expressions("[", "]")});
    CheckRank(name, kernel_.parameters.back().shape.size());
  }

  void AddStatement() {
    const bool let = Accept("let");
    Statement statement{TensorName(let ? "a tensor's name" : "`let`, an output's name or `}`"),
                        let ? ir::Role::kTemporary : ir::Role::kOutput};
    if (let && Accept("=")) {
      const std::optional<ir::Type> type = FindType(token_.text);
      if (type) Take();
      if (!type || token_.text != "[")
        Fail(statement.name,
             "a `let` with no indices is a table, as in `let %s = f32[1, 2]`; for "
             "one value, write `let %s[] = ...`",
             statement.name, statement.name);
      statement.role = ir::Role::kTable;
      statement.type = *type;
      TableRows(statement, 0);
    } else {
      statement.bindings = Bindings(/*bounded=*/let);
      CheckRank(statement.name, statement.bindings.size());
      Expect("=");
      statement.value = Expression();
      indices_.clear();
    }
    kernel_.statements.push_back(std::move(statement));
  }

  // The first rows settle the rank and the shape.
  void TableRows(Statement& table, size_t axis) {
    CheckRank(table.name, axis + 1);
    const std::string_view start = token_.text;
    if (table.entries.empty()) table.shape.push_back(0);
    int64_t count = 0;
    List("[", "]", [&] {
      ++count;
      if (table.entries.empty() ? token_.text == "[" : axis + 1 < table.shape.size())
        return TableRows(table, axis + 1);
      table.entries.push_back(Expression());
    });
    if (count == 0) Fail(start, "a table cannot be empty");
    if (table.shape[axis] != 0 && table.shape[axis] != count)
      Fail(start, "this row has length %d, but the first has %d", count, table.shape[axis]);
    table.shape[axis] = count;
  }

  // Declares indices, which stay in scope.
  std::vector<const Syntax*> Bindings(bool bounded) {
    std::vector<const Syntax*> bindings;
    List("[", "]", [&] {
      Syntax node{.kind = Kind::kBinding, .word = Name("an index's name")};
      if (std::ranges::count(bindings, node.word, &Syntax::word) > 0)
        Fail(node.word, "the index %s is declared twice", node.word);
      if (Accept("<")) {
        node.args = {Expression()};
      } else if (bounded) {
        Unexpected(absl::StrFormat("a bound, as in `%s < N`", node.word));
      }
      if (indices_.size() == kMaxIndices)
        Fail(node.word, "at most %d indices may be in scope at once", kMaxIndices);
      node.variable = static_cast<int16_t>(indices_.size());
      indices_.push_back(node.word);
      bindings.push_back(Add(indices_.back(), std::move(node)));
    });
    return bindings;
  }

  static void CheckNesting(std::string_view place, int depth) {
    if (depth > kMaxNesting)
      Fail(place, "this expression is nested more than %d deep; split it with `let`", kMaxNesting);
  }

  // Completes a node that runs from `start` to the last token taken.
  const Syntax* Add(std::string_view start, Syntax node) {
    node.text = {start.begin(), taken_.end()};
    node.typing = TypingOf(node);
    for (const Syntax* arg : node.args) node.depth = std::max<int16_t>(node.depth, arg->depth + 1);
    CheckNesting(node.word, node.depth);
    if (file_.nodes.size() == kMaxNodes)
      Fail(start, "a source may have at most %d operators and operands", kMaxNodes);
    return &file_.nodes.emplace_back(std::move(node));
  }

  const Syntax* Operation(std::string_view start, std::string_view word, Op op,
                          std::vector<const Syntax*> args, bool flipped = false) {
    return Add(start, {.kind = op == Op::kPad ? Kind::kPad : Kind::kOperation,
                       .op = op,
                       .flipped = flipped,
                       .word = word,
                       .args = std::move(args)});
  }

  const Syntax* Expression() {
    const std::string_view start = token_.text;
    CheckNesting(start, ++nesting_);
    const Syntax* value = Binary(1);
    if (Accept("?")) {
      const std::string_view mark = taken_;
      const Syntax* chosen = Expression();
      Expect(":");
      value = Operation(start, mark, Op::kSelect, {value, chosen, Expression()});
    }
    --nesting_;
    return value;
  }

  const Syntax* Binary(int precedence) {
    const std::string_view start = token_.text;
    const Syntax* left = Unary();
    for (;;) {
      const Word* word = Find(kOperators, token_.text);
      if (word == nullptr || word->number < precedence) return left;
      const std::string_view symbol = Take();
      CheckNesting(symbol, ++nesting_);
      left = Operation(start, symbol, word->op, {left, Binary(word->number + 1)}, word->flipped);
      --nesting_;
    }
  }

  bool AtNumber() const {
    return token_.kind == Token::Kind::kInteger || token_.kind == Token::Kind::kReal ||
           token_.text == "inf";
  }

  const Syntax* Number(std::string_view start, bool negative) {
    const bool whole = token_.kind == Token::Kind::kInteger;
    return Add(start, {.kind = Kind::kLiteral,
                       .typing = whole ? Typing::kAnyNumber : Typing::kAnyFloat,
                       .flipped = negative,
                       .word = Take()});
  }

  const Syntax* Unary() {
    if (!Accept("-") && !Accept("!")) return Primary();
    const std::string_view sign = taken_;
    if (sign == "-" && AtNumber()) return Number(sign, /*negative=*/true);
    CheckNesting(sign, ++nesting_);
    const Syntax* operand = Unary();
    --nesting_;
    return Operation(sign, sign, sign == "-" ? Op::kNegate : Op::kNot, {operand});
  }

  const Syntax* Primary() {
    if (AtNumber()) return Number(token_.text, /*negative=*/false);
    if (Accept("true") || Accept("false"))
      return Add(taken_, {.kind = Kind::kLiteral, .word = taken_});
    if (Accept("(")) {
      const Syntax* inner = Expression();
      Expect(")");
      return inner;
    }
    const std::string_view name = Name("an expression");
    if (token_.text == "(") return Call(name);
    if (token_.text != "[") return BareName(name);
    if (const Word* reduction = Find(kReductions, name)) return Reduction(name, *reduction);
    return Add(name, {.kind = Kind::kRead, .word = name, .args = Expressions("[", "]")});
  }

  const Syntax* BareName(std::string_view name) {
    const auto index = std::find(indices_.rbegin(), indices_.rend(), name);
    if (index != indices_.rend()) {
      const auto variable = static_cast<int16_t>(indices_.rend() - index - 1);
      return Add(name, {.kind = Kind::kIndex, .variable = variable, .word = name});
    }
    if (dimensions_.insert(name).second) kernel_.dimensions.push_back(name);
    if (dimensions_.size() > kMaxDimensions)
      Fail(name, "a kernel may have at most %d dimensions", kMaxDimensions);
    return Add(name, {.kind = Kind::kDimension, .word = name});
  }

  const Syntax* Call(std::string_view name) {
    const std::optional<ir::Type> type = FindType(name);
    const Word* function = Find(kFunctions, name);
    if (!type && function == nullptr) {
      if (Find(kReductions, name) != nullptr)
        Fail(name, "%s needs an index, as in `%s[k < K](...)`", name, name);
      Fail(name, "there is no function named %s", name);
    }
    std::vector<const Syntax*> args = Expressions("(", ")");
    if (const int wanted = type ? 1 : function->number; args.size() != wanted)
      Fail(name, "%s takes %s, not %d", name, wanted == 1 ? "one operand" : "two operands",
           args.size());
    if (!type) return Operation(name, name, function->op, std::move(args));
    return Add(name, {.kind = Kind::kCast, .type = *type, .word = name, .args = std::move(args)});
  }

  const Syntax* Reduction(std::string_view name, const Word& reduction) {
    const size_t outer = indices_.size();
    std::vector<const Syntax*> args = Bindings(/*bounded=*/true);
    if (args.empty()) Fail(name, "%s needs an index, as in `%s[k < K](...)`", name, name);
    if (reduction.op == Op::kLess && args.size() > 1) Fail(name, "%s takes one index", name);
    Expect("(");
    args.push_back(Expression());
    Expect(")");
    indices_.resize(outer);
    return Add(name, {.kind = Kind::kReduction,
                      .op = reduction.op,
                      .flipped = reduction.flipped,
                      .word = name,
                      .args = std::move(args)});
  }

  std::string_view rest_;
  Token token_;             // The next one.
  std::string_view taken_;  // The last one.
  SourceFile file_;
  KernelSyntax kernel_;
  absl::flat_hash_set<std::string_view> dimensions_;
  std::vector<std::string_view> indices_;
  size_t tensors_ = 0;
  int nesting_ = 0;
};

}  // namespace

SourceFile Parse(std::string_view source) { return Parser(source).File(); }

}  // namespace hone::language
