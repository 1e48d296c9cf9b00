// Turns a model's calls, and the loop programs of its kernels, into one library's module.
#pragma once

#include <string>

#include "absl/types/span.h"
#include "core/emit/llvm.h"
#include "core/graph/graph.h"

namespace hone::emit {

// `kernels` has one for each of the graph's. The `bitcode` is a parcel (core/runtime/parcel.h) that
// holds the weights too, and a builder takes it as it takes any other. The hash leaves them out.
// The library has no const inputs.
Module EmitModel(const graph::Graph& graph, absl::Span<const lower::LoopProgram> kernels,
                 const target::Target& target, int threads);

// What one instance of that library takes, the weights in its file aside.
struct ModelMemory {
  int64_t constant_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
};
ModelMemory MemoryOf(const graph::Graph& graph, absl::Span<const lower::LoopProgram> kernels);

}  // namespace hone::emit
