// Takes a schedule through the whole compiler, and calls the library in another process.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/reference/tensor.h"
#include "core/schedule/schedule.h"
#include "core/target/target.h"

namespace hone {

// The kinds of code that this machine can run: its own; AVX-512's, or failing that its vectors and
// registers on AVX2 instructions; and last NEON, under qemu on x86.
const std::vector<target::Target>& RunnableTargets();

// Both end the test program if the text is refused.
ir::Program ProgramOf(std::string_view source);
schedule::Schedule ScheduleOf(const ir::Program& program, std::string_view steps);

// The library's outputs, its error as OutOfRange, or Internal if it did not build or crashed.
absl::StatusOr<std::vector<reference::Tensor>> Execute(const schedule::Schedule& schedule,
                                                       const target::Target& target,
                                                       absl::Span<const reference::Tensor> inputs);

// How `schedule` differs from the interpreter on inputs drawn from `seed`; empty if it does not.
std::string Discrepancy(const schedule::Schedule& schedule, const target::Target& target,
                        uint64_t seed = 1);

}  // namespace hone
