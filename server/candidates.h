// Turns a search's proposals into programs that have not been measured, and tells it their times.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/rules/space.h"
#include "core/search/search.h"
#include "server/subject.h"
#include "server/trial.h"

namespace hone::server {

struct Candidate : Trial {
  search::Point point;
};

// Thread-safe. Several threads may compile at once.
class Candidates {
 public:
  struct Batch {
    std::vector<Candidate> ready;
    std::vector<Candidate> refused;  // By the compiler: OUTCOME_INVALID.
    // One of the best so far, to be timed again with the others.
    std::optional<Candidate> yardstick;
  };

  // `subject` must outlive it.
  Candidates(const Subject& subject, uint64_t seed);

  // Before any Take: learns from the records, and makes the default schedule the first, whether or
  // not an earlier job measured it. If `resumed`, the call's own job has, and it is left out.
  // The printed points in `hints` come next.
  absl::Status Prepare(const Call& call, const database::Key& key, bool resumed,
                       absl::Span<const std::string> hints);

  // `count` candidates; fewer if the space runs out or `go_on` says no.
  Batch Take(int count, absl::FunctionRef<bool()> go_on);

  // Takes back a batch, with the yardstick's time or 0. Those that have a stored record are learnt
  // from. There was no time to try the others, and they come again before any new one.
  void Return(Batch batch, double yardstick_seconds);

  // The ids of at most `count` records.
  std::vector<int64_t> Finalists(int count);

  bool exhausted();

 private:
  struct Proposals {
    std::vector<search::Point> points;
    std::vector<schedule::Schedule> schedules;
  };

  Proposals Propose(int count, absl::FunctionRef<bool()> go_on, Batch& batch);
  Candidate At(search::Point point, Trial trial) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Candidate Refused(search::Point point, const absl::Status& reason, std::string steps = "") const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Learn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Observe(const Candidate& candidate, std::optional<double> seconds)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Subject& subject_;

  // Taken after mutex_ if both are. Returning a batch does not wait for the search to think.
  absl::Mutex returns_mutex_;
  std::vector<std::pair<Batch, double>> returns_ ABSL_GUARDED_BY(returns_mutex_);

  absl::Mutex mutex_;
  const rules::Space space_ ABSL_GUARDED_BY(mutex_);
  search::Search search_ ABSL_GUARDED_BY(mutex_);
  std::deque<Candidate> ready_ ABSL_GUARDED_BY(mutex_);
  std::vector<Candidate> contenders_ ABSL_GUARDED_BY(mutex_);  // The best first.
  double default_bytes_ ABSL_GUARDED_BY(mutex_) = 0;           // Of its bitcode.
  int batches_ ABSL_GUARDED_BY(mutex_) = 0;
  bool search_ended_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace hone::server
