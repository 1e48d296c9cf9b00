#include "core/graph/kernels.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "core/graph/passes.h"
#include "core/ir/canonical.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;
using ir::Role;

// Copies a stage and all that it needs, in the order of its reads, so that the copy does not depend
// on where in the model it stood.
struct Copier {
  int Copy(int id, Role role) {
    ir::Stage stage = model.stages[id];
    stage.role = role;
    absl::flat_hash_map<Expr, int> operands;
    const bool is_product = IsProduct(stage);
    ir::ChangeEachExpr(stage, [&](const Expr& expr) {
      return ir::Rewrite(expr, [&](const Expr& node) {
        if (node->op == Op::kChecked) return ir::Checked(node[0], node[1], CheckFor(node->id));
        if (node->op != Op::kRead) return node;
        if (IsRow(node)) return ReadRow(node);
        // A product's operands may be slices of one tensor, and are packed each in its own way.
        const bool apart = is_product && (stored[node->id] || !model.stages[node->id].computed());
        if (apart && !operands.contains(node)) operands[node] = AddInput(node->id);
        return ir::Read(node->type, apart ? operands[node] : Find(node->id), node->args,
                        node->component);
      });
    });
    if (stage.computed()) cutting.stages.push_back(id);
    return flow.Add(std::move(stage), id);
  }

  int Find(int id) {
    if (const auto known = copies.find(id); known != copies.end()) return known->second;
    const int copy = stored[id] ? AddInput(id) : Copy(id, model.stages[id].role);
    return copies[id] = copy;
  }

  int AddInput(int id) {
    const ir::Stage& stage = model.stages[id];
    if (!stage.computed()) return Copy(id, stage.role);
    return flow.Add({.role = constant[id] ? Role::kConstantInput : Role::kInput,
                     .types = stage.types,
                     .axes = stage.axes},
                    id);
  }

  // Whether `read` stays at one place along the first axis of a tensor in the arena, as each step
  // of a recurrence does. The place then goes into the address, so that the steps share a kernel.
  bool IsRow(const Expr& read) const {
    const ir::Stage& tensor = model.stages[read->id];
    return stored[read->id] && !constant[read->id] && tensor.role == Role::kTemporary &&
           tensor.rank() > 1 && ir::AsInteger(read[0]) >= 0 &&
           read[0]->bits < tensor.axes[0].extent->bits;
  }

  Expr ReadRow(const Expr& read) {
    const auto [row, is_new] = rows.try_emplace({read->id, read[0]->bits});
    if (is_new) {
      row->second = AddInput(read->id);
      ir::Stage& input = flow.program.stages[row->second];
      input.axes.erase(input.axes.begin());
      offsets[row->second] = read[0]->bits * ir::ByteCount(input);
    }
    return ir::Read(read->type, row->second, {read->args.begin() + 1, read->args.end()});
  }

  int CheckFor(int check) {
    std::vector<int>& checks = cutting.checks;
    if (!std::ranges::contains(checks, check)) checks.push_back(check);
    return static_cast<int>(std::ranges::find(checks, check) - checks.begin());
  }

  const ir::Program& model;
  const std::vector<bool>& stored;
  const std::vector<bool>& constant;
  Flow flow;
  Cutting cutting;
  absl::flat_hash_map<int, int> copies;
  absl::flat_hash_map<std::pair<int, int64_t>, int> rows;
  absl::flat_hash_map<int, int64_t> offsets;  // Of the inputs that are rows.
};

}  // namespace

Cutting KernelCutter::Cut(int root) {
  Copier copier{model_, stored_, constant_};
  copier.Copy(root, Role::kOutput);
  Cutting& cutting = copier.cutting;
  const auto [known, is_new] = as_cut_.try_emplace(ir::Serialize(copier.flow.program));
  if (is_new) known->second = Finish(copier.flow, static_cast<int>(cutting.checks.size()));
  cutting.constant = constant_[root];
  cutting.kernel = known->second.kernel;
  for (const int id : known->second.parameters)
    cutting.operands.push_back({copier.flow.sources[id], copier.offsets[id]});
  return std::move(cutting);
}

KernelCutter::Known KernelCutter::Finish(Flow flow, int checks) {
  std::ranges::iota(flow.sources, 0);
  flow = Straighten(std::move(flow));
  ir::Program& program = flow.program;
  Known known;
  for (const Role role : {Role::kConstantInput, Role::kInput, Role::kOutput}) {
    for (int id = 0; id < program.stages.size(); ++id) {
      if (program.stages[id].role != role) continue;
      program.parameters.push_back(id);
      known.parameters.push_back(flow.sources[id]);
    }
  }
  program = ir::Anonymize(std::move(program));
  program.checks.assign(checks, "an index is out of range");
  const auto [entry, is_new] = by_hash_.emplace(ir::CanonicalHash(program), kernels_.size());
  known.kernel = entry->second;
  program.name = absl::StrCat("k", known.kernel);
  if (is_new) kernels_.push_back(std::move(program));
  return known;
}

}  // namespace hone::graph
