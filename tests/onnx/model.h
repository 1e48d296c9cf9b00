// Writes small ONNX models, and runs imported ones through the interpreter.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "core/ir/sizes.h"
#include "core/onnx/import.h"
#include "core/reference/tensor.h"

namespace hone::onnx {

using Extents = std::vector<int64_t>;
using Names = std::vector<std::string>;

std::string ReadFile(const std::filesystem::path& path);
int CodeOf(ir::Type type);

reference::Tensor TensorOf(ir::Type type, const Extents& shape, const std::vector<double>& numbers);
std::vector<double> Numbers(const reference::Tensor& tensor);
Input AsInput(const reference::Tensor& tensor);

// The outputs. It also checks what ir::Model promises.
absl::StatusOr<std::vector<reference::Tensor>> Evaluate(const ir::Model& model,
                                                        std::vector<reference::TensorView> inputs);

// Expects `open`, which is `bytes` imported with `options`, to give at these sizes just what the
// import for those sizes alone gives. Inputs that are not `supplied` are drawn.
void ExpectSameWhenBound(std::string_view bytes, Options options, const ir::Model& open,
                         const ir::Sizes& sizes,
                         const std::map<std::string, reference::Tensor>& supplied = {});

class ModelText {
 public:
  using Setting = std::variant<int, float, std::string, Extents, ::onnx::GraphProto>;

  explicit ModelText(int opset = 18);

  // A negative extent is open, and has no name.
  ModelText& In(const std::string& name, const Extents& shape, ir::Type type = ir::Type::kF32);
  // Each extent is a number or a dimension's name.
  ModelText& Open(const std::string& name, const Names& shape, ir::Type type = ir::Type::kF32);
  ModelText& Weight(const std::string& name, const Extents& shape,
                    const std::vector<double>& numbers, ir::Type type = ir::Type::kF32);
  ModelText& List(const std::string& name, const Extents& numbers);
  // The node is named after its first output.
  ModelText& Add(const std::string& op, const Names& inputs, const Names& outputs,
                 const std::map<std::string, Setting>& attributes = {});
  ModelText& Out(const std::string& name);

  absl::StatusOr<Imported> Import(const Options& options = {}) const;
  // The message of a refusal; the test fails if there is none.
  std::string Refusal(const Options& options = {}) const;
  // The elements of the first output.
  std::vector<double> Run(const std::vector<std::vector<double>>& inputs = {}) const;

  ::onnx::ModelProto proto;
};

}  // namespace hone::onnx
