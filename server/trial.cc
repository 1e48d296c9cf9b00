#include "server/trial.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "server/code.h"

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

absl::Status CheckCount(const v1::Measurements& answer, size_t programs) {
  if (answer.measurements_size() == programs) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the worker gave ", answer.measurements_size(),
                                          " measurements of ", programs, " programs"));
}

void SetMeasurement(database::Record& record, const v1::Measurement& measurement) {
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
