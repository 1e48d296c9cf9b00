// Short ways to compile and interpret a kernel in a test.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "core/language/language.h"
#include "core/reference/interpreter.h"
#include "core/reference/range.h"

namespace hone {

using Numbers = std::vector<reference::Number>;

inline ir::Program Compiled(const std::string& source,
                            const language::Dimensions& dimensions = {}) {
  absl::StatusOr<language::Kernel> kernel = language::Compile(source, {.dimensions = dimensions});
  if (!kernel.ok()) throw std::runtime_error(kernel.status().ToString());
  return std::move(kernel->program);
}

// One tensor for each of the stages `ids`. A short list of numbers repeats.
inline std::vector<reference::Tensor> Filled(const ir::Program& program,
                                             const std::vector<int>& ids,
                                             const std::vector<Numbers>& values) {
  std::vector<reference::Tensor> tensors;
  for (size_t n = 0; n < ids.size(); ++n) {
    reference::Tensor& tensor = tensors.emplace_back(reference::Zeros(program.stages[ids[n]]));
    const int64_t size = tensor.view().size();
    for (int64_t offset = 0; offset < size; ++offset) {
      const reference::Number value = values.at(n)[offset % values[n].size()];
      Store(tensor, offset,
            IsFloat(tensor.type) ? ir::FromReal(static_cast<double>(value))
                                 : static_cast<int64_t>(static_cast<__int128>(value)));
    }
  }
  return tensors;
}

inline Numbers NumbersOf(const reference::Tensor& tensor) {
  Numbers numbers(tensor.view().size());
  for (int64_t n = 0; n < numbers.size(); ++n)
    numbers[n] =
        reference::ToNumber(tensor.type, reference::Load(tensor.type, tensor.bytes.data(), n));
  return numbers;
}

// The kernel's last output.
inline absl::StatusOr<Numbers> Call(const std::string& source,
                                    const std::vector<Numbers>& inputs = {}) {
  const ir::Program program = Compiled(source);
  const auto outputs =
      reference::Interpret(program, Views(Filled(program, reference::InputIds(program), inputs)));
  if (!outputs.ok()) return outputs.status();
  return NumbersOf(outputs->back());
}

// `count` stages, each one more than the last.
inline std::string Chain(int count) {
  std::string source = "kernel chain(T0: f32[4]) -> (Y: f32[4]) {\n";
  for (int n = 1; n < count; ++n)
    source += "let T" + std::to_string(n) + "[i < 4] = T" + std::to_string(n - 1) + "[3 - i] + 1\n";
  return source + "Y[i] = T" + std::to_string(count - 1) + "[i] + 1\n}";
}

}  // namespace hone
