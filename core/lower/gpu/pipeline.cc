#include "core/lower/gpu/pipeline.h"

#include <algorithm>

#include "core/lower/gpu/matrix.h"
#include "core/lower/gpu/threads.h"

namespace hone::lower {
namespace {

using ir::Expr;
using Kind = Statement::Kind;

// A larger tile would not wait in registers.
constexpr int64_t kMaxWaiting = 64;

// `block`, with what `change` makes of each statement that has no body.
Block MapLeaves(Block block, absl::FunctionRef<Block(Statement)> change) {
  Block result;
  for (Statement& statement : block) {
    if (statement.kind != Kind::kFor && statement.kind != Kind::kIf) {
      Append(result, change(std::move(statement)));
      continue;
    }
    statement.body = MapLeaves(std::move(statement.body), change);
    statement.otherwise = MapLeaves(std::move(statement.otherwise), change);
    result.push_back(std::move(statement));
  }
  return result;
}

// `value` as a load from the device's memory that gives zero where its mask is false.
std::optional<Expr> AsCopy(const LoopProgram& program, const Expr& value,
                           const Expr& mask = ir::Boolean(true)) {
  if (value->op == ir::Op::kSelect && value[2] == ir::Zero(value->type))
    return AsCopy(program, value[1], ir::And(mask, value[0]));
  if (value->op != ir::Op::kLoad) return std::nullopt;
  const Scope scope = program.buffers[value->id].scope;
  if (scope != Scope::kArgument && scope != Scope::kConstant && scope != Scope::kShared)
    return std::nullopt;
  return Load(value->type, value->id, value[0], mask);
}

struct Multiplies {
  int sums = -1;
  int64_t count = 0;
};

// Adds the group's multiplies in `block` to `found`. False if it does anything else.
bool OnlyMultiplies(const Block& block, int64_t times, Multiplies& found) {
  return std::ranges::all_of(block, [&](const Statement& statement) {
    if (statement.kind == Kind::kGroupMultiply) found = {statement.id, found.count + times};
    if (statement.kind != Kind::kFor && statement.kind != Kind::kIf)
      return statement.kind >= Kind::kGroupMultiply;
    const std::optional<int64_t> turns =
        statement.loop == schedule::LoopKind::kThread ? 1 : ir::AsInteger(statement.value);
    return turns > 0 && OnlyMultiplies(statement.body, times * *turns, found);
  });
}

}  // namespace

Pipeline::Pipeline(const Context& context, int host, const PlannedLoop& loop)
    : context_(context), loop_(loop) {
  const std::optional<schedule::Pipeline>& pipeline = context.schedule.nest(host).pipeline;
  if (pipeline && pipeline->loop == loop.source) depth_ = pipeline->depth;
}

bool Pipeline::CanRunAhead(int stage) const {
  const ir::Stage& tile = context_.schedule.program().stages[stage];
  const auto is_inside = [&](int producer) {
    return std::ranges::count(context_.plan.stages[producer].outer, loop_.variable) > 0;
  };
  return context_.loops.buffers[context_.BufferOf(stage)].scope == Scope::kBlock &&
         !tile.reduction && tile.types.size() == 1 &&
         std::ranges::none_of(ir::Producers(tile), is_inside);
}

Block Pipeline::Take(int stage, Block code) {
  if (depth_ == 0 || !CanRunAhead(stage)) return code;
  const StagePlan& planned = context_.plan.stages[stage];
  const int id = buffers_.emplace_back(context_.BufferOf(stage));
  const ir::Type type = context_.loops.buffers[id].type;
  const auto is_wide = [&](const Expr& index) {
    return ir::Bytes(type) >= target::kNarrowestAsyncCopy ||
           (!planned.loops.empty() && planned.loops.back().wide &&
            ir::Stride(context_.plan.facts.Simplify(index), planned.loops.back().variable) == 1);
  };
  bool is_copy = false;
  code = MapLeaves(std::move(code), [&](Statement store) -> Block {
    const std::optional<Expr> source = AsCopy(context_.loops, store.value);
    if (store.id != id || !source || !is_wide(store.index)) return {std::move(store)};
    is_copy = true;
    return {{.kind = Kind::kAsyncCopy, .id = id, .value = *source, .index = store.index}};
  });
  Append(whole_, code);
  if (is_copy || SlotCount(planned) > kMaxWaiting) {
    Append(before_, std::move(code));
    return {};
  }
  const int waiting = context_.loops.AddRegisters("waiting", type, SlotCount(planned), 1);
  Append(before_, MapLeaves(code, [&](const Statement& store) -> Block {
           return {store.id == id ? Store(waiting, OwnSlot(planned), store.value) : store};
         }));
  Append(after_, MapLeaves(code, [&](const Statement& store) -> Block {
           if (store.id != id) return {};
           return {Store(id, store.index, Load(type, waiting, OwnSlot(planned)))};
         }));
  return {};
}

Block Pipeline::Apply(Statement loop) {
  if (buffers_.empty()) return {std::move(loop)};
  const Expr now = ir::Variable(loop.id);
  for (int id : buffers_) {
    Buffer& buffer = context_.loops.buffers[id];
    buffer.shape = {depth_, ir::RoundUp(buffer.elements(), target::kWidestAccess)};
    buffer.pipelined = true;
    const Expr turn = now % depth_ * buffer.shape[1];
    for (Block* block : {&whole_, &after_, &before_}) {
      *block = MapLeaves(std::move(*block), [&](Statement store) -> Block {
        if (store.id == id) store.index = store.index + turn;
        return {std::move(store)};
      });
    }
    ChangeEachExpr(loop.body, [&](const Expr& expr) {
      return ir::Rewrite(expr, [&](const Expr& node) {
        const bool reads = node->op == ir::Op::kLoad && node->id == id;
        return reads ? Load(node->type, id, node[0] + turn, node[1]) : node;
      });
    });
  }
  const auto at = [&](const Expr& iteration, Block block) {
    ChangeEachExpr(block,
                   [&](const Expr& expr) { return ir::Substitute(expr, loop.id, iteration); });
    return If(ir::Less(iteration, loop.value), std::move(block));
  };
  const Statement barrier{.kind = Kind::kBarrier};
  const Statement commit = OnAllThreads(context_.plan, {{.kind = Kind::kCommit}});

  // A group's multiplies may run on into the next iteration, and so keep one more buffer busy.
  Multiplies multiplies;
  const bool multiplies_only = OnlyMultiplies(loop.body, 1, multiplies) && multiplies.count > 0;
  const bool overlaps = multiplies_only && depth_ > 2;
  const auto await = [&](int64_t unfinished) {
    return OnAllThreads(context_.plan,
                        {AwaitGroups(multiplies.sums, static_cast<int>(unfinished))});
  };
  if (multiplies_only) {
    loop.body = MapLeaves(std::move(loop.body), [](Statement leaf) {
      return leaf.kind == Kind::kGroupWait ? Block() : Block{std::move(leaf)};
    });
    loop.body.push_back(await(overlaps ? multiplies.count : 0));
  }
  const int64_t ahead = depth_ - (overlaps ? 2 : 1);
  const Statement wait =
      OnAllThreads(context_.plan, {{.kind = Kind::kWait, .lanes = static_cast<int>(ahead) - 1}});

  // The one barrier of an iteration says both that its tiles have arrived, and that every thread
  // is done with the buffers that are filled next.
  Block body = {wait, barrier, at(now + ahead, std::move(before_)), commit};
  Append(body, std::move(loop.body));
  body.push_back(at(now + ahead, std::move(after_)));
  loop.body = std::move(body);
  const int early = context_.plan.AddVariable(context_.plan.variables[loop.id] + ".early", ahead);
  Statement start = For(early, ahead, {at(ir::Variable(early), std::move(whole_)), commit});
  Block result = {barrier, std::move(start), std::move(loop)};
  if (overlaps) result.push_back(await(0));
  return result;
}

}  // namespace hone::lower
