// Which of a GPU's blocks and threads run each point of a stage.
//
// The loops that are bound to blocks number the grid in row-major order, and so do a stage's loops
// that are bound to threads. A stage that is placed outside its host's threads binds its own, so
// the whole block computes it. One that is placed inside them is computed by each for itself.
#pragma once

#include "core/lower/loop_program.h"
#include "core/lower/plan.h"

namespace hone::lower {

// Refuses a CPU's steps on a GPU, and a GPU's on a CPU.
absl::Status CheckStepsSuit(const schedule::Schedule& schedule, const target::Target& target,
                            int stage);

// Fills in the strides of the bound loops of `stage`, its threads, and whether it is held.
// Guards that a whole tile passes or fails are made to say so.
absl::Status PlanThreads(const schedule::Schedule& schedule, const target::Target& target,
                         int stage, Plan& plan);

// A thread has a slot for each element that it computes: how many, the one for the element at
// `indices`, and the one that the stage's loops are at.
int64_t SlotCount(const StagePlan& stage);
ir::Expr SlotOf(const StagePlan& stage, absl::Span<const ir::Expr> indices);
ir::Expr OwnSlot(const StagePlan& stage);

// What is in no loop that is bound to threads runs on the first alone. This runs on all.
Statement OnAllThreads(const Plan& plan, Block body);

// Where several threads have an element's value, only one may store it in memory.
Block ByOneThread(const StagePlan& stage, Block store);

// A launch that runs `body` once for each index below `count`.
Block OverGrid(Plan& plan, const std::string& name, int64_t count,
               absl::FunctionRef<Statement(const ir::Expr&)> body);

}  // namespace hone::lower
