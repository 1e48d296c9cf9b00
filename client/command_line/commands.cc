#include "client/command_line/commands.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "access/values.h"
#include "client/client.h"
#include "client/command_line/farm.h"
#include "client/command_line/progress.h"
#include "client/command_line/records.h"
#include "client/command_line/requests.h"
#include "client/command_line/text.h"
#include "core/status/macros.h"

namespace hone::command_line {
namespace {

using client::Client;
using client::TensorFile;

// How long a cancelled command has to tidy up, should it be stuck on a pipe or a lock.
constexpr std::chrono::milliseconds kGrace(500);
// And one that must first ask a farm to end its job.
constexpr std::chrono::milliseconds kFarmGrace(1000);

absl::StatusOr<std::vector<TensorFile>> TensorFiles(const std::string& flag,
                                                    absl::Span<const std::string> values) {
  HONE_ASSIGN_OR_RETURN(const auto bindings, ParseBindings(flag, values));
  std::vector<TensorFile> files;
  files.reserve(bindings.size());
  for (const auto& [name, path] : bindings) files.push_back({Utf8(name), path});
  return files;
}

// One output would replace the other.
absl::Status CheckDistinct(absl::Span<const TensorFile> outputs) {
  std::set<std::filesystem::path> paths;
  for (const TensorFile& output : outputs) {
    std::error_code error;
    const auto path =
        std::filesystem::weakly_canonical(std::filesystem::path(".") / output.path, error);
    if (!error && !std::filesystem::is_other(path, error) && !paths.insert(path).second) {
      return absl::InvalidArgumentError("--output names the file " + output.path + " twice");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Tune(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto start, RequestFor<v1::TuneRequest::Start>(arguments));
  if (arguments.budget) {
    HONE_ASSIGN_OR_RETURN(const double seconds, access::ParseTime("--budget", *arguments.budget));
    start.set_budget_seconds(seconds);
  }
  if (arguments.trials) start.set_trials(*arguments.trials);
  start.set_seed(arguments.seed);
  HONE_ASSIGN_OR_RETURN(const auto inputs, TensorFiles("--input", arguments.inputs));
  if (arguments.detach)
    return Present(arguments, client.Submit(std::move(start), inputs), arguments);

  ProgressLine line;
  int stored = 0;
  const absl::StatusOr<v1::TuneSummary> summary =
      client.Tune(std::move(start), inputs, [&](const v1::TuneProgress& progress) {
        stored = progress.trials();
        line.Show(progress);
      });
  if (stored > 0 && (absl::IsCancelled(summary.status()) || absl::IsAborted(summary.status()))) {
    return absl::Status(summary.status().code(),
                        absl::StrCat(summary.status().message(), ". Records kept: ",
                                     Count(stored, "trial"), ". Tuning again starts from there."));
  }
  return Present(arguments, summary, arguments, *ParseDims(arguments.dims));
}

absl::StatusOr<std::string> Run(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto start, RequestFor<v1::RunRequest::Start>(arguments));
  HONE_ASSIGN_OR_RETURN(const auto inputs, TensorFiles("--input", arguments.inputs));
  HONE_ASSIGN_OR_RETURN(const auto outputs, TensorFiles("--output", arguments.outputs));
  HONE_RETURN_IF_ERROR(CheckDistinct(outputs));
  const bool piped = std::ranges::any_of(outputs, IsStandardOutput, &TensorFile::path);
  if (piped && arguments.json) {
    return absl::InvalidArgumentError("--json and an --output cannot share standard output");
  }
  return Beside(piped,
                Present(arguments, client.Run(std::move(start), inputs, outputs), arguments));
}

absl::StatusOr<std::string> Bench(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto start, RequestFor<v1::BenchRequest::Start>(arguments));
  start.set_profile(arguments.profile);
  HONE_ASSIGN_OR_RETURN(const Dims at, ParseAt(arguments.at));
  for (const Dim& dim : at) (*start.mutable_at())[Utf8(dim.name)] = dim.size;
  const bool is_open = !start.workload().ranges().empty();
  HONE_ASSIGN_OR_RETURN(const auto inputs, TensorFiles("--input", arguments.inputs));
  return Present(arguments, client.Bench(std::move(start), inputs), is_open);
}

absl::StatusOr<std::string> Export(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto request, RequestFor<v1::ExportRequest>(arguments));
  request.set_name(Utf8(arguments.name));
  request.set_target(Utf8(arguments.target));
  request.set_require_tuned(arguments.require_tuned);
  HONE_ASSIGN_OR_RETURN(v1::ExportSummary summary, client.Export(request, arguments.directory));
  summary.set_library(Utf8(summary.library()));
  summary.set_header(Utf8(summary.header()));
  return Present<v1::ExportSummary>(arguments, summary);
}

absl::StatusOr<std::string> Show(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto request, RequestFor<v1::ShowRequest>(arguments));
  v1::Form form = v1::FORM_UNSPECIFIED;
  v1::Form_Parse("FORM_" + absl::AsciiStrToUpper(arguments.form), &form);
  request.set_form(form);
  request.set_target(Utf8(arguments.target));
  return Present(arguments, client.Show(request));
}

absl::StatusOr<std::string> ListJobs(Client& client, const Arguments& arguments) {
  v1::ListJobsRequest request;
  if (arguments.limit) request.set_limit(*arguments.limit);
  return Present(arguments, client.ListJobs(request));
}

absl::StatusOr<std::string> WatchJob(Client& client, const Arguments& arguments) {
  ProgressLine line;
  const auto show = [&](const v1::TuneProgress& progress) { line.Show(progress); };
  return Present(arguments, client.WatchJob(Utf8(arguments.id), show), arguments, Dims());
}

absl::StatusOr<std::string> CreateToken(Client& client, const Arguments& arguments) {
  v1::CreateTokenRequest request;
  request.set_role(arguments.role);
  request.set_name(Utf8(arguments.name));
  // A file that the shell has made for it would be anyone's to read.
  if (struct stat output{}; fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode)) {
    fchmod(STDOUT_FILENO, output.st_mode & S_IRWXU);
  }
  return Present(arguments, client.CreateToken(request));
}

absl::StatusOr<std::string> Backup(Client& client, const Arguments& arguments) {
  if (IsStandardOutput(arguments.path)) {
    return absl::InvalidArgumentError("a backup cannot share standard output with the report");
  }
  HONE_RETURN_IF_ERROR(CheckNotTheDatabase(arguments, arguments.path));
  HONE_ASSIGN_OR_RETURN(v1::BackupSummary summary, client.Backup(arguments.path));
  summary.set_file(Utf8(arguments.path));
  return Present<v1::BackupSummary>(arguments, summary);
}

absl::StatusOr<std::string> Dispatch(Client& client, const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kTune:
      return Tune(client, arguments);
    case Command::kRun:
      return Run(client, arguments);
    case Command::kBench:
      return Bench(client, arguments);
    case Command::kExport:
      return Export(client, arguments);
    case Command::kShow:
      return Show(client, arguments);
    case Command::kListRecords:
      return ListRecords(client, arguments);
    case Command::kBestRecord:
      return BestRecord(client, arguments);
    case Command::kShowRecord:
      return ShowRecord(client, arguments);
    case Command::kDiffRecords:
      return DiffRecords(client, arguments);
    case Command::kExportRecords:
      return ExportRecords(client, arguments);
    case Command::kImportRecords:
      return ImportRecords(client, arguments);
    case Command::kPruneRecords:
      return PruneRecords(client, arguments);
    case Command::kReport:
      return WriteReport(client, arguments);
    case Command::kDevices:
      return Present(arguments, client.ListDevices());
    case Command::kStop:
      return Present(arguments, client.Stop());
    case Command::kListJobs:
      return ListJobs(client, arguments);
    case Command::kWatchJob:
      return WatchJob(client, arguments);
    case Command::kCancelJob:
      return Present(arguments, client.CancelJob(Utf8(arguments.id)));
    case Command::kCreateToken:
      return CreateToken(client, arguments);
    case Command::kListTokens:
      return Present(arguments, client.ListTokens());
    case Command::kRevokeToken:
      return Present(arguments, client.RevokeToken(Utf8(arguments.id)));
    case Command::kBackup:
      return Backup(client, arguments);
    case Command::kServe:
    case Command::kWorker:
      break;
  }
  std::unreachable();
}

// Ends at once, here and below: gRPC's own shutdown can take longer than a whole command.
[[noreturn]] void Fail(const absl::Status& status) {
  // An error that quotes a line of source starts with its place, which is where editors look.
  const bool quotes_source = absl::StrContains(status.message(), '\n');
  absl::FPrintF(stderr, "%s%s\n", quotes_source ? "" : "hone: ",
                absl::StripTrailingAsciiWhitespace(status.message()));
  const bool users_fault =
      absl::IsInvalidArgument(status) || absl::IsNotFound(status) || absl::IsOutOfRange(status);
  std::_Exit(users_fault ? kUsersFault : kOtherFault);
}

[[noreturn]] void Succeed(const std::string& output) {
  if (std::fwrite(output.data(), 1, output.size(), stdout) != output.size() ||
      std::fflush(stdout) != 0) {
    Fail(absl::InternalError(absl::StrCat("cannot write the result: ", std::strerror(errno))));
  }
  std::_Exit(EXIT_SUCCESS);
}

void CancelOnInterrupt(Client& client, std::chrono::milliseconds grace) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, grace, &client] {
    int received = 0;
    sigwait(&signals, &received);
    client.Cancel();
    std::this_thread::sleep_for(grace);
    Fail(absl::CancelledError("interrupted"));
  }).detach();
}

}  // namespace

void Execute(const Arguments& arguments) {
  if (arguments.command == Command::kServe || arguments.command == Command::kWorker) {
    Fail(Become(arguments));
  }
  const absl::StatusOr<client::Server> server = ChooseServer(arguments);
  if (!server.ok()) Fail(server.status());
  Client client(*server);
  CancelOnInterrupt(client,
                    std::holds_alternative<client::FarmServer>(*server) ? kFarmGrace : kGrace);
  const absl::StatusOr<std::string> output = Dispatch(client, arguments);
  if (!output.ok()) Fail(output.status());
  Succeed(*output);
}

}  // namespace hone::command_line
