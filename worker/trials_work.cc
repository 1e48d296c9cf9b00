// The supervisor's TrialsWork.
#include <algorithm>

#include "clock/clock.h"
#include "core/status/macros.h"
#include "worker/supervisor.h"

namespace hone::worker {
namespace {

// A yardstick that takes this many times the best time is timed again.
constexpr double kDisturbed = 1.12;
// Of the latest candidate, in the moving average of what a check takes.
constexpr double kCheckWeight = 0.5;

}  // namespace

absl::Status Supervisor::DoTrials(const v1::TrialsWork& work, v1::Measurements& result) {
  const v1::Context& context = work.context();
  const std::vector<Case> cases = TimedCases(context);
  HONE_RETURN_IF_ERROR(runners_.Prepare(context, context.seed(), result));
  const double start = Now();
  const double deadline = work.allowance_seconds() > 0 ? start + work.allowance_seconds() : kNever;
  race_.Begin(context.id(), static_cast<int>(cases.size()), work.best_seconds());
  if (race_.best() == 0) check_seconds_ = 0;
  const auto fits = [&](int trials) {
    return Now() + trials * std::max(race_.TrialSeconds(), check_seconds_) < deadline;
  };

  // The yardstick, if there is one, starts building first.
  const int first = work.has_yardstick() ? 1 : 0;
  HONE_ASSIGN_OR_RETURN(std::vector<File> bitcodes, FetchAll(work.bitcodes()));
  if (work.has_yardstick()) {
    HONE_ASSIGN_OR_RETURN(*bitcodes.emplace(bitcodes.begin()), connection_.Fetch(work.yardstick()));
  }
  for (int n = first; n < bitcodes.size(); ++n) result.add_measurements();

  const auto measure = [&](const absl::StatusOr<File>& library, bool is_yardstick) {
    return race_.Run(is_yardstick, [&](int n, Plan plan) {
      plan.eviction = cases[n].eviction();
      return runners_.Measure(cases[n], context.seed(), library, plan, result);
    });
  };
  absl::StatusOr<File> yardstick;
  const auto time_yardstick = [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const v1::Measurement timed, measure(yardstick, /*is_yardstick=*/true));
    if (timed.samples().empty()) return absl::OkStatus();
    const double fastest = std::ranges::min(timed.samples());
    const double earlier = result.yardstick_seconds();
    if (earlier == 0 || fastest < earlier) result.set_yardstick_seconds(fastest);
    return absl::OkStatus();
  };

  int handled = 0;
  double build_seconds = 0;
  // The first candidate is tried even if it does not fit, so that every batch makes progress.
  const auto try_one = [&](int n, const absl::StatusOr<File>& library) -> absl::Status {
    ++handled;
    if (n < first) {
      if (!library.ok()) return absl::OkStatus();
      builders_.Keep(bitcodes[n], *library);
      yardstick = library->Share();
      return fits(2) ? time_yardstick() : absl::OkStatus();
    }
    const double began = Now();
    const bool opens = build_seconds == 0;
    if (opens) build_seconds = began - start;
    if (absl::IsCancelled(library.status()) || (library.ok() && !opens && !fits(1))) {
      return absl::OkStatus();
    }
    v1::Measurement& measurement = *result.mutable_measurements(n - first);
    HONE_ASSIGN_OR_RETURN(measurement, measure(library, /*is_yardstick=*/false));
    if (post_.is_gpu() && library.ok()) {
      check_seconds_ += (check_seconds_ == 0 ? 1 : kCheckWeight) * (Now() - began - check_seconds_);
    }
    if (measurement.outcome() == v1::OUTCOME_OK) builders_.Keep(bitcodes[n], *library);
    return absl::OkStatus();
  };

  BuildOptions options;
  if (race_.best() > 0) {
    options = {.limit_seconds = TrialBuildSeconds(), .deadline = deadline};
  }
  const auto may_start = [&](int n) { return n <= first || fits(n + 1 - handled); };
  const Cancellation& cancellation = connection_.cancellation();
  if (post_.apart) {
    HONE_RETURN_IF_ERROR(builders_.Stream(bitcodes, options, cancellation, may_start, try_one));
  } else {
    const auto libraries = builders_.Build(bitcodes, options, cancellation, may_start);
    for (int n = 0; n < libraries.size(); ++n) HONE_RETURN_IF_ERROR(try_one(n, libraries[n]));
  }
  // One interruption of the yardstick would flatter the whole batch.
  if (result.yardstick_seconds() > kDisturbed * work.best_seconds() && fits(1)) {
    HONE_RETURN_IF_ERROR(time_yardstick());
  }
  if (post_.is_gpu()) {
    v1::TrialCosts& costs = *result.mutable_costs();
    costs.set_builders(builders_.count());
    costs.set_build_seconds(build_seconds);
    costs.set_check_seconds(check_seconds_);
  }
  return absl::OkStatus();
}

}  // namespace hone::worker
