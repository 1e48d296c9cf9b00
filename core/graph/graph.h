// A model as a list of calls to kernels, with a place for every tensor that passes between them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/ir/model.h"
#include "core/target/target.h"

namespace hone::graph {

// What a model's schedule says of the graph as a whole.
struct Choices {
  // Whether a product's result is stored with the axis that moves its weights innermost, as are
  // the tensors that follow from it: channels last, for an image.
  bool features_last = true;
  // Whether products share a kernel where what passes between them is larger than their weights.
  bool chains = true;

  bool operator==(const Choices&) const = default;
};

Choices DefaultChoices(const target::Target& target);

enum class Home : uint8_t {
  kArgument,  // The caller's tensor number `offset`; among a call's constants, that of `create`.
  kWeights,   // At `offset` in the library's weights.
  kPrepared,  // At `offset` among what the preparations leave.
  kArena,     // At `offset` in the instance's scratch memory.
};

struct Address {
  Home home;
  int64_t offset;

  auto operator<=>(const Address&) const = default;
};

struct Call {
  int kernel;
  std::vector<Address> constants;  // The kernel's const inputs.
  std::vector<Address> tensors;    // Its other inputs, then its output.
  std::vector<int> checks;         // For each of the kernel's checks, the model's.
  std::vector<std::string> nodes;  // The origins of its stages, each once.
  std::vector<ir::Expr> sizes;     // Of the kernel's open dimensions, in terms of the model's.
};

struct StoredWeight {
  int64_t offset;
  ir::Weight weight;
};

struct Graph {
  // The model's own program, with no weights among its parameters.
  ir::Program whole;
  // No two have one canonical hash. Kernel n is called `kn`, and its stages have made-up names.
  // Each has open dimensions of its own, which the shapes of its parameters give.
  std::vector<ir::Program> kernels;
  std::vector<Call> calls;
  // These run once, before any kernel packs its constants: the parts of long chains of constant
  // stages.
  std::vector<Call> preparations;
  std::vector<StoredWeight> weights;  // In the order of their offsets, and of their first use.
  int64_t weight_bytes = 0;
  int64_t prepared_bytes = 0;
  int64_t arena_bytes = 0;
};

// Whether a tensor may take the place of one whose readers are done.
enum class Reuse : uint8_t { kYes, kNo };

// Deterministic, and linear in the number of stages. `reuse` changes only the arena's offsets.
Graph Divide(const ir::Model& model, const Choices& choices, Reuse reuse = Reuse::kYes);

// A kernel as a graph of one call, under its own names.
Graph Alone(const ir::Program& kernel);

}  // namespace hone::graph
