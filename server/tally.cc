#include "server/tally.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "core/status/macros.h"
#include "server/ranges.h"

namespace hone::server {

using database::Record;

absl::StatusOr<Tally> Tally::Recover(database::Database& database, int64_t job) {
  Tally tally{.job = job};
  Record oldest;
  HONE_RETURN_IF_ERROR(database.ForEachRecord({.family = job}, [&](const Record& record) {
    tally.Add(record);
    if (record.outcome != v1::OUTCOME_INVALID) oldest = record;
  }));
  tally.default_record = std::move(oldest);
  return tally;
}

void Tally::Add(const Record& record) {
  ++outcomes[database::OutcomeName(record.outcome)];
  if (record.outcome == v1::OUTCOME_INVALID) return;
  latest_seconds = std::max(latest_seconds, record.elapsed_seconds.value_or(0));
  if (++trials == 1) default_record = record;
  if (record.seconds && (!best.seconds || record.seconds < best.seconds)) best = record;
}

void Tally::Settle(absl::Span<const Trial> finalists, const Standings& standings) {
  for (size_t n = 0; n < finalists.size(); ++n) {
    const Record& before = finalists[n].record;
    const v1::Outcome after = standings.records[n].outcome;
    if (before.id == 0 || before.job != job || database::IsTransient(after)) continue;
    --outcomes[database::OutcomeName(before.outcome)];
    ++outcomes[database::OutcomeName(after)];
  }
  if (default_record.seconds) default_record = standings.records[0];
  best = standings.records[standings.winner];
}

v1::TuneProgress Tally::Progress() const {
  v1::TuneProgress progress;
  progress.set_job(std::to_string(job));
  progress.set_trials(trials);
  if (default_record.seconds) progress.set_default_seconds(*default_record.seconds);
  if (best.seconds) progress.set_best_seconds(*best.seconds);
  return progress;
}

v1::TuneSummary Tally::Summary(const Subject& subject) const {
  v1::TuneSummary summary;
  summary.set_job(std::to_string(job));
  summary.set_device(subject.device->name());
  summary.set_trials(trials);
  for (const auto& [name, count] : outcomes) {
    if (count > 0) (*summary.mutable_outcomes())[name] = count;
  }
  if (default_record.seconds) summary.set_default_seconds(*default_record.seconds);
  summary.set_best_seconds(*best.seconds);
  summary.set_kernel(subject.kernel.program.name);
  summary.set_threads(subject.threads());
  summary.set_cache(CacheName(subject.options.cold));
  summary.set_record(std::to_string(best.id));
  SetDimensions(subject.kernel, summary);
  return summary;
}

}  // namespace hone::server
