#include "server/candidates.h"

#include <algorithm>
#include <cmath>

#include "core/status/macros.h"
#include "server/code.h"
#include "server/history.h"

namespace hone::server {
namespace {

constexpr size_t kContendersKept = 16;

// The search is told a time that grows with this power of the code's size, so twice the code must
// gain 1.4%. Otherwise it drifts towards programs that are no faster and take long to build.
constexpr double kSizePenalty = 0.02;

}  // namespace

Candidates::Candidates(const Subject& subject, uint64_t seed)
    : subject_(subject),
      space_(subject.kernel.program, subject.target, subject.options),
      search_(search::Survey(space_), seed) {}

absl::Status Candidates::Prepare(const Call& call, const database::Key& key, bool resumed,
                                 absl::Span<const std::string> hints) {
  const absl::MutexLock lock(&mutex_);
  for (const std::string& hint : hints) search_.Suggest(search_.terrain().Nearest(hint));
  HONE_RETURN_IF_ERROR(Recall(call.database, key, call.job, search_));
  HONE_RETURN_IF_ERROR(call.wanted());
  search::Point point = *search_.Next();
  HONE_ASSIGN_OR_RETURN(const schedule::Schedule schedule, space_.Build(point));
  HONE_RETURN_IF_ERROR(call.wanted());
  search_.IsNewSteps(schedule.steps());
  absl::StatusOr<Trial> trial = std::move(CompileTrials(subject_, {&schedule, 1}).front());
  HONE_RETURN_IF_ERROR(trial.status());
  search_.IsNewCode(trial->record.code_hash);
  default_bytes_ = trial->bitcode.size();
  if (!resumed) ready_.push_back(At(std::move(point), *std::move(trial)));
  return absl::OkStatus();
}

Candidates::Batch Candidates::Take(int count, absl::FunctionRef<bool()> go_on) {
  Batch batch;
  if (count == 0) return batch;
  {
    const absl::MutexLock lock(&mutex_);
    Learn();
    if (!contenders_.empty()) batch.yardstick = contenders_.front();
    for (; !ready_.empty() && batch.ready.size() < count; ready_.pop_front()) {
      batch.ready.push_back(std::move(ready_.front()));
    }
  }
  while (true) {
    auto [points, schedules] = Propose(count - batch.ready.size(), go_on, batch);
    if (points.empty()) return batch;
    std::vector<absl::StatusOr<Trial>> trials = CompileTrials(subject_, schedules);
    const absl::MutexLock lock(&mutex_);
    for (size_t n = 0; n < trials.size(); ++n) {
      if (!trials[n].ok()) {
        batch.refused.push_back(Refused(std::move(points[n]), trials[n].status(),
                                        StoreSteps(subject_.kernel, schedules[n]).value_or("")));
      } else if (search_.IsNewCode(trials[n]->record.code_hash)) {
        batch.ready.push_back(At(std::move(points[n]), *std::move(trials[n])));
      }
    }
  }
}

Candidates::Proposals Candidates::Propose(int count, absl::FunctionRef<bool()> go_on,
                                          Batch& batch) {
  Proposals proposals;
  if (count == 0) return proposals;
  const absl::MutexLock lock(&mutex_);
  while (proposals.points.size() < count && !search_ended_ && go_on()) {
    std::optional<search::Point> point = search_.Next();
    search_ended_ = !point;
    if (search_ended_) break;
    absl::StatusOr<schedule::Schedule> schedule = space_.Build(*point);
    if (!schedule.ok()) {
      batch.refused.push_back(Refused(*std::move(point), schedule.status()));
    } else if (search_.IsNewSteps(schedule->steps())) {
      proposals.points.push_back(*std::move(point));
      proposals.schedules.push_back(*std::move(schedule));
    }
  }
  return proposals;
}

void Candidates::Return(Batch batch, double yardstick_seconds) {
  const absl::MutexLock lock(&returns_mutex_);
  returns_.emplace_back(std::move(batch), yardstick_seconds);
}

void Candidates::Learn() {
  std::vector<std::pair<Batch, double>> returns;
  {
    const absl::MutexLock lock(&returns_mutex_);
    returns.swap(returns_);
  }
  if (returns.empty()) return;
  for (auto& [batch, yardstick_seconds] : returns) {
    ++batches_;
    if (batch.yardstick && yardstick_seconds > 0) Observe(*batch.yardstick, yardstick_seconds);
    for (const Candidate& candidate : batch.refused) Observe(candidate, std::nullopt);
    for (Candidate& candidate : batch.ready) {
      if (candidate.record.id == 0) {
        ready_.push_back(std::move(candidate));
        continue;
      }
      Observe(candidate, FastestSample(candidate.record));
      if (candidate.record.seconds) contenders_.push_back(std::move(candidate));
    }
  }
  const std::vector<int64_t> ranking = search_.Ranking();
  std::ranges::sort(contenders_, {}, [&](const Candidate& contender) {
    return std::ranges::find(ranking, contender.record.id);
  });
  contenders_.resize(std::min(contenders_.size(), kContendersKept));
}

void Candidates::Observe(const Candidate& candidate, std::optional<double> seconds) {
  if (seconds) *seconds *= std::pow(candidate.bitcode.size() / default_bytes_, kSizePenalty);
  search_.Observe(candidate.point, {candidate.record.id, seconds, batches_});
}

std::vector<int64_t> Candidates::Finalists(int count) {
  const absl::MutexLock lock(&mutex_);
  Learn();
  return search_.Finalists(count);
}

bool Candidates::exhausted() {
  const absl::MutexLock lock(&mutex_);
  Learn();
  return search_ended_ && ready_.empty();
}

Candidate Candidates::At(search::Point point, Trial trial) const {
  trial.record.point = search_.terrain().Print(point);
  return {std::move(trial), std::move(point)};
}

Candidate Candidates::Refused(search::Point point, const absl::Status& reason,
                              std::string steps) const {
  return At(std::move(point), {.record = {.steps = std::move(steps),
                                          .compiler_version = std::string(emit::kCompilerVersion),
                                          .outcome = v1::OUTCOME_INVALID,
                                          .message = std::string(reason.message())}});
}

}  // namespace hone::server
