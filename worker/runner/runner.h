// Runs, checks and times the libraries of one program. Each library runs in a child of its own, so
// it can spoil neither the expected outputs nor the next library.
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

  absl::Status Expect(uint64_t seed, const File& plain_library);
  absl::Status AddOutput(const ir::Stage& stage);
  absl::Status MakeArguments(uint64_t seed);
  absl::StatusOr<reference::Checker> ConfirmOutputsOf(const File& library, uint64_t seed);
  absl::StatusOr<Timing> Measure(const File& library, const Plan& plan);
  absl::Status Exercise(const File& file, const Plan& plan);
  absl::Status RunOnSuppliedInputs(const File& library);

  // Calls `library` once, in a child.
  absl::Status RunOnce(const File& library);
  // Isolate, with a message that names the tensor that a crash touched.
  absl::Status InChild(double best_seconds, absl::FunctionRef<absl::Status()> body);
  double CallLimit(double best_seconds) const;
  double SetUpLimit(double best_seconds) const;
  Report& report() const { return *reinterpret_cast<Report*>(report_.data()); }

  ir::Program program_;
  int threads_ = 1;
  int64_t memory_bytes_ = 0;
  double interpreter_seconds_ = 0;
  Sandbox sandbox_;
  Buffer report_;
  std::map<std::string, File> supplied_;
  Arguments arguments_;
  std::optional<reference::Checker> checker_;
  std::deque<Message> unsent_outputs_;
};

}  // namespace hone::worker
