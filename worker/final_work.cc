// The supervisor's FinalWork.
#include <algorithm>
#include <map>
#include <ranges>

#include "clock/clock.h"
#include "core/status/macros.h"
#include "worker/samples.h"
#include "worker/supervisor.h"

namespace hone::worker {
namespace {

// Each round of a final timing gives each program a process of its own, so that no other's threads
// are spinning and its memory is laid out afresh.
constexpr int kMostRounds = 15;
constexpr double kLongestTurnSeconds = 0.03;
// Three rounds are run however short the allowance, if they fit in this.
constexpr double kThreeRoundsSeconds = 0.06;
// A model is slow to load, so it has fewer rounds, and longer.
constexpr int kModelRounds = 5;

}  // namespace

absl::StatusOr<std::vector<absl::StatusOr<File>>> Supervisor::BuildFinalists(
    const v1::FinalWork& work) {
  const v1::Context& context = work.context();
  HONE_ASSIGN_OR_RETURN(std::vector<File> bitcodes, FetchAll(work.bitcodes()));
  const bool with_plain = context.has_plain_bitcode() && plain_.first != context.id();
  if (with_plain) {
    HONE_ASSIGN_OR_RETURN(bitcodes.emplace_back(), connection_.Fetch(context.plain_bitcode()));
  }
  auto libraries = builders_.Build(bitcodes, {}, connection_.cancellation(), EveryPosition);
  HONE_RETURN_IF_ERROR(connection_.cancellation().status());
  if (with_plain) {
    if (libraries.back().ok()) {
      builders_.Keep(bitcodes.back(), *libraries.back());
      plain_ = {context.id(), *std::move(libraries.back())};
    }
    libraries.pop_back();
  }
  return libraries;
}

absl::Status Supervisor::DoFinal(const v1::FinalWork& work, v1::Measurements& result) {
  double deadline = Now() + work.allowance_seconds();
  const v1::Context& context = work.context();
  HONE_ASSIGN_OR_RETURN(const auto libraries, BuildFinalists(work));
  const int count = static_cast<int>(libraries.size());
  const int judged = count - work.baselines();
  const auto measure = [&](int i, double seconds) -> absl::StatusOr<v1::Measurement> {
    HONE_RETURN_IF_ERROR(UseContext(context, ~context.seed(), result));
    return Measure(
        libraries[i],
        {.timing_seconds = seconds, .eviction = EvictionOf(context), .judged = i < judged});
  };
  for (int i = 0; i < count; ++i) {
    v1::Measurement& measurement = *result.add_measurements();
    measurement.set_outcome(v1::OUTCOME_OK);
    if (i < judged) {
      HONE_ASSIGN_OR_RETURN(measurement, measure(i, 0));
    }
  }
  if (work.check_only()) return absl::OkStatus();

  const double start = Now();
  deadline = std::max(deadline, start + work.least_timing_seconds());
  const double each = (deadline - start) / std::max(count, 1);
  const double turn_seconds = std::max(
      kTrialTimingSeconds,
      context.model() ? each / kModelRounds : std::min(each / kMostRounds, kLongestTurnSeconds));
  for (int rounds = 1; rounds <= kMostRounds; ++rounds) {
    for (int i = 0; i < count; ++i) {
      v1::Measurement& total = *result.mutable_measurements(i);
      if (total.outcome() != v1::OUTCOME_OK) continue;
      HONE_ASSIGN_OR_RETURN(const v1::Measurement turn, measure(i, turn_seconds));
      total.add_samples(turn.seconds());
      if (turn.outcome() != v1::OUTCOME_OK) total = turn;
    }
    const double next_end = Now() + (Now() - start) / rounds;
    if (next_end > deadline && (rounds >= 3 || next_end > start + kThreeRoundsSeconds)) break;
  }
  LevelRounds(result);
  return absl::OkStatus();
}

absl::Status Supervisor::DoChecks(const v1::FinalWork& work, v1::Measurements& result) {
  if (work.contexts_size() != work.bitcodes_size())
    return absl::InternalError("the work has not one context for each program");
  std::vector<File> bitcodes;
  for (const auto& [context, bitcode] : std::views::zip(work.contexts(), work.bitcodes())) {
    if (context.has_plain_bitcode()) {
      HONE_ASSIGN_OR_RETURN(bitcodes.emplace_back(), connection_.Fetch(context.plain_bitcode()));
    }
    HONE_ASSIGN_OR_RETURN(bitcodes.emplace_back(), connection_.Fetch(bitcode));
  }
  std::map<int, absl::StatusOr<File>> built;
  int next = 0;  // The position of the first library that is still to be used.
  const auto check_those_ready = [&](int position, absl::StatusOr<File>& library) -> absl::Status {
    built[position] = std::move(library);
    while (built.contains(next)) {
      const v1::Context& context = work.contexts(result.measurements_size());
      if (context.has_plain_bitcode()) {
        if (!built.contains(next + 1)) break;
        HONE_ASSIGN_OR_RETURN(plain_.second, std::move(built.at(next++)));
        plain_.first = context.id();
      }
      HONE_RETURN_IF_ERROR(UseContext(context, ~context.seed(), result));
      HONE_ASSIGN_OR_RETURN(*result.add_measurements(), Measure(built.at(next++), {}));
    }
    return absl::OkStatus();
  };
  return builders_.Stream(bitcodes, {}, connection_.cancellation(), EveryPosition,
                          check_those_ready);
}

}  // namespace hone::worker
