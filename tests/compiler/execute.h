// Takes a schedule through the whole compiler, and calls the library in another process.
#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_replace.h"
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
ir::Program ProgramOf(std::string_view source);
schedule::Schedule ScheduleOf(const ir::Program& program, std::string_view steps);
schedule::Schedule DefaultOf(const ir::Program& program, const target::Target& target);

// Returns the wait status.
int RunToEnd(std::vector<std::string> command);

// Why `steps` are refused; empty if they are not.
std::string RefusalOf(const ir::Program& program, std::string_view steps,
                      std::string_view target = "x86-64-v3");

// Ends the test program if the schedule is refused.
std::string AssemblyOf(const schedule::Schedule& schedule, const target::Target& target);

// The library's outputs, its error as OutOfRange, or Internal if it did not build or crashed.
// Any GPU's schedule runs on OpenCL.
absl::StatusOr<std::vector<reference::Tensor>> Execute(const schedule::Schedule& schedule,
                                                       const target::Target& target,
                                                       absl::Span<const reference::Tensor> inputs);

// The same for a CPU's library, whose name is `kernel` and whose signature is `program`'s.
absl::StatusOr<std::vector<reference::Tensor>> CallLibrary(
    std::string_view code, const ir::Program& program, const target::Target& target,
    absl::Span<const reference::Tensor> inputs);

// How `schedule` differs from the interpreter on inputs drawn from `seed`; empty if it does not.
std::string Discrepancy(const schedule::Schedule& schedule, const target::Target& target,
                        uint64_t seed = 1);

}  // namespace hone
