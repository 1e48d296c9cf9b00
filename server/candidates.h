// Turns a search's proposals into programs that have not been measured.
#pragma once

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/rules/space.h"
#include "core/search/search.h"
#include "server/subject.h"
#include "server/trial.h"

namespace hone::server {

struct Candidate : Trial {
  search::Point point;
};

class Candidates {
 public:
  // `subject` must outlive it.
  Candidates(const Subject& subject, uint64_t seed);

  search::Search& search() { return search_; }

  // Before any Take: makes the default schedule the first, whether or not it was measured before.
  absl::Status PrepareDefault(const Wanted& wanted);

  // `count` candidates; fewer if the space runs out or `go_on` says no.
  std::vector<Candidate> Take(int count, absl::FunctionRef<bool()> go_on);

  // For one that there was no time to try. It comes again before any new one.
  void PutBack(Candidate candidate) { ready_.push_back(std::move(candidate)); }

  // The proposals that the compiler has refused since the last call. They are OUTCOME_INVALID.
  std::vector<Candidate> TakeRefused() { return std::exchange(refused_, {}); }

  bool exhausted() const { return search_ended_ && ready_.empty(); }

 private:
  Candidate At(search::Point point, Trial trial) const;
  void Refuse(search::Point point, const absl::Status& reason, std::string steps = "");

  const Subject& subject_;
  const rules::Space space_;
  search::Search search_;
  std::deque<Candidate> ready_;
  std::vector<Candidate> refused_;
  bool search_ended_ = false;
};

}  // namespace hone::server
