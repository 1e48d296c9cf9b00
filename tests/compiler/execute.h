// Takes a schedule through the whole compiler, and calls the library in another process.
#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_replace.h"
#include "core/ir/sizes.h"
#include "core/language/language.h"
#include "core/reference/tensor.h"
#include "core/schedule/schedule.h"
#include "core/target/target.h"

namespace hone::target {
inline void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }
}  // namespace hone::target

namespace hone {

// The kinds of code that this machine can run: its own; AVX-512's, or failing that its vectors and
// registers on AVX2 instructions; and last NEON, under qemu on x86.
const std::vector<target::Target>& RunnableTargets();

// Names a test by its target.
inline constexpr auto NameOfTarget = [](const auto& info) {
  return absl::StrReplaceAll(info.param.name, {{"-", "_"}});
};

// Execute takes the type and the shape from the program.
template <typename T>
reference::Tensor TensorOf(const std::vector<T>& elements) {
  const auto* bytes = reinterpret_cast<const std::byte*>(elements.data());
  return {.bytes = {bytes, bytes + elements.size() * sizeof(T)}};
}

template <typename T>
std::vector<T> ElementsOf(const reference::Tensor& tensor) {
  const auto* elements = reinterpret_cast<const T*>(tensor.bytes.data());
  const size_t count = tensor.bytes.size() / sizeof(T);
  return {elements, elements + count};
}

// These end the test program if they are refused.
target::Target TargetOf(std::string_view name);
ir::Program ProgramOf(std::string_view source, const language::Ranges& ranges = {});
schedule::Schedule ScheduleOf(const ir::Program& program, std::string_view steps);
schedule::Schedule DefaultOf(const ir::Program& program, const target::Target& target);

// Returns the wait status.
int RunToEnd(std::vector<std::string> command);

// Why `steps` are refused; empty if they are not.
std::string RefusalOf(const ir::Program& program, std::string_view steps,
                      std::string_view target = "x86-64-v3");

// Ends the test program if the schedule is refused.
std::string AssemblyOf(const schedule::Schedule& schedule, const target::Target& target);

// Gives a library's outputs at some sizes, its error as OutOfRange, or Internal if it crashed.
using Callable = std::function<absl::StatusOr<std::vector<reference::Tensor>>(
    const ir::Sizes& sizes, absl::Span<const reference::Tensor> inputs)>;

// Any GPU's schedule runs on OpenCL.
absl::StatusOr<Callable> CallableOf(const schedule::Schedule& schedule,
                                    const target::Target& target);

// One call of that, for a program with no open dimension.
absl::StatusOr<std::vector<reference::Tensor>> Execute(const schedule::Schedule& schedule,
                                                       const target::Target& target,
                                                       absl::Span<const reference::Tensor> inputs);

// The same for a CPU's library, whose name is `kernel` and whose signature is `program`'s.
absl::StatusOr<std::vector<reference::Tensor>> CallLibrary(
    std::string_view code, const ir::Program& program, const target::Target& target,
    absl::Span<const reference::Tensor> inputs);

// How `call` differs from the interpreter at the first of `sizes` where it does, on inputs drawn
// from `seed`; empty if it never does.
std::string Discrepancy(const Callable& call, const ir::Program& program,
                        absl::Span<const ir::Sizes> sizes, uint64_t seed = 1);

// The same for a schedule, at both ends of its box and at a few sizes that `seed` draws.
std::string Discrepancy(const schedule::Schedule& schedule, const target::Target& target,
                        uint64_t seed = 1);

}  // namespace hone
