// Any bytes are a model whose reads are in range, or are refused as the user's fault.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/work.h"
#include "core/onnx/import.h"
#include "core/reference/evaluator.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr int64_t kMostWork = 1 << 16;
  static const std::string weights = "The bytes of every model's external data, whatever it holds.";
  const auto imported = hone::onnx::Import({reinterpret_cast<const char*>(data), size},
                                           {.files = {{"weights", weights}}});
  if (!imported.ok()) {
    if (!absl::IsInvalidArgument(imported.status())) std::abort();
    return 0;
  }
  const hone::ir::Program& program = imported->model.program;
  for (const auto& [id, weight] : imported->model.weights) {
    if (weight.bytes.size() != ByteCount(program.stages[id])) std::abort();
  }
  for (const hone::ir::Stage& stage : program.stages) {
    if (ByteCount(stage) > kMostWork) return 0;
  }
  std::vector<hone::reference::Tensor> zeros;
  for (int id : hone::reference::InputIds(program))
    zeros.push_back(hone::reference::Zeros(program.stages[id]));
  const std::vector<hone::reference::TensorView> inputs = hone::reference::Views(zeros);
  if (absl::IsInternal(hone::reference::Evaluator(program, inputs, kMostWork).Outputs().status()))
    std::abort();
  return 0;
}
