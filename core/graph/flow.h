// What the graph's passes work on, and the one way in which they change it.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ir/program.h"

namespace hone::graph {

// A model or a kernel. A parameter keeps its order in memory, but not its shape.
struct Flow {
  ir::Program program;                    // With no names and no list of parameters.
  std::vector<int> sources;               // For each parameter, which tensor it is.
  std::vector<std::vector<int>> origins;  // For each stage, the model's stages that went into it.

  int Add(ir::Stage stage, int source, std::vector<int> from = {});
};

// (variable / divisor) % extent, where both are sizes.
struct Digit {
  int variable;
  ir::Expr divisor;
  ir::Expr extent;
};

// A stage's new variables, each as digits of the old ones, the most significant first. Every digit
// that has several values must appear once. A variable whose extent varies within a call, or may be
// less than 1, stays whole and alone, and its digit has the extent 0.
struct Shaping {
  std::vector<std::vector<Digit>> axes;
  std::vector<std::vector<Digit>> terms;  // The reduction's.

  // Changes nothing.
  explicit Shaping(const ir::Stage& stage);

  std::vector<std::vector<Digit>>& Holding(const ir::Stage& stage, int variable) {
    return variable < stage.rank() ? axes : terms;
  }
};

// `stage` over the new variables.
ir::Stage Reshape(const ir::Stage& stage, const Shaping& shaping);

// Makes one flow from another, producers first. What no output needs is left out.
class Rewriter {
 public:
  // `decide` gets each stage's old id, and the stage as it reads the new flow. It must call one of
  // the functions below.
  static Flow Run(Flow old, absl::FunctionRef<void(Rewriter&, int id, ir::Stage stage)> decide);

  // Returns the new id.
  int Keep(ir::Stage stage);
  int Keep(const ir::Stage& stage, const Shaping& shaping);
  // Its readers take in its value.
  void Inline(ir::Stage stage);
  // Its readers read the new flow's stage `twin`.
  void Alias(int twin);

  const ir::Program& old() const { return old_.program; }
  const ir::Program& program() const { return new_.program; }
  // Of a stage in the new flow.
  bool constant(int id) const { return constant_[id]; }
  bool IsConstant(const ir::Stage& stage) const;

 private:
  explicit Rewriter(Flow old);
  ir::Expr Translate(const ir::Expr& expr, const ir::Facts& facts);
  ir::Expr TranslateRead(const ir::Expr& read, const ir::Expr* fill, const ir::Facts& facts);
  void ReadAt(int id, const std::vector<ir::Expr>& place);

  Flow old_;
  Flow new_;
  std::vector<bool> constant_;
  std::vector<std::vector<ir::Expr>> views_;  // Each old stage's components, from the new flow.
  int current_ = 0;
};

// The reads whose indices may be out of range.
bool Pads(const ir::Stage& reader, int tensor);

// Whether `extent` is a positive size that subtracts nothing, so that a product of such is known to
// be positive once it is multiplied out.
bool IsFactor(const ir::Expr& extent);

// The product of two sizes in normal form, and that of a stage's own extents.
ir::Expr Times(const ir::Expr& a, const ir::Expr& b);
ir::Expr Elements(const ir::Stage& stage);

// How many divisions and remainders of indices there are. Those of sizes are done once a call.
int CountDivisions(const ir::Expr& expr);
int CountDivisions(const ir::Stage& stage);

}  // namespace hone::graph
