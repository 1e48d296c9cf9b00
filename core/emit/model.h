// Turns a model's calls, and the loop programs of its kernels, into one library's module.
#pragma once

#include <string>

#include "absl/types/span.h"
#include "core/emit/llvm.h"
#include "core/graph/graph.h"
#include "core/ir/sizes.h"

namespace hone::emit {

// A kernel's code for some of its sizes.
struct Version {
  ir::Box box;
  const lower::LoopProgram* loops;  // Of the kernel as ir::Restrict leaves it for `box`.
};
// Their boxes hold, once, each size that the kernel is to be called at. With no open dimension
// there is one.
using Versions = std::vector<Version>;

// `kernels` has one for each of the graph's. The `bitcode` is a parcel (core/runtime/parcel.h) that
// holds the weights too, and a builder takes it as it takes any other. The hash leaves them out.
// The library's const inputs are those of `graph.whole`, so a model's has none.
Module EmitModel(const graph::Graph& graph, absl::Span<const Versions> kernels,
                 const target::Target& target, int threads);

// What one instance of that library takes, the weights in its file aside.
struct ModelMemory {
  int64_t constant_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
};
ModelMemory MemoryOf(const graph::Graph& graph, absl::Span<const Versions> kernels);

}  // namespace hone::emit
