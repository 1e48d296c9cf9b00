#include "core/lower/loop_program.h"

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

void Append(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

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
