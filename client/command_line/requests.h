// From what the user typed to the API's messages, and from its answers to standard output.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/command_line/arguments.h"
#include "client/command_line/report.h"
#include "core/status/macros.h"
#include "hone/v1/hone.pb.h"

namespace hone::command_line {

absl::StatusOr<v1::Workload> WorkloadOf(const Arguments& arguments);
absl::StatusOr<v1::ScheduleFile> ReadSchedule(const std::string& path);

// Fills in `request.workload`, and `request.schedule` if it has one.
template <typename Request>
absl::StatusOr<Request> RequestFor(const Arguments& arguments) {
  Request request;
  HONE_ASSIGN_OR_RETURN(*request.mutable_workload(), WorkloadOf(arguments));
  if constexpr (requires { request.schedule(); }) {
    if (arguments.schedule) {
      HONE_ASSIGN_OR_RETURN(*request.mutable_schedule(), ReadSchedule(*arguments.schedule));
    }
  }
  return request;
}

bool IsStandardOutput(const std::string& path);

// InvalidArgument if writing `path` would destroy the data directory's database.
absl::Status CheckNotTheDatabase(const Arguments& arguments, const std::string& path);

// A command's report. It goes to standard error instead, if what the command wrote has `piped` to
// standard output.
absl::StatusOr<std::string> Beside(bool piped, absl::StatusOr<std::string> report);

absl::StatusOr<std::string> Json(const google::protobuf::Message& message);

// What goes to standard output: the answer as JSON, or Report(answer, context...).
template <typename Message, typename... Context>
absl::StatusOr<std::string> Present(const Arguments& arguments,
                                    const absl::StatusOr<Message>& answer,
                                    const Context&... context) {
  if (!answer.ok()) return answer.status();
  return arguments.json ? Json(*answer) : Report(*answer, context...);
}

}  // namespace hone::command_line
