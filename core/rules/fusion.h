// Which stages run together. These choices are made once, before the search.
#pragma once

#include <optional>
#include <vector>

#include "core/rules/pattern.h"
#include "core/schedule/schedule.h"

namespace hone::rules {

// How far along a stage's `axis` a band of a cluster reaches: scale * (its size - 1) + 1 + halo.
struct Reach {
  int axis;
  int64_t scale = 1;
  int64_t halo = 0;

  // Whether neighbouring bands need some of the same elements.
  bool overlaps() const { return halo >= scale; }
};

// A stage, and if it is a reduction, the element-wise stage that alone reads it.
struct Group {
  Pattern main;
  std::optional<Pattern> epilogue;
  std::vector<int> last_axes;  // For each of the main stage's own axes, that of the last stage.
  std::vector<Reach> reaches;  // For each of the cluster's `axes`, in the main stage.
  std::optional<Reach> slice;  // The same, for the cluster's `sliced` variable.
  // The epilogue's other reductions that have the main stage's access pattern, and so its tiles.
  std::vector<Group> siblings;

  const Pattern& last() const { return epilogue ? *epilogue : main; }
};

// Groups that can be computed a band at a time, so that what passes between them stays in cache:
// the rows of a softmax, a block of queries in attention.
struct Cluster {
  std::vector<Group> groups;  // Readers first. Only the first is read from outside.
  // Axes of the first group's last stage. A band is one step of each but the last, and some steps
  // of the last.
  std::vector<int> axes;
  // A variable of the first group's reduction, whose terms other groups can make a slice at a time.
  int sliced = -1;
  bool constant = false;  // It runs in `create`.
};

// Multiplies by the reciprocal of a shared divisor, in the stages whose last bits a sum or an
// exponential has left open already.
void UseReciprocals(schedule::Schedule& schedule);

// Inlines what is cheaper to compute again than to store and load, which costs as much as
// `round_trip` instructions.
void InlineCheap(schedule::Schedule& schedule, double round_trip);

// On a CPU: inlines, and factors the reductions that have too few outputs to share among `threads`.
void Simplify(schedule::Schedule& schedule, int threads);

// If `reader` reads each element of reduction `id` once, at its own indices in some order, the
// reader's axis for each of the reduction's.
std::optional<std::vector<int>> EpilogueAxes(const ir::Program& program, int id,
                                             const ir::Stage& reader);

std::vector<Cluster> FindClusters(const ir::Program& program, int threads);

// The groups of `cluster`, and their siblings, with nothing to tie them together.
std::vector<Group> Separately(const Cluster& cluster);

}  // namespace hone::rules
