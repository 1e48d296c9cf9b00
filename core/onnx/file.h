// What an ONNX file says, as plain data. Only file.cc knows Protocol Buffers.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/model.h"
#include "core/onnx/value.h"

namespace hone::onnx {

struct Tensor {
  Type type;
  Shape shape;
  ir::Weight data;
};

// Decodes a tensor or refuses it, so that one which nothing reads costs nothing.
using StoredTensor = std::function<Tensor()>;

struct Graph;

struct Attribute {
  enum class Kind : uint8_t { kInteger, kIntegers, kReal, kReals, kText, kTensor, kGraph, kOther };

  Kind kind = Kind::kOther;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;  // A list of them is of kind kText too.
  StoredTensor tensor;
  std::shared_ptr<const Graph> graph;
  std::string reference;  // If not empty, the value is that of this attribute of the function.
};

using Attributes = std::map<std::string, std::shared_ptr<const Attribute>, std::less<>>;

struct Node {
  std::string label;  // As in "conv1 (Conv)".
  std::string op;     // With its domain unless that is ONNX's own, as in "com.microsoft.FastGelu".
  int64_t opset = 0;  // Of its domain; 0 if the model imports none.
  std::vector<std::string> inputs;  // An empty name is an absent tensor.
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct Dimension {
  int64_t extent = -1;  // Negative if it is open.
  std::string name;
};

struct Declaration {
  std::string name;
  int element_type = 0;                         // ONNX's code; 0 for what is not a tensor.
  std::optional<std::vector<Dimension>> shape;  // Absent if even the rank is open.
};

// The model, a branch, or a function's body.
struct Graph {
  std::vector<Declaration> inputs;  // Without those that are initializers.
  std::map<std::string, StoredTensor> initializers;
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
  Attributes defaults;  // Of a function's attributes.
};

struct File {
  Graph graph;
  std::map<std::string, Graph> functions;  // By Node::op.
};

// `external` has the files of external data, and must outlive the result.
File Parse(std::string_view bytes, const std::map<std::string, std::string_view>& external);

// The type with ONNX's code, or a refusal that names it.
Type TypeOfCode(int64_t code);

}  // namespace hone::onnx
