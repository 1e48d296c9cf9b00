#include "server/candidates.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "server/code.h"
#include "server/log.h"

namespace hone::server {
namespace {

void ParallelFor(int count, absl::FunctionRef<void(int)> body) {
  cpu_set_t usable{};
  sched_getaffinity(0, sizeof(usable), &usable);
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int index = next++; index < count; index = next++) body(index);
  };
  std::vector<std::jthread> others;
  for (int n = 1; n < std::min(count, CPU_COUNT(&usable)); ++n) others.emplace_back(work);
  work();
}

}  // namespace

Candidates::Candidates(const Subject& subject, uint64_t seed)
    : subject_(subject),
      space_(subject.kernel.program, subject.target, subject.options),
      search_(search::Survey(space_), seed) {}

absl::StatusOr<Candidate> Candidates::Default(const Wanted& wanted) {
  HONE_RETURN_IF_ERROR(wanted());
  search::Proposal proposal = *search_.Next();
  HONE_ASSIGN_OR_RETURN(schedule::Schedule schedule, space_.Build(proposal.point));
  HONE_RETURN_IF_ERROR(wanted());
  search_.IsNewSteps(schedule.steps());
  HONE_ASSIGN_OR_RETURN(Candidate candidate, Finish({std::move(proposal), std::move(schedule)}));
  search_.IsNewCode(candidate.module.code_hash);
  return candidate;
}

std::vector<Candidate> Candidates::Take(int count, absl::FunctionRef<bool()> go_on) {
  while (ready_.size() < count && !search_ended_ && go_on()) {
    std::vector<Draft> drafts;
    while (ready_.size() + drafts.size() < count && !search_ended_ && go_on()) {
      if (std::optional<Draft> draft = NextDraft()) drafts.push_back(*std::move(draft));
    }
    std::vector<absl::StatusOr<Candidate>> finished(drafts.size());
    ParallelFor(drafts.size(), [&](int n) { finished[n] = Finish(drafts[n]); });
    for (size_t n = 0; n < drafts.size(); ++n) {
      if (!finished[n].ok()) {
        Refuse(drafts[n].proposal, finished[n].status());
      } else if (search_.IsNewCode(finished[n]->module.code_hash)) {
        ready_.push_back(*std::move(finished[n]));
      } else {
        search_.Discard(drafts[n].proposal);
      }
    }
  }
  std::vector<Candidate> batch;
  for (; !ready_.empty() && batch.size() < count; ready_.pop_front()) {
    batch.push_back(std::move(ready_.front()));
  }
  return batch;
}

// None if the next proposal comes to nothing.
std::optional<Candidates::Draft> Candidates::NextDraft() {
  std::optional<search::Proposal> proposal = search_.Next();
  if (!proposal) {
    search_ended_ = true;
    return std::nullopt;
  }
  absl::StatusOr<schedule::Schedule> schedule = space_.Build(proposal->point);
  if (!schedule.ok()) {
    Refuse(*proposal, schedule.status());
  } else if (search_.IsNewSteps(schedule->steps())) {
    return Draft{*std::move(proposal), *std::move(schedule)};
  } else {
    search_.Discard(*proposal);
  }
  return std::nullopt;
}

absl::StatusOr<Candidate> Candidates::Finish(const Draft& draft) const {
  Candidate candidate{.proposal = draft.proposal, .winograd = UsesWinograd(draft.schedule)};
  HONE_ASSIGN_OR_RETURN(candidate.module, Compile(subject_, draft.schedule));
  HONE_ASSIGN_OR_RETURN(candidate.steps, StoreSteps(subject_.kernel, draft.schedule));
  return candidate;
}

void Candidates::Refuse(const search::Proposal& proposal, const absl::Status& reason) {
  search_.Discard(proposal);
  if (++invalid_ > 1) return;
  Log(absl::StrCat("kernel ", subject_.kernel.program.name, ": the first invalid candidate is ",
                   search_.terrain().Print(proposal.point), ": ", reason.message()));
}

}  // namespace hone::server
