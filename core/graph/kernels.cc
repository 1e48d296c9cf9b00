#include "core/graph/kernels.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "core/graph/dimensions.h"
#include "core/graph/passes.h"
#include "core/ir/canonical.h"
#include "core/ir/serialize.h"
#include "core/ir/sizes.h"
#include "core/ir/work.h"

namespace hone::graph {
namespace {

using ir::Expr;
using ir::Op;
using ir::Role;

// Fewer steps are better off with a kernel each than with one more open dimension.
constexpr int64_t kFewestSteps = 8;

// Copies a stage and all that it needs, in the order of its reads, so that the copy does not depend
// on where in the model it stood.
struct Copier {
  int Copy(int id, Role role) {
    ir::Stage stage = model.stages[id];
    stage.role = role;
    absl::flat_hash_map<Expr, int> operands;
    const bool is_product = ir::IsProduct(stage);
    ir::ChangeEachExpr(stage, [&](const Expr& expr) {
      return ir::Rewrite(expr, [&](const Expr& node) {
        if (node->op == Op::kChecked) return ir::Checked(node[0], node[1], CheckFor(node->id));
        if (node->op != Op::kRead) return node;
        if (IsRow(node)) return IsOpenRow(node) ? ReadLastRow(node) : ReadRow(node);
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
    if (!stored[read->id] || constant[read->id] || tensor.role != Role::kTemporary ||
        tensor.rank() < 2 || ir::AsInteger(read[0]) < 0)
      return false;
    const int64_t count = ir::Facts().Bounds(tensor.axes[0].extent).min;
    return read[0]->bits < count &&
           (!IsOpenRow(read) ||
            (count >= kFewestSteps &&
             (sizes.size() < ir::kMostOpenDimensions || rows.contains({read->id, read[0]->bits}))));
  }

  bool IsOpenRow(const Expr& read) const {
    return std::ranges::any_of(model.stages[read->id].axes | std::views::drop(1), ir::HasDimension,
                               &ir::Axis::extent);
  }

  // An open row has no fixed address. The kernel takes the tensor as far as that row, and the
  // number of rows as a dimension.
  Expr ReadLastRow(const Expr& read) {
    const auto [row, is_new] = rows.try_emplace({read->id, read[0]->bits});
    if (is_new) row->second = AddInput(read->id);
    Expr& count = flow.program.stages[row->second].axes[0].extent;
    if (is_new) {
      const int64_t most = ir::Facts().Bounds(count).min;
      count = ir::Open(static_cast<int>(sizes.size()), 1, most);
      sizes.emplace_back(read[0]->bits + 1);
      flow.program.dimensions.push_back({"", {1, most}});
    }
    std::vector<Expr> indices = read->args;
    indices[0] = count - 1;
    return ir::Read(read->type, row->second, std::move(indices));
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
  std::vector<Expr> sizes;  // Of the flow's dimensions, which start with the model's.
  Flow flow;
  Cutting cutting;
  absl::flat_hash_map<int, int> copies;
  absl::flat_hash_map<std::pair<int, int64_t>, int> rows;
  absl::flat_hash_map<int, int64_t> offsets;  // Of the inputs that are rows.
};

}  // namespace

Cutting KernelCutter::Cut(int root) {
  Copier copier{model_, stored_, constant_, OpenSizes(model_)};
  copier.flow.program.dimensions = model_.dimensions;
  copier.Copy(root, Role::kOutput);
  Cutting& cutting = copier.cutting;
  const auto [known, is_new] = as_cut_.try_emplace(ir::Serialize(copier.flow.program));
  if (is_new) known->second = Finish(copier.flow, static_cast<int>(cutting.checks.size()));
  cutting.constant = constant_[root];
  cutting.kernel = known->second.kernel;
  for (const int id : known->second.parameters)
    cutting.operands.push_back({copier.flow.sources[id], copier.offsets[id]});
  for (const Expr& size : known->second.sizes)
    cutting.sizes.push_back(WithSizes(size, copier.sizes));
  return std::move(cutting);
}

KernelCutter::Known KernelCutter::Finish(Flow flow, int checks) {
  std::ranges::iota(flow.sources, 0);
  Known known{.sizes = OpenSizes(flow.program)};
  flow = Straighten(std::move(flow));
  // Axes of `H - 2` and `W - 2` can be joined only once each is a dimension.
  ChooseDimensions(flow.program, known.sizes);
  flow = JoinAxes(std::move(flow));
  ChooseDimensions(flow.program, known.sizes);
  MakeReadable(flow);
  ir::Program& program = flow.program;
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
