#include "core/lower/loop_program.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace hone::lower {

int64_t Buffer::elements() const {
  int64_t count = 1;
  for (int64_t extent : shape) count = ir::SaturatingProduct(count, extent);
  return count;
}

int64_t Buffer::bytes() const { return ir::SaturatingProduct(elements(), ir::Bytes(type)); }

Statement For(int variable, ir::Expr extent, Block body, schedule::LoopKind kind) {
  return {.kind = Statement::Kind::kFor,
          .id = variable,
          .value = std::move(extent),
          .loop = kind,
          .body = std::move(body)};
}

Statement If(ir::Expr condition, Block body, Block otherwise) {
  return {.kind = Statement::Kind::kIf,
          .value = std::move(condition),
          .body = std::move(body),
          .otherwise = std::move(otherwise)};
}

Statement Store(int buffer, ir::Expr index, ir::Expr value, ir::Expr mask) {
  return {.kind = Statement::Kind::kStore,
          .id = buffer,
          .value = std::move(value),
          .index = std::move(index),
          .mask = std::move(mask)};
}

ir::Expr Load(ir::Type type, int buffer, ir::Expr index, ir::Expr mask) {
  return ir::Expr(ir::Node{.op = ir::Op::kLoad,
                           .type = type,
                           .lanes = index->lanes,
                           .id = buffer,
                           .args = {index, std::move(mask)}});
}

ir::Expr Broadcast(ir::Expr value, int lanes) {
  if (value->lanes == lanes) return value;
  return ir::Expr(
      ir::Node{.op = ir::Op::kBroadcast, .type = value->type, .lanes = lanes, .args = {value}});
}

ir::Expr Ramp(ir::Expr base, const ir::Expr& stride, int lanes) {
  const ir::Type type = base->type;
  const std::optional<int64_t> known = ir::AsInteger(stride);
  return ir::Expr(ir::Node{
      .op = ir::Op::kRamp,
      .type = type,
      .lanes = lanes,
      .args = {std::move(base), known ? ir::Integer(type, *known) : ir::Cast(type, stride)}});
}

ir::Expr Swap(ir::Expr value, int distance) {
  return ir::Expr(ir::Node{.op = ir::Op::kSwap,
                           .type = value->type,
                           .lanes = value->lanes,
                           .id = distance,
                           .args = {std::move(value)}});
}

ir::Expr Shuffle(ir::Expr a, ir::Expr b, absl::Span<const int> order) {
  ir::Node node{.op = ir::Op::kShuffle,
                .type = a->type,
                .lanes = static_cast<int>(order.size()),
                .args = {a, std::move(b)}};
  node.args.insert(node.args.end(), order.begin(), order.end());
  return ir::Expr(std::move(node));
}

ir::Expr FirstLanes(const ir::Expr& count, int lanes) {
  const std::optional<int64_t> known = ir::AsInteger(count);
  if (known == lanes) return ir::Boolean(true);
  const ir::Expr narrow =
      known ? ir::Integer(ir::Type::kI32, *known) : ir::Cast(ir::Type::kI32, count);
  return ir::Less(Ramp(ir::Zero(ir::Type::kI32), 1, lanes), Broadcast(narrow, lanes));
}

int LoopProgram::AddRegisters(const std::string& stem, ir::Type type, int64_t count, int lanes) {
  const int id = static_cast<int>(buffers.size());
  buffers.push_back({.name = absl::StrCat(stem, ".r", id),
                     .type = type,
                     .scope = Scope::kRegister,
                     .shape = {count},
                     .lanes = lanes});
  return id;
}

void Append(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

ir::Facts Grid::facts() const {
  ir::Facts facts;
  for (const Coordinate& coordinate : coordinates)
    facts.Bind(coordinate.variable, coordinate.extent);
  return facts;
}

void Visit(std::span<const Statement> block, absl::FunctionRef<void(const Statement&)> visit) {
  for (const Statement& statement : block) {
    visit(statement);
    Visit(statement.body, visit);
    Visit(statement.otherwise, visit);
  }
}

bool IsTile(const Statement& loop) {
  return loop.loop == schedule::LoopKind::kUnrolled || loop.loop == schedule::LoopKind::kVector;
}

bool HasRealLoop(const Block& block) {
  return std::ranges::any_of(block, [](const Statement& statement) {
    return (statement.kind == Statement::Kind::kFor && !IsTile(statement)) ||
           HasRealLoop(statement.body) || HasRealLoop(statement.otherwise);
  });
}

bool HasBarrier(const Statement& statement) {
  return statement.kind == Statement::Kind::kBarrier ||
         std::ranges::any_of(statement.body, HasBarrier) ||
         std::ranges::any_of(statement.otherwise, HasBarrier);
}

void VisitBuffers(const Statement& statement, absl::FunctionRef<void(int, bool)> visit) {
  for (const ir::Expr* expr : {&statement.value, &statement.index, &statement.mask}) {
    if (!expr->defined()) continue;
    ir::Visit(*expr, [&](const ir::Expr& node) {
      if (node->op == ir::Op::kLoad) visit(node->id, false);
    });
  }
  if (statement.kind == Statement::Kind::kMultiply) {
    for (int operand : statement.operands) visit(operand, false);
  }
  const bool only_fetches =
      statement.kind == Statement::Kind::kPrefetch || statement.kind == Statement::Kind::kPreload;
  if (statement.index.defined()) visit(statement.id, !only_fetches);
}

void ChangeEachExpr(Block& block, absl::FunctionRef<ir::Expr(const ir::Expr&)> change) {
  for (Statement& statement : block) {
    for (ir::Expr* expr : {&statement.value, &statement.index, &statement.mask}) {
      if (expr->defined()) *expr = change(*expr);
    }
    ChangeEachExpr(statement.body, change);
    ChangeEachExpr(statement.otherwise, change);
  }
}

}  // namespace hone::lower
