#include "worker/runner/cpu_callee.h"

#include "clock/clock.h"
#include "core/status/macros.h"
#include "worker/runner/cold.h"

namespace hone::worker {

CpuCallee::CpuCallee(const Library& library, const std::vector<Argument>& outputs,
                     Eviction eviction, const Limits& limits, Report& report)
    : library_(library), outputs_(outputs), eviction_(eviction), limits_(limits), report_(report) {
  if (eviction != Eviction::kNone) KeepOtherThreadsAwake();
}

absl::Status CpuCallee::Reset(bool /*first*/, uint8_t poison) {
  for (const Argument& output : outputs_) output.buffer.Fill(poison);
  return absl::OkStatus();
}

absl::StatusOr<double> CpuCallee::Time(int64_t calls) {
  report_.Allow(limits_.call);
  const double start = Now();
  for (int64_t i = 0; i < calls; ++i) HONE_RETURN_IF_ERROR(library_.Run());
  const double seconds = Now() - start;
  report_.Allow(limits_.set_up);
  return seconds;
}

absl::Status CpuCallee::Evict() {
  library_.EvictConstants();
  if (eviction_ == Eviction::kAll) library_.EvictInputs();
  return absl::OkStatus();
}

}  // namespace hone::worker
