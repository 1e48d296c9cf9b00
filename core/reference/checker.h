// Decides whether compiled code gave a right result.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "core/reference/tensor.h"

namespace hone::reference {

// Holds the expected outputs for one set of inputs. The program, and the shapes and data of the
// inputs, must outlive it unchanged.
class Checker {
 public:
  // Whether interpreting all of `program` takes no more than about a tenth of a second.
  static bool IsSmall(const ir::Program& program);

  // Expects the interpreter's outputs. Fails as Interpret does.
  static absl::StatusOr<Checker> FromInterpreter(const ir::Program& program,
                                                 absl::Span<const TensorView> inputs);

  // For a large program: expects `outputs`, which code compiled from ExposeMilestones(program)
  // gave, once the interpreter has confirmed them at the corners, along the edges and at a sample
  // drawn from `seed`. DataLoss, with the mismatch, if it does not. Code that is confirmed at
  // several `sizes` has a share of the sample at each.
  static absl::StatusOr<Checker> FromOutputs(const ir::Program& program,
                                             absl::Span<const TensorView> inputs,
                                             std::vector<Tensor> outputs, uint64_t seed,
                                             int sizes = 1);

  Checker(Checker&&) noexcept;
  Checker& operator=(Checker&&) noexcept;
  ~Checker();

  // Whether every expected element is NaN, so that a match proves nothing.
  bool ExpectsOnlyNaN() const;

  // Nothing if `outputs` are right, as docs/language.md defines it. Otherwise the first wrong
  // element: its tensor, its position, its value and the expected one. Not thread-safe.
  std::optional<std::string> FindMismatch(absl::Span<const TensorView> outputs);

 private:
  struct State;
  explicit Checker(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace hone::reference
