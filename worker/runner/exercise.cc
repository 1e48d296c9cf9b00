#include "worker/runner/exercise.h"

#include <string_view>

#include "clock/clock.h"
#include "core/status/macros.h"
#include "worker/runner/timing.h"

namespace hone::worker {
namespace {

// An element that a library leaves alone, or adds to, differs between a call that starts from
// kPoison and one that starts from this, whatever its expected value is.
constexpr uint8_t kOtherPoison = 0x5a;

absl::StatusOr<std::vector<size_t>> Digests(Callee& callee, const std::vector<Argument>& outputs) {
  HONE_RETURN_IF_ERROR(callee.Collect());
  std::vector<size_t> digests;
  digests.reserve(outputs.size());
  for (const Argument& output : outputs) {
    const auto* bytes = reinterpret_cast<const char*>(output.buffer.data());
    digests.push_back(std::hash<std::string_view>()({bytes, bytes + output.buffer.size()}));
  }
  return digests;
}

absl::StatusOr<Burst> RunBurst(Callee& callee, int64_t calls, bool cold) {
  if (!cold) {
    HONE_ASSIGN_OR_RETURN(const double seconds, callee.Time(calls));
    return Burst{seconds, seconds};
  }
  const double start = Now();
  double inside = 0;
  for (int64_t i = 0; i < calls; ++i) {
    HONE_RETURN_IF_ERROR(callee.Evict());
    HONE_ASSIGN_OR_RETURN(const double seconds, callee.Time(1));
    inside += seconds;
  }
  return Burst{inside, Now() - start};
}

}  // namespace

absl::StatusOr<Timing> Exercise(Callee& callee, const std::vector<Argument>& outputs,
                                const Plan& plan) {
  HONE_RETURN_IF_ERROR(callee.Reset(/*first=*/true, kPoison));
  HONE_RETURN_IF_ERROR(callee.Call());
  HONE_ASSIGN_OR_RETURN(const std::vector<size_t> first, Digests(callee, outputs));
  HONE_RETURN_IF_ERROR(callee.Reset(/*first=*/false, kOtherPoison));
  Timing timing;
  if (plan.timing_seconds == 0) {
    HONE_RETURN_IF_ERROR(callee.Call());
  } else {
    const auto run = [&](int64_t calls) {
      return RunBurst(callee, calls, plan.eviction != Eviction::kNone);
    };
    HONE_ASSIGN_OR_RETURN(timing, Time(plan, run));
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<size_t> last, Digests(callee, outputs));
  for (int i = 0; i < first.size(); ++i) {
    if (first[i] == last[i]) continue;
    return absl::DataLossError(outputs[i].stage->name +
                               " is not written in full, or changes from call to call");
  }
  return timing;
}

}  // namespace hone::worker
