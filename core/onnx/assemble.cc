#include "core/onnx/assemble.h"

#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

namespace hone::onnx {
namespace {

void SeparateNames(ir::Program& program) {
  absl::flat_hash_map<std::string, int> uses;
  const auto separate = [&](std::string& name) {
    const std::string stem = name.empty() ? "tensor" : name;
    for (name = stem; !uses.try_emplace(name, 1).second;)
      name = absl::StrCat(stem, ".", ++uses[stem]);
  };
  using enum ir::Role;
  // From the end, so that a node's result, not a step towards it, has the tensor's own name.
  for (ir::Role role : {kInput, kOutput, kTemporary, kConstantInput}) {
    for (auto stage = program.stages.rbegin(); stage != program.stages.rend(); ++stage) {
      if (stage->role == role) separate(stage->name);
    }
  }
}

}  // namespace

void Renumber(ir::Stage& stage, absl::FunctionRef<int(int)> new_id,
              const std::vector<std::string>& checks, std::vector<std::string>& new_checks) {
  std::map<int, int> check_ids;
  ChangeEachExpr(stage, [&](const ir::Expr& value) {
    return Rewrite(value, [&](const ir::Expr& expr) {
      if (expr->op == ir::Op::kRead)
        return Read(expr->type, new_id(expr->id), expr->args, expr->component);
      if (expr->op != ir::Op::kChecked) return expr;
      const auto [check, added] = check_ids.emplace(expr->id, new_checks.size());
      if (added) new_checks.push_back(checks[expr->id]);
      return Checked(expr[0], expr[1], check->second);
    });
  });
}

ir::Model Assemble(ir::Model draft, const std::vector<int>& outputs) {
  std::vector<ir::Stage>& stages = draft.program.stages;
  const int count = static_cast<int>(stages.size());
  std::vector<bool> live(count);
  for (int id = count - 1; id >= 0; --id) {
    if (stages[id].role == ir::Role::kInput || stages[id].role == ir::Role::kOutput)
      live[id] = true;
    if (!live[id]) continue;
    for (int producer : Producers(stages[id])) live[producer] = true;
  }

  ir::Model model;
  ir::Program& program = model.program;
  program.dimensions = std::move(draft.program.dimensions);
  std::vector<int> new_ids(count);
  for (int old = 0; old < count; ++old) {
    if (!live[old]) continue;
    const int id = new_ids[old] = static_cast<int>(program.stages.size());
    ir::Stage& stage = program.stages.emplace_back(std::move(stages[old]));
    Renumber(
        stage, [&](int producer) { return new_ids[producer]; }, draft.program.checks,
        program.checks);
    model.origins.push_back(std::move(draft.origins[old]));
    if (stage.role == ir::Role::kInput) program.parameters.push_back(id);
    if (stage.role == ir::Role::kConstantInput) model.weights[id] = std::move(draft.weights[old]);
  }
  for (const auto& [id, weight] : model.weights) program.parameters.push_back(id);
  for (int old : outputs) program.parameters.push_back(new_ids[old]);
  SeparateNames(program);
  return model;
}

}  // namespace hone::onnx
