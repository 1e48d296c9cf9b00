// Turns a search's proposals into programs that have not been measured.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/emit/llvm.h"
#include "core/rules/space.h"
#include "core/search/search.h"
#include "server/subject.h"

namespace hone::server {

struct Candidate {
  search::Proposal proposal;
  std::string steps;  // As records keep them.
  bool winograd = false;
  emit::Module module;
};

class Candidates {
 public:
  // `subject` must outlive it.
  Candidates(const Subject& subject, uint64_t seed);

  search::Search& search() { return search_; }

  // The first call: the default schedule, whether or not it has been measured before.
  absl::StatusOr<Candidate> Default(const Wanted& wanted);

  // `count` candidates, compiled on all cores; fewer if the space runs out or `go_on` says no.
  std::vector<Candidate> Take(int count, absl::FunctionRef<bool()> go_on);

  // For one that there was no time to try. It comes again before any new one.
  void PutBack(Candidate candidate) { ready_.push_back(std::move(candidate)); }

  bool exhausted() const { return search_ended_ && ready_.empty(); }

  // How many proposals the compiler has refused.
  int invalid() const { return invalid_; }

 private:
  struct Draft {
    search::Proposal proposal;
    schedule::Schedule schedule;
  };

  std::optional<Draft> NextDraft();
  absl::StatusOr<Candidate> Finish(const Draft& draft) const;
  void Refuse(const search::Proposal& proposal, const absl::Status& reason);

  const Subject& subject_;
  const rules::Space space_;
  search::Search search_;
  std::deque<Candidate> ready_;
  bool search_ended_ = false;
  int invalid_ = 0;
};

}  // namespace hone::server
