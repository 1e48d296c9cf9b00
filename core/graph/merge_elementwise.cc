#include <algorithm>
#include <optional>
#include <ranges>

#include "core/graph/passes.h"
#include "core/ir/sizes.h"

namespace hone::graph {
namespace {

// In nodes. A larger expression is slow to compile and spills registers.
constexpr int64_t kLargestMerged = 600;

struct Member {
  int root;            // The stage that it ends up in.
  int frame;           // Members with one frame are evaluated at the same indices.
  int64_t copies = 1;  // Of its value there.
};

bool ReadsInPlace(const ir::Program& program, const ir::Stage& reader, const ir::Expr& read) {
  for (int n = 0; n < read->args.size(); ++n) {
    if (read[n] != ir::Variable(n)) return false;
  }
  return ir::Extents(reader) == ir::Extents(program.stages[read->id]);
}

}  // namespace

Flow MergeElementwise(Flow flow) {
  const ir::Program& program = flow.program;
  const std::vector<bool> constant = ir::ConstantStages(program);
  const size_t count = constant.size();
  std::vector<Member> members(count);
  std::vector<int64_t> sizes(count);
  std::vector<int> operands(count);
  // For each stage, its readers with their reads of it.
  std::vector<std::vector<std::pair<int, ir::Expr>>> uses(count);

  const auto merged = [&](int id) -> std::optional<Member> {
    const ir::Stage& stage = program.stages[id];
    if (stage.role != ir::Role::kTemporary || stage.reduction) return std::nullopt;
    const auto& [first, first_read] = uses[id][0];
    const ir::Stage& reading = program.stages[first];
    const bool in_place = ReadsInPlace(program, reading, first_read);
    Member member{members[first].root, in_place ? members[first].frame : id, 0};
    for (const auto& [reader, read] : uses[id]) {
      const ir::Stage& other = program.stages[reader];
      member.copies += members[reader].copies;
      if (read != first_read || members[reader].frame != members[first].frame || other.reduction ||
          member.copies > kLargestMerged || constant[reader] != constant[id] || Pads(other, id))
        return std::nullopt;
    }
    const int64_t size =
        sizes[member.root] + member.copies * stage.values[0]->size * (in_place ? 1 : 2);
    const int tensors = operands[member.root] + static_cast<int>(ir::Producers(stage).size()) - 1;
    if (tensors > kMostOperands || ir::ElementCount(reading) > ir::ElementCount(stage) ||
        size > kLargestMerged || (!in_place && first_read->size > kLargestMerged / 16))
      return std::nullopt;
    sizes[member.root] = size;
    operands[member.root] = tensors;
    return member;
  };

  for (const int id : ir::TopologicalOrder(program) | std::views::reverse) {
    const ir::Stage& stage = program.stages[id];
    if (stage.computed()) sizes[id] = stage.values[0]->size;
    operands[id] = static_cast<int>(ir::Producers(stage).size());
    members[id] = merged(id).value_or(Member{id, id});
    for (const ir::Expr& read : ir::Reads(stage)) uses[read->id].emplace_back(id, read);
  }
  return Rewriter::Run(std::move(flow), [&](Rewriter& rewriter, int id, ir::Stage stage) {
    if (members[id].root != id) return rewriter.Inline(std::move(stage));
    rewriter.Keep(std::move(stage));
  });
}

}  // namespace hone::graph
