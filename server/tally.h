// What a job has found so far, and how it tells its client.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "database/database.h"
#include "hone/v1/hone.pb.h"
#include "server/final_timing.h"
#include "server/subject.h"

namespace hone::server {

struct Tally {
  // From the records that the job left before a restart; empty for a new one.
  static absl::StatusOr<Tally> Recover(database::Database& database, int64_t job);

  // The first trial is the default.
  void Add(const database::Record& record);

  // Takes in the final timing of `finalists`, of which the default is the first if it works.
  void Settle(absl::Span<const Trial> finalists, const Standings& standings);

  v1::TuneProgress Progress() const;
  v1::TuneSummary Summary(const Subject& subject) const;

  int64_t job = 0;
  int trials = 0;
  double latest_seconds = 0;  // The greatest `elapsed_seconds` of a record.
  std::map<std::string, int> outcomes;
  database::Record default_record;
  database::Record best;
};

}  // namespace hone::server
