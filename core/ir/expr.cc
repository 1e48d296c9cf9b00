#include "core/ir/expr.h"

#include <algorithm>
#include <utility>

namespace hone::ir {
namespace {

uint64_t Mix(uint64_t state, uint64_t value) {
  state = (state ^ value) * 0x9e3779b97f4a7c15;
  return state ^ (state >> 29);
}

}  // namespace

Expr::Expr(Node node) {
  uint64_t hash = Mix(static_cast<int>(node.op) << 8 | static_cast<int>(node.type), node.lanes);
  hash = Mix(Mix(Mix(hash, node.id), node.component), node.bits);
  node.depth = node.size = 1;
  node.open = node.op == Op::kDimension;
  for (const Expr& arg : node.args) {
    hash = Mix(hash, arg->hash);
    node.open |= arg->open;
    node.depth = std::max(node.depth, arg->depth + 1);
    node.size = std::min(node.size + arg->size, 1 << 29);
  }
  node.hash = hash;
  node_ = std::make_shared<const Node>(std::move(node));
}

Expr::Expr(int64_t value) : Expr(Node{.bits = value}) {}

uint64_t Expr::hash() const { return node_->hash; }

bool operator==(const Expr& a, const Expr& b) {
  if (a.node_ == b.node_) return true;
  return a.defined() && b.defined() && a->hash == b->hash && a->op == b->op && a->type == b->type &&
         a->lanes == b->lanes && a->id == b->id && a->component == b->component &&
         a->bits == b->bits && a->args == b->args;
}

Expr Integer(Type type, int64_t value) {
  return Expr(Node{.type = type, .bits = Wrap(type, value)});
}

Expr Real(Type type, double value) {
  if (type == Type::kF32) value = static_cast<float>(value);
  return Expr(Node{.type = type, .bits = std::bit_cast<int64_t>(value)});
}

Expr Boolean(bool value) { return Integer(Type::kBool, value); }

Expr Zero(Type type) { return Expr(Node{.type = type}); }

Expr Variable(int id) { return Expr(Node{.op = Op::kVariable, .id = id}); }

Expr Open(int id, int64_t min, int64_t max) {
  if (min == max) return min;
  return Expr(
      Node{.op = Op::kDimension, .id = id, .component = static_cast<int>(min), .bits = max});
}

Expr Partial(Type type, int side, int component) {
  return Expr(Node{.op = Op::kPartial, .type = type, .id = side, .component = component});
}

Expr Read(Type type, int stage, std::vector<Expr> indices, int component) {
  return Expr(Node{.op = Op::kRead,
                   .type = type,
                   .id = stage,
                   .component = component,
                   .args = std::move(indices)});
}

Expr Checked(Expr index, Expr extent, int check) {
  return Expr(Node{.op = Op::kChecked, .id = check, .args = {std::move(index), std::move(extent)}});
}

Expr Cast(Type type, Expr value) {
  if (value->type == type) return value;
  return Expr(Node{.op = Op::kCast, .type = type, .lanes = value->lanes, .args = {value}});
}

Expr Make(Op op, std::vector<Expr> args) {
  const bool compares = op >= Op::kEqual && op <= Op::kLessEqual;
  const Type type = compares ? Type::kBool : args.back()->type;
  const int lanes = args.back()->lanes;
  return Expr(Node{.op = op, .type = type, .lanes = lanes, .args = std::move(args)});
}

Expr And(const Expr& a, const Expr& b) {
  if (IsTrue(a)) return b;
  return IsTrue(b) ? a : Make(Op::kAnd, {a, b});
}

Expr Or(const Expr& a, const Expr& b) {
  if (IsFalse(a)) return b;
  return IsFalse(b) ? a : Make(Op::kOr, {a, b});
}

std::optional<int64_t> AsInteger(const Expr& expr) {
  if (expr->op != Op::kConstant || IsFloat(expr->type)) return std::nullopt;
  return expr->bits;
}

Expr MapArgs(const Expr& expr, absl::FunctionRef<Expr(const Expr&)> change) {
  std::vector<Expr> args;  // Filled from the first change on.
  for (int n = 0; n < expr->args.size(); ++n) {
    Expr arg = change(expr[n]);
    if (args.empty()) {
      if (&*arg == &*expr[n]) continue;
      args = expr->args;
    }
    args[n] = std::move(arg);
  }
  if (args.empty()) return expr;
  return Expr(Node{expr->op, expr->type, expr->lanes, expr->id, expr->component, expr->bits,
                   std::move(args)});
}

Expr Rewrite(const Expr& expr, absl::FunctionRef<Expr(const Expr&)> change) {
  return change(MapArgs(expr, [&](const Expr& arg) { return Rewrite(arg, change); }));
}

void Visit(const Expr& expr, absl::FunctionRef<void(const Expr&)> visit) {
  for (const Expr& arg : expr->args) Visit(arg, visit);
  visit(expr);
}

bool Contains(const Expr& expr, absl::FunctionRef<bool(const Expr&)> matches) {
  return matches(expr) ||
         std::ranges::any_of(expr->args, [&](const Expr& arg) { return Contains(arg, matches); });
}

bool Uses(const Expr& expr, int variable) {
  return Contains(
      expr, [&](const Expr& node) { return node->op == Op::kVariable && node->id == variable; });
}

bool HasRead(const Expr& expr) {
  return Contains(expr, [](const Expr& node) { return node->op == Op::kRead; });
}

bool IsSize(const Expr& expr) {
  const bool fits = expr->op == Op::kConstant || expr->op == Op::kDimension ||
                    expr->op == Op::kNegate || (expr->op >= Op::kAdd && expr->op <= Op::kMax);
  return fits && expr->type == Type::kI64 && std::ranges::all_of(expr->args, IsSize);
}

bool HasCheck(const Expr& expr) {
  return Contains(expr, [](const Expr& node) { return node->op == Op::kChecked; });
}

Expr Substitute(const Expr& expr, int variable, const Expr& value) {
  return Rewrite(expr, [&](const Expr& node) {
    return node->op == Op::kVariable && node->id == variable ? value : node;
  });
}

Expr Substitute(const Expr& expr, absl::Span<const Expr> values) {
  return Rewrite(
      expr, [&](const Expr& node) { return node->op == Op::kVariable ? values[node->id] : node; });
}

}  // namespace hone::ir
