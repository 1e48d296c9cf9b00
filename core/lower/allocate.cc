#include "core/lower/allocate.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/ir/arena.h"
#include "core/ir/canonical.h"
#include "core/ir/sizes.h"
#include "core/lower/gpu/threads.h"
#include "core/status/macros.h"

namespace hone::lower {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kMaxStackBuffer = 4 << 10;
constexpr int64_t kMaxStackFrame = 64 << 10;
constexpr int64_t kMaxBytes = int64_t{1} << 50;

class Allocator {
 public:
  Allocator(const schedule::Schedule& schedule, const Plan& plan, LoopProgram& loops)
      : schedule_(schedule),
        program_(schedule.program()),
        plan_(plan),
        loops_(loops),
        count_(program_.stages.size()),
        homes_{std::vector<bool>(count_), std::vector<int>(count_, -1),
               std::vector<int>(count_, -1)},
        positions_(count_),
        members_(count_),
        definitions_(count_) {}

  absl::StatusOr<Homes> Run() {
    std::vector<bool> constant = ir::ConstantStages(program_);
    for (int n = 0; n < plan_.order.size(); ++n) {
      const int id = plan_.order[n];
      positions_[id] = n;
      homes_.prepared[id] = constant[plan_.stages[id].root];
      if (program_.stages[id].computed()) members_[plan_.stages[id].root].push_back(id);
      if (schedule_.nest(id).beside && (constant[id] || homes_.prepared[id])) {
        return schedule::Refusal("`", program_.stages[id].name, "` cannot be computed in ",
                                 schedule_.Describe(*schedule_.nest(id).compute_at),
                                 ": one of the two runs only in `create`");
      }
    }
    AddParameters();
    for (int id : plan_.order) {
      const ir::Stage& stage = program_.stages[id];
      if (stage.role == ir::Role::kTable) {
        homes_.in_prepare[id] = homes_.in_run[id] =
            Add({.name = stage.name,
                 .type = stage.types[0],
                 .scope = Scope::kTable,
                 .shape = ir::Shape(stage),
                 .table = stage.table,
                 .coefficients = id >= schedule_.original().stages.size()});
      }
      if (stage.role == ir::Role::kConstantInput && ReadInRun(id)) {
        Buffer copy = loops_.buffers[homes_.in_prepare[id]];
        copy.name += ".kept";
        copy.scope = Scope::kConstant;
        copy.contents = Definition(id);
        HONE_ASSIGN_OR_RETURN(homes_.in_run[id], Place(std::move(copy), 0, 0));
      }
      HONE_RETURN_IF_ERROR(AddTemporaries(id));
    }
    loops_.scratch_bytes = shared_.size();
    loops_.thread_scratch_bytes = per_thread_.size();
    return homes_;
  }

 private:
  int Add(Buffer buffer) {
    loops_.buffers.push_back(std::move(buffer));
    return static_cast<int>(loops_.buffers.size()) - 1;
  }

  absl::StatusOr<int> Place(Buffer buffer, int now, int last_use) {
    if (buffer.bytes() > kMaxBytes - loops_.constant_bytes - shared_.size() - per_thread_.size()) {
      return schedule::Refusal("`", buffer.name, "` cannot fit in memory");
    }
    const int64_t bytes = ir::RoundUp(buffer.bytes(), kAlignment);
    if (buffer.scope == Scope::kShared) buffer.offset = shared_.Take(bytes, now, last_use);
    if (buffer.scope == Scope::kThread) buffer.offset = per_thread_.Take(bytes, now, last_use);
    if (buffer.scope == Scope::kConstant)
      buffer.offset = std::exchange(loops_.constant_bytes, loops_.constant_bytes + bytes);
    return Add(std::move(buffer));
  }

  bool ReadInRun(int id) const {
    return std::ranges::any_of(plan_.readers[id],
                               [&](int reader) { return !homes_.prepared[reader]; });
  }

  // A hash of how a constant stage follows from the const inputs, whatever the stages' ids.
  const std::string& Definition(int id) {
    if (!definitions_[id].empty()) return definitions_[id];
    ir::Stage stage = program_.stages[id];
    if (stage.role == ir::Role::kConstantInput)
      return definitions_[id] = absl::StrCat("input ", id, ";");
    std::string producers;
    int reads = 0;
    const auto number = [&](const ir::Expr& node) {
      if (node->op != ir::Op::kRead) return node;
      producers += Definition(node->id);
      return ir::Read(node->type, reads++, node->args, node->component);
    };
    ir::ChangeEachExpr(stage, [&](const ir::Expr& expr) { return ir::Rewrite(expr, number); });
    return definitions_[id] = ir::Sha256Hex(ir::CanonicalHash({.stages = {stage}}) + producers);
  }

  void AddParameters() {
    int arguments = 0;
    for (const ir::Role role : {ir::Role::kConstantInput, ir::Role::kInput, ir::Role::kOutput}) {
      if (role == ir::Role::kInput) arguments = 0;
      for (int id : program_.parameters) {
        const ir::Stage& stage = program_.stages[id];
        if (stage.role != role) continue;
        loops_.parameters.push_back({stage.name, role, stage.types[0], ir::Extents(stage)});
        (role == ir::Role::kConstantInput ? homes_.in_prepare : homes_.in_run)[id] =
            Add({stage.name, stage.types[0], Scope::kArgument, ir::Shape(stage), arguments++});
        int64_t& fewest = loops_.buffers.back().fewest.emplace(1);
        for (const ir::Axis& axis : stage.axes) fewest *= ir::Facts().Bounds(axis.extent).min;
      }
    }
  }

  // The buffers of the stages that run as part of `root`.
  absl::Status AddTemporaries(int root) {
    // A parallel loop becomes a function of its own, which cannot see its caller's stack.
    const bool forks = std::ranges::any_of(members_[root], [&](int id) {
      return std::ranges::count(plan_.stages[id].loops, schedule::LoopKind::kParallel,
                                &PlannedLoop::kind) > 0;
    });
    int64_t frame = 0;
    for (int id : members_[root]) {
      const ir::Stage& stage = program_.stages[id];
      const StagePlan& planned = plan_.stages[id];
      if (stage.role != ir::Role::kTemporary) continue;
      int last_use = positions_[root];
      for (int reader : plan_.readers[id])
        last_use = std::max(last_use, positions_[plan_.stages[reader].root]);
      homes_.in_prepare[id] = homes_.in_run[id] = static_cast<int>(loops_.buffers.size());
      for (int n = 0; n < stage.types.size(); ++n) {
        Buffer buffer{n == 0 ? stage.name : absl::StrCat(stage.name, ".", n), stage.types[n],
                      Scope::kShared};
        for (const Span& span : planned.storage) buffer.shape.push_back(span.size);
        if (planned.fold > 0) buffer.shape[*schedule_.nest(id).folded_axis] = planned.fold;
        const bool private_to_thread =
            !planned.stored_at_root && (planned.stored_in_parallel || !forks);
        if (plan_.on_gpu() && !planned.stored_at_root) {
          buffer.scope = planned.held || planned.in_parallel ? Scope::kStack : Scope::kBlock;
          if (planned.held) buffer.shape = {SlotCount(planned)};
        } else if (private_to_thread && buffer.bytes() <= kMaxStackBuffer &&
                   frame < kMaxStackFrame) {
          buffer.scope = Scope::kStack;
          frame += ir::RoundUp(buffer.bytes(), kAlignment);
        } else if (planned.stored_in_parallel) {
          buffer.scope = Scope::kThread;
        } else if (homes_.prepared[id] && ReadInRun(id)) {
          buffer.scope = Scope::kConstant;
          buffer.contents =
              absl::StrCat(Definition(id), ".", n, " ", absl::StrJoin(buffer.shape, " "));
        }
        HONE_RETURN_IF_ERROR(Place(std::move(buffer), positions_[root], last_use).status());
      }
    }
    return absl::OkStatus();
  }

  const schedule::Schedule& schedule_;
  const ir::Program& program_;
  const Plan& plan_;
  LoopProgram& loops_;
  const size_t count_;
  Homes homes_;
  std::vector<int> positions_;
  std::vector<std::vector<int>> members_;  // For each root, the stages that run as part of it.
  std::vector<std::string> definitions_;
  ir::Arena shared_;
  ir::Arena per_thread_;
};

}  // namespace

absl::StatusOr<Homes> Allocate(const schedule::Schedule& schedule, const Plan& plan,
                               LoopProgram& loops) {
  return Allocator(schedule, plan, loops).Run();
}

}  // namespace hone::lower
