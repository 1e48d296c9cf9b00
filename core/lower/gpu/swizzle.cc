#include "core/lower/gpu/matrix.h"
#include "core/lower/gpu/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;

Expr Moved(const Buffer& buffer, const Expr& index, const ir::Facts& facts) {
  if (!buffer.panels) return index;
  const auto [rows, width] = *buffer.panels;
  const int64_t panel = kPanelBytes / ir::Bytes(buffer.type);
  const int64_t run = target::kWidestAccess / ir::Bytes(buffer.type);
  const Expr row = facts.Simplify(index / width);
  const Expr column = facts.Simplify(index % width);
  const Expr turned =
      ir::Make(ir::Op::kBitXor, {facts.Simplify(column / run % 8), facts.Simplify(row % 8)}) % 8;
  return facts.Simplify(row / rows * (rows * width) + column / panel * (rows * panel) +
                        row % rows * panel + column % run) +
         turned * run;
}

}  // namespace

void Swizzle(const LoopProgram& program, Block& block, const ir::Facts& facts) {
  for (Statement& statement : block) {
    for (Expr* expr : {&statement.value, &statement.index, &statement.mask}) {
      if (!expr->defined()) continue;
      *expr = ir::Rewrite(*expr, [&](const Expr& node) {
        if (node->op != ir::Op::kLoad) return node;
        return Load(node->type, node->id, Moved(program.buffers[node->id], node[0], facts),
                    node[1]);
      });
    }
    if (statement.index.defined())
      statement.index = Moved(program.buffers[statement.id], statement.index, facts);
    ir::Facts inside = facts;
    if (statement.kind == Statement::Kind::kFor) inside.Bind(statement.id, statement.value);
    Swizzle(program, statement.body, inside);
    Swizzle(program, statement.otherwise, facts);
  }
}

}  // namespace hone::lower
