// A stage as the rules see it: which index moves which operand by what stride, and how much
// arithmetic lies between.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/ir/program.h"

namespace hone::rules {

// How an access moves with one of the stage's variables.
struct Motion {
  std::optional<int64_t> stride = 0;  // In elements; none if it is uneven.
  int64_t period = 1;                 // It stands still within aligned runs of this many steps.
  int dimension = -1;          // The one that the variable indexes alone, if it moves no other.
  std::vector<double> slopes;  // The mean step along each of the tensor's dimensions.

  // Whether it moves along dimension `n` in long, uneven steps, as an index from data does.
  bool Leaps(size_t n) const { return !stride && slopes[n] > 2; }
  // Whether it stands still within each tile of `size` steps.
  bool StillWithin(int64_t size) const { return stride == 0 || period % size == 0; }
};

struct Access {
  int tensor;
  ir::Type type;
  int bytes;  // Of an element.
  int64_t elements;
  bool constant = false;        // The same on every call.
  bool padded = false;          // The `pad` step applies.
  bool guarded = false;         // It may fall outside the tensor, so its loads may need masks.
  bool nearby = false;          // The tensor is made in the same cluster.
  bool alone = true;            // The stage reads the tensor nowhere else.
  std::vector<Motion> motions;  // One for each variable.
  int innermost = 0;            // The last of those that has more than one step.

  const Motion& by_term() const { return motions[innermost]; }

  // The bytes that it touches while each variable covers `box[variable]` steps.
  double Footprint(absl::Span<const int64_t> box) const;
};

struct Operation {
  double weight;       // About how many instructions.
  uint64_t variables;  // One bit for each that it depends on.
};

struct Pattern {
  Pattern(const ir::Program& program, const std::vector<bool>& constant, int stage);

  bool reduces() const { return extents.size() > rank; }

  int stage;
  int rank;
  std::vector<int64_t> extents;  // Of every variable, at most; a guess where it depends on data.
  std::vector<int64_t> least;    // The same, at the smallest open sizes.
  int64_t terms = 1;             // Folded into each element.
  uint64_t varying = 0;          // The variables whose extent varies within a call.
  uint64_t open = 0;             // Those whose extent an open dimension sets.
  double fill = 1;               // The share of its elements that a call typically has.
  uint64_t bounding = 0;         // The variables that choose the data that an extent depends on.
  int widest;                    // ir::WidestBytes.
  int interleaved;               // ir::InterleavedRegisters.
  int components;
  std::vector<Access> reads;  // Each distinct one.
  Access write;
  std::vector<Operation> operations;               // For each term, the combiner's included.
  double latency = 0;                              // Of the combiner, in cycles.
  std::optional<std::array<ir::Type, 2>> factors;  // schedule::NarrowFactors.
};

constexpr uint64_t Bit(int variable) {
  return variable < 0 ? 0 : uint64_t{1} << (variable < 63 ? variable : 63);
}

// About how many instructions one evaluation of `stage`'s values takes, loads included.
double Weight(const ir::Stage& stage);
double TotalWeight(const std::vector<Operation>& operations);

// Where `read` is among the row-major elements of `tensor`.
ir::Expr OffsetOf(const ir::Stage& tensor, const ir::Expr& read);

// `ir::Reads`, each one once.
std::vector<ir::Expr> DistinctReads(const ir::Stage& stage);

}  // namespace hone::rules
