// The runner's child that holds a GPU's context. A context takes hundreds of milliseconds to make,
// so the child outlasts its trials, and is replaced after one that fails.
#pragma once

#include "absl/status/statusor.h"
#include "worker/runner/gpu/bench.h"
#include "worker/runner/isolation.h"

namespace hone::worker {

class GpuChild {
 public:
  // `arguments` and `report` must outlive it. While the child runs, the arguments may change only
  // by losing their last outputs.
  GpuChild(const GpuSetting& setting, const Arguments& arguments, Report& report)
      : setting_(setting), arguments_(arguments), report_(report) {}

  // Does nothing if it is running. A failure is no library's fault: it is Internal, or
  // ResourceExhausted.
  absl::Status Start(const Limits& limits);
  void Stop() { child_.Stop(); }

  // As GpuBench's. They start it if need be.
  absl::StatusOr<Timing> Measure(File library, const Plan& plan, const Limits& limits);
  absl::Status RunOnce(File library, const Limits& limits);

 private:
  struct Request;

  absl::StatusOr<Message> Ask(Request request, File library);

  GpuSetting setting_;
  const Arguments& arguments_;
  Report& report_;
  LastingChild child_;
  int libraries_ = 0;  // That this child has had.
};

}  // namespace hone::worker
