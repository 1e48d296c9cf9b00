#include "core/onnx/symbols.h"

#include "absl/container/flat_hash_map.h"
#include "core/onnx/limits.h"
#include "core/onnx/refusal.h"

namespace hone::onnx {
namespace {

// What a node costs here, in the interpreter's operations.
constexpr int64_t kUnfoldingWork = 64;

struct Unfolder {
  Expr Unfold(const Expr& expr, int depth) {
    spend(kUnfoldingWork);
    Require(depth <= ir::kMaxDepth, "a shape takes too many steps from the open dimensions");
    const auto inner = [&](const Expr& part) { return Unfold(part, depth + 1); };
    if (expr->op == Op::kPad) return inner(Select(InRange(program, expr[0]), expr[0], expr[1]));
    if (expr->op == Op::kSelect) {
      // The other side may read out of range.
      const Expr condition = inner(expr[0]);
      if (!AsInteger(condition)) RefuseOpen(condition, "choice");
      return inner(expr[IsTrue(condition) ? 1 : 2]);
    }
    const Expr node = MapArgs(expr, inner);
    if (node->op != Op::kRead) return Simple(node);
    if (const auto found = elements.find(node); found != elements.end()) return found->second;
    Expr element = known(node);
    if (!element.defined()) element = Define(node, depth + 1);
    return elements[node] = element;
  }

  Expr Define(const Expr& read, int depth) {
    const ir::Stage& stage = program.stages[read->id];
    if (!stage.reduction) return Unfold(Substitute(stage.values[0], read->args), depth);
    Require(stage.types.size() == 1, "a shape cannot come from a search among open sizes");
    Shape extents;
    for (const ir::Axis& axis : stage.reduction->axes) extents.emplace_back(axis.extent);
    const int64_t terms = Count(extents).Fixed("count of terms in a shape's reduction");
    Expr total = stage.reduction->identity[0];
    for (int64_t n = 0; n < terms; ++n) {
      const Expr term = Substitute(stage.values[0], Chain(read->args, IndexAt(n, extents)));
      total = Simple(Make(stage.reduction->combiner[0]->op, {total, Unfold(term, depth)}));
    }
    return total;
  }

  // Arithmetic in another type becomes that of sizes where it can, so that it has a normal form.
  static Expr Simple(const Expr& node) {
    Require(node->size <= kMaxSizeNodes,
            "a shape is too long an expression of the open dimensions");
    if (node->op >= Op::kEqual && node->op <= Op::kLessEqual) {
      const std::optional<Size> a = AsSize(node[0]);
      const std::optional<Size> b = AsSize(node[1]);
      if (a && b) return ir::Facts().Simplify(Make(node->op, {*a, *b}));
    }
    const std::optional<Size> size = HasDimension(node) ? AsSize(node) : std::nullopt;
    return ir::Facts().Simplify(FoldLiterals(size ? ConvertTo(node->type, *size) : node));
  }

  const ir::Program& program;
  absl::FunctionRef<Expr(const Expr&)> known;
  absl::FunctionRef<void(int64_t)> spend;
  absl::flat_hash_map<Expr, Expr> elements;
};

}  // namespace

Expr Unfold(const ir::Program& program, const Expr& expr,
            absl::FunctionRef<Expr(const Expr& read)> known,
            absl::FunctionRef<void(int64_t work)> spend) {
  return Unfolder{program, known, spend}.Unfold(expr, 0);
}

Size SizeOfSymbol(const Expr& symbol) {
  if (const auto constant = AsInteger(symbol)) return *constant;
  const std::optional<Size> size = AsSize(symbol);
  Require(size || HasDimension(symbol), "an index for a shape is out of range");
  if (!size) RefuseOpen(symbol, "comparison, a rounding or an index");
  return *size;
}

}  // namespace hone::onnx
