// A program on its way to being measured, with the record that it will leave.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/schedule/schedule.h"
#include "database/database.h"
#include "hone/v1/worker.pb.h"
#include "server/subject.h"

namespace hone::server {

struct Trial {
  database::Record record;
  std::string bitcode;
};

// Compiles on all free cores. A record has only what its schedule and this compiler decide.
std::vector<absl::StatusOr<Trial>> CompileTrials(const Subject& subject,
                                                 absl::Span<const schedule::Schedule> schedules);

void SetMeasurement(database::Record& record, const v1::Measurement& measurement,
                    const std::string& worker);

// What a search compares: a short timing is still warming up, and noise only ever adds time.
std::optional<double> FastestSample(const database::Record& record);

}  // namespace hone::server
