// The server's answers, for people. Each result is whole lines.
#pragma once

#include <chrono>
#include <string>

#include "client/command_line/arguments.h"
#include "hone/v1/hone.pb.h"

namespace hone::command_line {

// Ends with the command that exports the result, made from `arguments` and their `dims`.
std::string Report(const v1::TuneSummary& summary, const Arguments& arguments, Dims dims);
std::string Report(const v1::RunSummary& summary, const Arguments& arguments);
std::string Report(const v1::BenchResponse& response);
std::string Report(const v1::ExportSummary& summary);
std::string Report(const v1::ShowResponse& response);
std::string Report(const v1::ListRecordsResponse& response);
std::string Report(const v1::Record& record);
std::string Report(const v1::ListDevicesResponse& response);
std::string Report(const v1::StopResponse& response);

// A job's progress on standard error: one line that is redrawn on a terminal, and erased at the
// end; elsewhere a plain line every few seconds.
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
