// The shapes of a model's inputs, from its declarations and from what the user gives.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/onnx/builder.h"
#include "core/onnx/file.h"
#include "core/onnx/import.h"

namespace hone::onnx {

struct Signature {
  std::vector<Value> inputs;  // One for each of the graph's.
  // As Imported has them.
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, int64_t> sizes;
};

Signature BindSignature(const Graph& graph, const Options& options, Builder& builder);

}  // namespace hone::onnx
