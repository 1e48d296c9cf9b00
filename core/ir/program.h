// A program: a DAG of pure stages, each a tensor defined by an expression over its indices.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ir/expr.h"
#include "core/ir/facts.h"

namespace hone::ir {

// An index that runs over [0, extent).
struct Axis {
  std::string name;  // Unique within its stage.
  Expr extent;       // An i64. That of a stage's own axis is an IsSize, and always positive.
};

// Folds a tuple over some axes. The combiner is associative and commutative, rounding aside, so
// a schedule may take the terms in any order.
struct Reduction {
  // An extent may use the stage's own axes and earlier ones of these, and may read tensors. It may
  // be zero or less.
  std::vector<Axis> axes;
  std::vector<Expr> identity;  // One constant for each component.
  std::vector<Expr> combiner;  // One expression of kPartial nodes and constants for each component.
};

enum class Role : uint8_t {
  kInput,
  kConstantInput,  // The same on every call.
  kTable,          // A literal tensor.
  kTemporary,
  kOutput,
};

struct Stage {
  // Unique within the program. A name that Hone makes up has a dot in it, as in `Y.sum`.
  std::string name;
  Role role = Role::kTemporary;
  std::vector<Type> types;  // One for each component. Only a temporary has several.
  std::vector<Axis> axes;   // The shape. An input's or a table's axes are named d0, d1, ...

  // A temporary's or an output's components, or with a reduction the terms to fold. Variable n is
  // the n-th of `axes` followed by the reduction's axes.
  std::vector<Expr> values;
  std::optional<Reduction> reduction;

  std::vector<Expr> table;  // A table's constants, row-major.

  bool computed() const { return role == Role::kTemporary || role == Role::kOutput; }
  int rank() const { return static_cast<int>(axes.size()); }
  int variable_count() const {
    return rank() + (reduction ? static_cast<int>(reduction->axes.size()) : 0);
  }
  const Axis& axis(int variable) const {
    return variable < rank() ? axes[variable] : reduction->axes[variable - rank()];
  }
};

// A size that each call chooses (sizes.h). No const input or table has one in its shape.
struct Dimension {
  std::string name;
  Interval range;
};

struct Program {
  std::string name;

  // A stage's id is its position. A front end lists producers before their readers; the stages
  // that a schedule adds come last, so use TopologicalOrder.
  std::vector<Stage> stages;

  // The stages that the caller passes, in the signature's order: inputs, then outputs.
  std::vector<int> parameters;

  // What a call reports when the kChecked with this id fails.
  std::vector<std::string> checks;

  // The open ones, by id.
  std::vector<Dimension> dimensions;
};

// The largest value of each extent, at least 1.
std::vector<int64_t> Shape(const Stage& stage);
int64_t ElementCount(const Stage& stage);

// The variables from `begin` up to `end`, and those of a stage's own axes.
std::vector<Expr> Variables(int begin, int end);
std::vector<Expr> OwnIndices(const Stage& stage);

// The ranges of a stage's variables.
Facts FactsOf(const Stage& stage);

// Calls `visit` on a stage's values and on its reduction's extents: all that may read a tensor.
void ForEachExpr(const Stage& stage, absl::FunctionRef<void(const Expr&)> visit);
void ChangeEachExpr(Stage& stage, absl::FunctionRef<Expr(const Expr&)> change);

// Every kRead in a stage, padded ones too.
std::vector<Expr> Reads(const Stage& stage);

// The ids of the stages that `stage` reads, ascending.
std::vector<int> Producers(const Stage& stage);

// Whether an extent of `stage`'s reduction reads `tensor`.
bool BoundsReduction(const Stage& stage, int tensor);

// The stages that the outputs need, outputs included, each after its producers.
std::vector<int> TopologicalOrder(const Program& program);

// For each stage, the stages among TopologicalOrder that read it, in that order.
std::vector<std::vector<int>> Readers(const Program& program);

// For each stage, whether it has the same value on every call.
std::vector<bool> ConstantStages(const Program& program);

// The size of the widest value that a stage handles, index arithmetic aside. It sets how many
// lanes a vector register gives the stage.
int WidestBytes(const Stage& stage);

// For each stage, whether the outputs are certain to need all its elements.
std::vector<bool> WhollyNeeded(const Program& program);

// Whether computing only what readers need of `stage` could leave out one of its run-time checks.
bool MaySkipCheck(const Program& program, int stage);

// Folds (value, position) to the first of the greatest values, or of the least. A NaN beats any
// number.
Reduction Search(std::vector<Axis> axes, Type type, bool greatest);

// Whether the reduction is one floating-point sum.
bool IsFloatSum(const Reduction& reduction);

// The condition that every index of `read` is within its tensor.
Expr InRange(const Program& program, const Expr& read);

}  // namespace hone::ir
