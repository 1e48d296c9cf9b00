// What a command says on standard error while it waits.
#pragma once

#include <chrono>
#include <string>

#include "absl/status/status.h"
#include "hone/v1/hone.pb.h"

namespace hone::command_line {

// Says that a farm has been lost, and is being tried again.
void ShowRetry(const absl::Status& reason);

// A job's progress: one line that is redrawn on a terminal, and erased at the end; elsewhere a
// plain line every few seconds.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine();

  void Show(const v1::TuneProgress& progress);

 private:
  const bool live_;
  std::string phase_;
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace hone::command_line
