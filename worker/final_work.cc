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

// Each file that waits to be built or checked takes a descriptor.
constexpr size_t kMostBitcodesAtOnce = 200;

using Turn = absl::FunctionRef<absl::StatusOr<v1::Measurement>(int program, double seconds)>;

// The interleaved timing at one of `cases` cases, of those of `programs` that are right so far.
absl::Status TimeInRounds(v1::Measurements& programs, double seconds, int cases, bool model,
                          Turn take_turn) {
  const double start = Now();
  const double each = seconds / std::max(programs.measurements_size(), 1);
  const double turn_seconds =
      std::max(kTrialTimingSeconds / cases,
               model ? each / kModelRounds : std::min(each / kMostRounds, kLongestTurnSeconds));
  for (int rounds = 1; rounds <= kMostRounds; ++rounds) {
    for (int i = 0; i < programs.measurements_size(); ++i) {
      v1::Measurement& total = *programs.mutable_measurements(i);
      if (total.outcome() != v1::OUTCOME_OK) continue;
      HONE_ASSIGN_OR_RETURN(const v1::Measurement turn, take_turn(i, turn_seconds));
      total.add_samples(turn.seconds());
      if (turn.outcome() != v1::OUTCOME_OK) total = turn;
    }
    const double next_end = (Now() - start) * (rounds + 1) / rounds;
    if (next_end > seconds && (rounds >= 3 || next_end > kThreeRoundsSeconds / cases)) break;
  }
  LevelRounds(programs);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<absl::StatusOr<File>>> Supervisor::BuildFinalists(
    const v1::FinalWork& work) {
  HONE_ASSIGN_OR_RETURN(std::vector<File> bitcodes, FetchAll(work.bitcodes()));
  std::vector<Case> lacking = CasesWithPlain(work.context());
  std::erase_if(lacking, [&](const Case& at) { return runners_.HasPlain(at); });
  for (const Case& at : lacking) {
    HONE_ASSIGN_OR_RETURN(bitcodes.emplace_back(), connection_.Fetch(*at.plain_bitcode));
  }
  auto libraries = builders_.Build(bitcodes, {}, connection_.cancellation(), EveryPosition);
  HONE_RETURN_IF_ERROR(connection_.cancellation().status());
  for (const Case& at : lacking | std::views::reverse) {
    if (libraries.back().ok()) {
      builders_.Keep(bitcodes[libraries.size() - 1], *libraries.back());
      runners_.GivePlain(at, *std::move(libraries.back()));
    }
    libraries.pop_back();
  }
  return libraries;
}

// It goes case by case, so that each is set up once however many there are.
absl::Status Supervisor::DoFinal(const v1::FinalWork& work, v1::Measurements& result) {
  const double deadline = Now() + work.allowance_seconds();
  const v1::Context& context = work.context();
  HONE_ASSIGN_OR_RETURN(const auto libraries, BuildFinalists(work));
  const int count = static_cast<int>(libraries.size());
  const int judged = count - work.baselines();
  for (int i = 0; i < count; ++i) result.add_measurements()->set_outcome(v1::OUTCOME_OK);
  const auto is_right = [&](int i) { return result.measurements(i).outcome() == v1::OUTCOME_OK; };

  // The timed ones share what the others leave of the allowance.
  std::vector<Case> cases = CasesOf(context);
  std::ranges::stable_sort(cases, {}, &Case::timed);
  const int timed = static_cast<int>(std::ranges::count(cases, true, &Case::timed));
  if (timed == 0 && !work.check_only()) return absl::InternalError("the work has no case to time");
  std::vector<std::vector<v1::Measurement>> times(count);
  int left = timed;
  for (const Case& at : cases) {
    const double began = Now();
    const auto measure = [&](int i, double seconds) {
      const Plan plan = {
          .timing_seconds = seconds, .eviction = at.eviction(), .judged = i < judged};
      return runners_.Measure(at, ~context.seed(), libraries[i], plan, result);
    };
    for (int i = 0; i < judged; ++i) {
      if (!is_right(i)) continue;
      HONE_ASSIGN_OR_RETURN(*result.mutable_measurements(i), measure(i, 0));
    }
    if (!at.timed || work.check_only()) continue;

    const double seconds =
        std::max(began + (deadline - began) / left-- - Now(), work.least_timing_seconds() / timed);
    v1::Measurements rounds = result;
    HONE_RETURN_IF_ERROR(TimeInRounds(rounds, seconds, timed, context.model(), measure));
    for (int i = 0; i < count; ++i) {
      times[i].push_back(rounds.measurements(i));
      if (times[i].back().outcome() != v1::OUTCOME_OK)
        *result.mutable_measurements(i) = times[i].back();
    }
  }
  for (int i = 0; i < count; ++i) {
    if (is_right(i) && !work.check_only())
      *result.mutable_measurements(i) = GeometricMean(times[i]);
  }
  return absl::OkStatus();
}

absl::Status Supervisor::DoChecks(const v1::FinalWork& work, v1::Measurements& result) {
  if (work.contexts_size() != work.bitcodes_size())
    return absl::InternalError("the work has not one context for each program");
  while (result.measurements_size() < work.contexts_size()) {
    HONE_RETURN_IF_ERROR(CheckSome(work, result));
    HONE_RETURN_IF_ERROR(connection_.cancellation().status());
  }
  return absl::OkStatus();
}

absl::Status Supervisor::CheckSome(const v1::FinalWork& work, v1::Measurements& result) {
  // Each context's plain ones, and then its own.
  std::vector<File> bitcodes;
  for (int n = result.measurements_size();
       n < work.contexts_size() && bitcodes.size() < kMostBitcodesAtOnce; ++n) {
    for (const Case& at : CasesWithPlain(work.contexts(n))) {
      HONE_ASSIGN_OR_RETURN(bitcodes.emplace_back(), connection_.Fetch(*at.plain_bitcode));
    }
    HONE_ASSIGN_OR_RETURN(bitcodes.emplace_back(), connection_.Fetch(work.bitcodes(n)));
  }
  std::map<int, absl::StatusOr<File>> built;
  int next = 0;  // The position of the first library that is still to be used.
  const auto take = [&] { return std::move(built.extract(next++).mapped()); };
  const auto check_those_ready = [&](int position, absl::StatusOr<File>& library) -> absl::Status {
    built[position] = std::move(library);
    while (built.contains(next)) {
      const v1::Context& context = work.contexts(result.measurements_size());
      const std::vector<Case> with_plain = CasesWithPlain(context);
      for (int n = 1; n <= with_plain.size(); ++n) {
        if (!built.contains(next + n)) return absl::OkStatus();
      }
      for (const Case& at : with_plain) {
        HONE_ASSIGN_OR_RETURN(File plain, take());
        runners_.GivePlain(at, std::move(plain));
      }
      const absl::StatusOr<File> program = take();
      v1::Measurement& measurement = *result.add_measurements();
      for (const Case& at : CasesOf(context)) {
        HONE_ASSIGN_OR_RETURN(measurement,
                              runners_.Measure(at, ~context.seed(), program, {}, result));
        if (measurement.outcome() != v1::OUTCOME_OK) break;
      }
    }
    return absl::OkStatus();
  };
  return builders_.Stream(bitcodes, {}, connection_.cancellation(), EveryPosition,
                          check_those_ready);
}

}  // namespace hone::worker
