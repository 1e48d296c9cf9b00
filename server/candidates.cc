#include "server/candidates.h"

#include <optional>

#include "core/status/macros.h"
#include "server/code.h"

namespace hone::server {

Candidates::Candidates(const Subject& subject, uint64_t seed)
    : subject_(subject),
      space_(subject.kernel.program, subject.target, subject.options),
      search_(search::Survey(space_), seed) {}

absl::Status Candidates::PrepareDefault(const Wanted& wanted) {
  HONE_RETURN_IF_ERROR(wanted());
  search::Point point = *search_.Next();
  HONE_ASSIGN_OR_RETURN(const schedule::Schedule schedule, space_.Build(point));
  HONE_RETURN_IF_ERROR(wanted());
  search_.IsNewSteps(schedule.steps());
  absl::StatusOr<Trial> trial = std::move(CompileTrials(subject_, {&schedule, 1}).front());
  HONE_RETURN_IF_ERROR(trial.status());
  search_.IsNewCode(trial->record.code_hash);
  ready_.push_back(At(std::move(point), *std::move(trial)));
  return absl::OkStatus();
}

std::vector<Candidate> Candidates::Take(int count, absl::FunctionRef<bool()> go_on) {
  while (ready_.size() < count && !search_ended_ && go_on()) {
    std::vector<search::Point> points;
    std::vector<schedule::Schedule> schedules;
    while (ready_.size() + points.size() < count && go_on()) {
      std::optional<search::Point> point = search_.Next();
      search_ended_ = !point;
      if (search_ended_) break;
      absl::StatusOr<schedule::Schedule> schedule = space_.Build(*point);
      if (!schedule.ok()) {
        Refuse(*std::move(point), schedule.status());
      } else if (search_.IsNewSteps(schedule->steps())) {
        points.push_back(*std::move(point));
        schedules.push_back(*std::move(schedule));
      }
    }
    std::vector<absl::StatusOr<Trial>> trials = CompileTrials(subject_, schedules);
    for (size_t n = 0; n < trials.size(); ++n) {
      if (!trials[n].ok()) {
        Refuse(std::move(points[n]), trials[n].status(),
               StoreSteps(subject_.kernel, schedules[n]).value_or(""));
      } else if (search_.IsNewCode(trials[n]->record.code_hash)) {
        ready_.push_back(At(std::move(points[n]), *std::move(trials[n])));
      }
    }
  }
  std::vector<Candidate> batch;
  for (; !ready_.empty() && batch.size() < count; ready_.pop_front()) {
    batch.push_back(std::move(ready_.front()));
  }
  return batch;
}

Candidate Candidates::At(search::Point point, Trial trial) const {
  trial.record.point = search_.terrain().Print(point);
  return {std::move(trial), std::move(point)};
}

void Candidates::Refuse(search::Point point, const absl::Status& reason, std::string steps) {
  refused_.push_back(
      At(std::move(point), {.record = {.steps = std::move(steps),
                                       .compiler_version = std::string(emit::kCompilerVersion),
                                       .outcome = v1::OUTCOME_INVALID,
                                       .message = std::string(reason.message())}}));
}

}  // namespace hone::server
