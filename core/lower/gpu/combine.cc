#include "core/lower/gpu/combine.h"

#include <bit>

#include "core/lower/gpu/threads.h"

namespace hone::lower {
namespace {

using ir::Expr;
using schedule::LoopKind;

class Combiner {
 public:
  Combiner(const Context& context, int stage, int sums, FoldInto fold)
      : context_(context),
        stage_(context.schedule.program().stages[stage]),
        threads_(context.plan.stages[stage].threads),
        sums_(sums),
        slots_(context.loops.buffers[sums].elements()),
        fold_(fold) {}

  // Over the threads `stride` apart, in aligned runs of `count`.
  Block Run(int64_t stride, int64_t count) const {
    int64_t width = stride;  // Of the runs of threads that exchanges bring together.
    if (std::has_single_bit<uint64_t>(stride)) {
      for (; width < target::kWarp && count % 2 == 0; count /= 2) width *= 2;
    }
    Block block;
    if (width > stride) block.push_back(WithinWarp(stride, width));
    if (count > 1) Append(block, ThroughMemory(stride, width, count));
    return block;
  }

 private:
  Statement Repeat(const char* name, int64_t count,
                   absl::FunctionRef<Block(const Expr&)> body) const {
    const int variable = context_.plan.AddVariable(absl::StrCat(stage_.name, ".", name), count);
    return For(variable, count, body(ir::Variable(variable)),
               count <= target::kWarp || count == slots_ ? LoopKind::kUnrolled : LoopKind::kSerial);
  }

  Expr Own(int component, const Expr& slot) const {
    return Load(stage_.types[component], sums_ + component, slot);
  }

  Statement WithinWarp(int64_t stride, int64_t width) const {
    const auto step = [&](const Expr& round, const Expr& slot) {
      Block block;
      std::vector<Expr> others;
      for (int n = 0; n < stage_.types.size(); ++n) {
        const int other = context_.loops.AddRegisters(stage_.name, stage_.types[n], 1, 1);
        block.push_back({.kind = Statement::Kind::kExchange,
                         .id = other,
                         .value = Own(n, slot),
                         .index = 0,
                         .mask = ir::Make(ir::Op::kShiftLeft, {stride, round})});
        others.push_back(Load(stage_.types[n], other, 0));
      }
      Append(block, fold_(slot, others));
      return block;
    };
    const int rounds = std::countr_zero<uint64_t>(width / stride);
    return OnAllThreads(
        context_.plan, {Repeat("round", rounds, [&](const Expr& round) -> Block {
          return {Repeat("slot", slots_, [&](const Expr& slot) { return step(round, slot); })};
        })});
  }

  Block ThroughMemory(int64_t stride, int64_t width, int64_t count) const {
    const Expr thread = *context_.plan.thread;
    const int64_t size = threads_ / width * stride;
    const int first = static_cast<int>(context_.loops.buffers.size());
    for (ir::Type type : stage_.types)
      context_.loops.buffers.push_back(
          {stage_.name + ".parts", type, Scope::kBlock, {slots_, size}});
    const auto place = [&](const Expr& slot, const Expr& run) {
      return slot * size + run * stride + thread % stride;
    };
    const auto publish = [&](const Expr& slot) {
      Block block;
      for (int n = 0; n < stage_.types.size(); ++n)
        block.push_back(Store(first + n, place(slot, thread / width), Own(n, slot)));
      return block;
    };
    const auto gather = [&](const Expr& slot) {
      const auto part = [&](const Expr& number) {
        std::vector<Expr> values;
        values.reserve(stage_.types.size());
        const Expr index = place(slot, thread / (width * count) * count + number);
        for (ir::Type type : stage_.types)
          values.push_back(Load(type, first + values.size(), index));
        return values;
      };
      Block block;
      for (const Expr& value : part(0)) block.push_back(Store(sums_ + block.size(), slot, value));
      block.push_back(
          Repeat("part", count - 1, [&](const Expr& n) { return fold_(slot, part(n + 1)); }));
      return block;
    };
    const Expr takes_part = ir::Less(thread, threads_);
    return {OnAllThreads(context_.plan, {If(ir::And(takes_part, ir::Less(thread % width, stride)),
                                            {Repeat("slot", slots_, publish)})}),
            OnAllThreads(context_.plan, {If(takes_part, {Repeat("slot", slots_, gather)})})};
  }

  const Context& context_;
  const ir::Stage& stage_;
  const int64_t threads_;
  const int sums_;
  const int64_t slots_;
  const FoldInto fold_;
};

}  // namespace

Block CombineThreads(const Context& context, int stage, int sums, FoldInto fold) {
  Block block;
  for (const PlannedLoop& loop : context.plan.stages[stage].loops) {
    if (loop.kind != LoopKind::kThread || !loop.reduces) continue;
    Append(block, Combiner(context, stage, sums, fold)
                      .Run(context.plan.strides.at(loop.variable), loop.extent));
  }
  return block;
}

}  // namespace hone::lower
