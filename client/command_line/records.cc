#include "client/command_line/records.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "access/values.h"
#include "client/command_line/diff.h"
#include "client/command_line/page.h"
#include "client/command_line/requests.h"
#include "client/command_line/text.h"
#include "client/output_file.h"

namespace hone::command_line {
namespace {

using client::Client;

constexpr double kSecondsInDay = 86400;

absl::StatusOr<double> ParseAge(const char* flag, const std::string& text) {
  double days = 0;
  if (text.ends_with('d') && absl::SimpleAtod(text.substr(0, text.size() - 1), &days) && days > 0)
    return days * kSecondsInDay;
  return access::ParseTime(flag, text);
}

template <typename Request>
absl::StatusOr<Request> FilteredRequestFor(const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto request, RequestFor<Request>(arguments));
  v1::RecordFilter& filter = *request.mutable_filter();
  filter.set_outcome(Utf8(arguments.outcome));
  filter.set_job(Utf8(arguments.id));
  if (arguments.newer_than) {
    HONE_ASSIGN_OR_RETURN(const double age, ParseAge("--newer-than", *arguments.newer_than));
    filter.set_newer_than_seconds(age);
  }
  if (arguments.older_than) {
    HONE_ASSIGN_OR_RETURN(const double age, ParseAge("--older-than", *arguments.older_than));
    filter.set_older_than_seconds(age);
  }
  return request;
}

absl::StatusOr<v1::Record> Fetch(Client& client, const std::string& id) {
  v1::GetRecordRequest request;
  request.set_id(Utf8(id));
  return client.GetRecord(request);
}

absl::StatusOr<std::string> Written(const Arguments& arguments, bool piped, int records) {
  v1::WrittenFile written;
  written.set_file(Utf8(arguments.path));
  written.set_records(records);
  return Beside(piped, Present<v1::WrittenFile>(arguments, written));
}

}  // namespace

absl::StatusOr<std::string> ListRecords(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto request, FilteredRequestFor<v1::ListRecordsRequest>(arguments));
  if (arguments.page < 1) return absl::InvalidArgumentError("--page starts from 1");
  if (arguments.csv && arguments.json)
    return absl::InvalidArgumentError("give --csv or --json, not both");
  if (arguments.limit) request.set_limit(*arguments.limit);
  request.set_offset(int64_t{arguments.page - 1} * request.limit());
  v1::Order order = v1::ORDER_UNSPECIFIED;
  v1::Order_Parse("ORDER_" + absl::AsciiStrToUpper(arguments.sort), &order);
  request.set_order(order);
  HONE_ASSIGN_OR_RETURN(v1::ListRecordsResponse response, client.ListRecords(request));
  if (arguments.csv) return Csv(response);
  return Present<v1::ListRecordsResponse>(arguments, std::move(response));
}

absl::StatusOr<std::string> BestRecord(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(const auto request, RequestFor<v1::GetBestRecordRequest>(arguments));
  return Present(arguments, client.GetBestRecord(request));
}

absl::StatusOr<std::string> ShowRecord(Client& client, const Arguments& arguments) {
  return Present(arguments, Fetch(client, arguments.id));
}

absl::StatusOr<std::string> DiffRecords(Client& client, const Arguments& arguments) {
  v1::RecordDiff diff;
  HONE_ASSIGN_OR_RETURN(*diff.mutable_from(), Fetch(client, arguments.id));
  HONE_ASSIGN_OR_RETURN(*diff.mutable_to(), Fetch(client, arguments.other_id));
  const auto steps = [](const v1::Record& record) -> std::vector<std::string> {
    return absl::StrSplit(record.schedule(), '\n', absl::SkipEmpty());
  };
  for (std::string& line : Diff(steps(diff.from()), steps(diff.to())))
    diff.add_lines(std::move(line));
  return Present<v1::RecordDiff>(arguments, diff);
}

absl::StatusOr<std::string> ExportRecords(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto request, FilteredRequestFor<v1::ExportRecordsRequest>(arguments));
  HONE_RETURN_IF_ERROR(CheckNotTheDatabase(arguments, arguments.path));
  request.set_best(arguments.best);
  const bool piped = IsStandardOutput(arguments.path);
  HONE_ASSIGN_OR_RETURN(const int records, client.ExportRecords(request, arguments.path));
  return Written(arguments, piped, records);
}

absl::StatusOr<std::string> ImportRecords(Client& client, const Arguments& arguments) {
  return Present(arguments, client.ImportRecords(arguments.path, Utf8(arguments.path)));
}

absl::StatusOr<std::string> PruneRecords(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto request, FilteredRequestFor<v1::PruneRecordsRequest>(arguments));
  request.set_keep(arguments.keep);
  return Present(arguments, client.PruneRecords(request));
}

absl::StatusOr<std::string> WriteReport(Client& client, Arguments arguments) {
  std::string job;
  if (arguments.file && !arguments.file->empty() &&
      std::ranges::all_of(*arguments.file, absl::ascii_isdigit))
    job = *std::exchange(arguments.file, std::nullopt);
  HONE_ASSIGN_OR_RETURN(auto request, RequestFor<v1::GetReportRequest>(arguments));
  request.set_job(job);
  HONE_RETURN_IF_ERROR(CheckNotTheDatabase(arguments, arguments.path));
  const bool piped = IsStandardOutput(arguments.path);
  HONE_ASSIGN_OR_RETURN(client::OutputFile file, client::OutputFile::Create(arguments.path));
  HONE_ASSIGN_OR_RETURN(const v1::GetReportResponse report, client.GetReport(request));
  HONE_RETURN_IF_ERROR(file.Write(Page(report)));
  HONE_RETURN_IF_ERROR(file.Commit());
  return Written(arguments, piped, report.trials_size());
}

}  // namespace hone::command_line
