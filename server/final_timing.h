// The end of a job: its best programs are checked again and timed against each other.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "database/database.h"
#include "hone/v1/worker.pb.h"
#include "server/call.h"
#include "server/subject.h"
#include "server/trial.h"

namespace hone::server {

// Compiles the records again from their steps, so that what wins is what an export will give. It
// keeps their order, and leaves out repeats and those that no longer compile. Where a record's time
// is not comparable with others of `key`, a new record, with no id, takes its place.
std::vector<Trial> CompileFinalists(const Subject& subject, const database::Key& key,
                                    absl::Span<const database::Record> records);

// In a turn: measures the finalists, and stores the result. Returns their records as they now
// stand, and which won. Internal if none is right.
// With open dimensions, `context` has the timed sizes. The fastest wins only once it is right at
// its EdgeCases too, and a finalist that was not checked there is left unconfirmed.
struct Standings {
  std::vector<database::Record> records;
  size_t winner;
  double waited_seconds;  // For a worker.
};
absl::StatusOr<Standings> TimeFinalists(const Call& call, const Subject& subject,
                                        const v1::Context& context,
                                        absl::Span<const Trial> finalists,
                                        double allowance_seconds);

}  // namespace hone::server
