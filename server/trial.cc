#include "server/trial.h"

#include <algorithm>
#include <utility>

#include "core/status/macros.h"
#include "server/code.h"
#include "server/cores.h"

namespace hone::server {
namespace {

absl::StatusOr<Trial> CompileTrial(const Subject& subject, const schedule::Schedule& schedule) {
  HONE_ASSIGN_OR_RETURN(emit::Module module, Compile(subject, schedule));
  HONE_ASSIGN_OR_RETURN(std::string steps, StoreSteps(subject.kernel, schedule));
  return Trial{{.steps = std::move(steps),
                .winograd = UsesWinograd(schedule),
                .compiler_version = std::string(emit::kCompilerVersion),
                .code_hash = std::move(module.code_hash)},
               std::move(module.bitcode)};
}

}  // namespace

std::vector<absl::StatusOr<Trial>> CompileTrials(const Subject& subject,
                                                 absl::Span<const schedule::Schedule> schedules) {
  std::vector<absl::StatusOr<Trial>> trials(schedules.size());
  ParallelFor(schedules.size(), [&](int n) { trials[n] = CompileTrial(subject, schedules[n]); });
  return trials;
}

void SetMeasurement(database::Record& record, const v1::Measurement& measurement,
                    const std::string& worker) {
  record.worker = worker;
  record.outcome = measurement.outcome();
  record.seconds.reset();
  if (record.outcome == v1::OUTCOME_OK || record.outcome == v1::OUTCOME_SLOW) {
    record.seconds = measurement.seconds();
  }
  record.samples.assign(measurement.samples().begin(), measurement.samples().end());
  record.message = measurement.message();
}

std::optional<double> FastestSample(const database::Record& record) {
  if (!record.seconds || record.samples.empty()) return record.seconds;
  return std::ranges::min(record.samples);
}

}  // namespace hone::server
