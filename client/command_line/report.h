// The server's answers, for people. Each result is whole lines.
#pragma once

#include <string>

#include "client/command_line/arguments.h"
#include "client/command_line/dims.h"
#include "hone/v1/hone.pb.h"

namespace hone::command_line {

// " with 2 threads and a cold cache", or nothing.
std::string ConditionsText(int threads, const std::string& cache);

// If `arguments` name the kernel, it ends with the command that exports the result, made from them
// and their `dims`.
std::string Report(const v1::TuneSummary& summary, const Arguments& arguments, Dims dims);
std::string Report(const v1::RunSummary& summary, const Arguments& arguments);
std::string Report(const v1::BenchResponse& response, bool is_open);
std::string Report(const v1::ExportSummary& summary);
std::string Report(const v1::ShowResponse& response);
std::string Report(const v1::ListRecordsResponse& response);
std::string Report(const v1::Record& record);
std::string Csv(const v1::ListRecordsResponse& response);
std::string Report(const v1::RecordDiff& diff);
std::string Report(const v1::WrittenFile& written);
std::string Report(const v1::ImportRecordsResponse& response);
std::string Report(const v1::PruneRecordsResponse& response);
std::string Report(const v1::ListDevicesResponse& response);
std::string Report(const v1::StopResponse& response);
std::string Report(const v1::TuneAccepted& accepted, const Arguments& arguments);
std::string Report(const v1::ListJobsResponse& response);
std::string Report(const v1::Job& job);
// One that is new is its text alone.
std::string Report(const v1::Token& token);
std::string Report(const v1::ListTokensResponse& response);
std::string Report(const v1::BackupSummary& summary);

}  // namespace hone::command_line
