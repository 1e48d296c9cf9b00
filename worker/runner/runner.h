// Runs, checks and times the libraries of one program. Libraries run in children, and none follows
// one that failed, so it can spoil neither the expected outputs nor the next library.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "core/reference/checker.h"
#include "worker/process/channel.h"
#include "worker/runner/exercise.h"
#include "worker/runner/gpu/child.h"
#include "worker/runner/isolation.h"
#include "worker/runner/library.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

class Runner {
 public:
  // Serves a request of protocol.h.
  absl::StatusOr<Message> Answer(Message& message);

 private:
  absl::Status SetProgram(const File& file, const RunnerRequest& request);
  absl::Status CheckFits(double bytes) const;
  absl::StatusOr<File> TakeSupplied(const ir::Stage& input);

  absl::Status Expect(const RunnerRequest& request, File plain_library);
  absl::Status ExpectBits(uint64_t seed, File library);
  absl::Status AddOutput(const ir::Stage& stage);
  absl::Status MakeArguments(uint64_t seed);
  absl::StatusOr<reference::Checker> ConfirmOutputsOf(File library, const RunnerRequest& request);
  std::optional<std::string> FindOtherBits() const;
  absl::StatusOr<Timing> Measure(File library, const Plan& plan);
  absl::StatusOr<Timing> MeasureOnCpu(const File& file, const Plan& plan, const Limits& limits);
  absl::Status RunOnSuppliedInputs(File library);

  // Calls `library` once, in a child.
  absl::Status RunOnce(File library);
  // Isolate, with a message that names the tensor that a crash touched.
  absl::Status InChild(const Limits& limits, absl::FunctionRef<absl::Status()> body);
  Limits LimitsFor(double best_seconds) const;
  Report& report() const { return *reinterpret_cast<Report*>(report_.data()); }

  ir::Program program_;
  int threads_ = 1;
  int64_t memory_bytes_ = 0;
  double interpreter_seconds_ = 0;
  double weight_bytes_ = 0;  // Of a model's, which are not among its parameters.
  Sandbox sandbox_;
  Buffer report_;
  std::map<std::string, File> supplied_;
  Arguments arguments_;
  std::optional<GpuChild> gpu_;
  std::optional<reference::Checker> checker_;
  std::vector<reference::Tensor> expected_bits_;  // In place of that, for a model.
  std::deque<Message> unsent_outputs_;
};

}  // namespace hone::worker
