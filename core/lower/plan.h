// Where each stage runs, over which region, and in which loops: all that the steps imply, worked
// out and checked before any statement is built.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/lower/span.h"
#include "core/schedule/schedule.h"
#include "core/target/dot_product.h"
#include "core/target/target.h"

namespace hone::lower {

struct PlannedLoop {
  int variable;
  int64_t extent;  // At most; the guards trim it.
  schedule::LoopKind kind;
  bool reduces;
  int source;                // The schedule's loop that it is, or is part of.
  bool accumulates = false;  // Fresh accumulators start just outside it.
  bool chunks = false;       // It counts the registers of a vectorised loop.
  bool wide = false;         // On a GPU: an unrolled loop whose accesses are to be merged.
  std::vector<int> stages;   // Computed at the start of each iteration, in this order.
};

// A point of the loops is one of the stage's only if index < limit.
struct Guard {
  ir::Expr index;
  ir::Expr limit;
  bool reduces;
};

struct StagePlan {
  int root = -1;             // The stage at the root whose loops it is in, or itself.
  std::vector<int> outer;    // The variables of the loops around it, outermost first.
  bool in_parallel = false;  // Whether one of those is parallel, or bound to threads.
  int64_t copies = 1;        // How many times unrolling those repeats it.

  std::vector<PlannedLoop> loops;         // Outermost first.
  int lanes = 1;                          // Of the innermost loop, if that is a vector.
  std::optional<target::DotProduct> dot;  // What sums its terms, several at a time.
  std::vector<ir::Expr> indices;          // Each variable of the stage, in terms of loops.
  // For working out regions: each variable as a start and an offset that stays within a tile even
  // where the tile's loops overshoot it. A window's start is where the region would start, were it
  // neither cut off at 0 nor partly kept from the iteration before.
  std::vector<ir::Expr> offsets;
  std::vector<ir::Expr> starts;
  std::vector<ir::Expr> window_starts;
  std::vector<Guard> guards;

  std::vector<Span> storage;  // What its buffer holds, along each axis.
  int64_t fold = 0;           // The storage size of the folded axis, if any.
  bool stored_at_root = true;
  bool stored_in_parallel = false;

  // On a GPU.
  int64_t threads = 1;            // How many its bound loops take.
  ir::Expr thread = 0;            // The number of the one that runs it, in terms of loops.
  std::vector<ir::Expr> inverse;  // Each loop, in terms of the variables less their `starts`.
  bool held = false;              // Each element stays with the thread that computes it.

  // The position in `loops` of the innermost part of the schedule's loop `source`.
  int PositionOf(int source) const;
  // `outer`, then the variables of `loops` up to and including `position`.
  std::vector<int> VariablesThrough(int position) const;
};

struct Plan {
  std::vector<int> order;  // The stages that the outputs need, producers first.
  std::vector<std::vector<int>> readers;
  std::vector<StagePlan> stages;
  std::vector<std::string> variables;  // Names. An inner loop has a larger id than those around it.
  ir::Facts facts;                     // The range of each.
  std::optional<ir::Expr> thread;      // On a GPU, the variable that numbers a block's threads.
  absl::flat_hash_map<int, int64_t> strides;  // Of each bound loop, in blocks or in threads.

  bool has_groups = false;  // Whether a group's matrix instruction, or its definition, may be used.

  bool on_gpu() const { return thread.has_value(); }

  int AddVariable(std::string name, int64_t extent);
};

absl::StatusOr<Plan> MakePlan(const schedule::Schedule& schedule, const target::Target& target);

// Fills in the loops, lanes, offsets, indices and guards of `stage`, so that each of its variables
// runs from 0 to its entry in `sizes`.
absl::Status PlanLoops(const schedule::Schedule& schedule, const target::Target& target, int stage,
                       absl::Span<const int64_t> sizes, Plan& plan);

// What `readers` read of `tensor` while the loops `fixed` stand still.
std::vector<Span> RegionRead(const ir::Program& program, const Plan& plan, int tensor,
                             absl::Span<const int> readers, absl::Span<const int> fixed);

}  // namespace hone::lower
