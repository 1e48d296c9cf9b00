#include "client/command_line/commands.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver_util.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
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
#include "client/command_line/report.h"
#include "client/command_line/text.h"
#include "core/status/macros.h"

namespace hone::command_line {
namespace {

using client::Client;
using client::TensorFile;

constexpr size_t kMaxTextBytes = 16 << 20;
// How long a cancelled command has to tidy up, should it be stuck on a pipe or a lock.
constexpr std::chrono::milliseconds kGrace(500);
// And one that must first ask a farm to end its job.
constexpr std::chrono::milliseconds kFarmGrace(1000);

absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char buffer[1 << 16]; file.good() && text.size() <= kMaxTextBytes;) {
    text.append(buffer, file.read(buffer, sizeof(buffer)).gcount());
  }
  if (text.size() > kMaxTextBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is longer than the limit of ", kMaxTextBytes >> 20, " MiB"));
  }
  if (file.eof()) return text;
  const char* reason = std::strerror(errno);
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", reason));
}

// Fills in `request.workload`, and `request.schedule` if it has one.
template <typename Request>
absl::StatusOr<Request> RequestFor(const Arguments& arguments) {
  Request request;
  v1::Workload& workload = *request.mutable_workload();
  workload.set_device(Utf8(arguments.device));
  if (arguments.threads) workload.set_threads(*arguments.threads);
  workload.set_direct(arguments.direct);
  if (!arguments.cache.empty()) {
    workload.set_cache(arguments.cache == "cold" ? v1::CACHE_COLD : v1::CACHE_WARM);
  }
  if (!arguments.file) return request;

  const std::string& file = *arguments.file;
  if (file.ends_with(".onnx")) {
    return absl::InvalidArgumentError(file + ": ONNX models are not supported yet");
  }
  HONE_ASSIGN_OR_RETURN(*workload.mutable_source(), ReadText(file));
  workload.set_file(Utf8(file));
  workload.set_kernel(Utf8(arguments.kernel));
  HONE_ASSIGN_OR_RETURN(const Dims dims, ParseDims(arguments.dims));
  for (const auto& [name, size] : dims) (*workload.mutable_dims())[Utf8(name)] = size;

  if constexpr (requires { request.schedule(); }) {
    if (arguments.schedule) {
      v1::ScheduleFile& schedule = *request.mutable_schedule();
      HONE_ASSIGN_OR_RETURN(*schedule.mutable_text(), ReadText(*arguments.schedule));
      schedule.set_file(Utf8(*arguments.schedule));
    }
  }
  return request;
}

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

// A device such as /dev/null keeps nothing that a report could spoil.
bool IsStandardOutput(const TensorFile& output) {
  struct stat named{};
  struct stat standard{};
  return stat(output.path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
         named.st_dev == standard.st_dev && named.st_ino == standard.st_ino &&
         !S_ISCHR(named.st_mode);
}

// By way of deterministic bytes, which puts each map's keys in order.
absl::StatusOr<std::string> Json(const google::protobuf::Message& message) {
  namespace protobuf = google::protobuf;
  std::string bytes;
  {
    protobuf::io::StringOutputStream sink(&bytes);
    protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&stream);
  }
  const std::unique_ptr<protobuf::util::TypeResolver> types(
      protobuf::util::NewTypeResolverForDescriptorPool("hone",
                                                       protobuf::DescriptorPool::generated_pool()));
  protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = protobuf::util::BinaryToJsonString(
      types.get(), "hone/" + message.GetTypeName(), bytes, &json, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return json;
}

// What goes to standard output: the answer as JSON, or Report(answer, context...).
template <typename Message, typename... Context>
absl::StatusOr<std::string> Present(const Arguments& arguments,
                                    const absl::StatusOr<Message>& answer,
                                    const Context&... context) {
  if (!answer.ok()) return answer.status();
  return arguments.json ? Json(*answer) : Report(*answer, context...);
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
  const bool piped = std::ranges::any_of(outputs, IsStandardOutput);
  if (piped && arguments.json) {
    return absl::InvalidArgumentError("--json and an --output cannot share standard output");
  }
  HONE_ASSIGN_OR_RETURN(
      std::string report,
      Present(arguments, client.Run(std::move(start), inputs, outputs), arguments));
  if (!piped) return report;
  std::fputs(report.c_str(), stderr);
  return "";
}

absl::StatusOr<std::string> Bench(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto start, RequestFor<v1::BenchRequest::Start>(arguments));
  HONE_ASSIGN_OR_RETURN(const auto inputs, TensorFiles("--input", arguments.inputs));
  return Present(arguments, client.Bench(std::move(start), inputs));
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

absl::StatusOr<std::string> ListRecords(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(auto request, RequestFor<v1::ListRecordsRequest>(arguments));
  if (arguments.limit) request.set_limit(*arguments.limit);
  return Present(arguments, client.ListRecords(request));
}

absl::StatusOr<std::string> BestRecord(Client& client, const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(const auto request, RequestFor<v1::GetBestRecordRequest>(arguments));
  return Present(arguments, client.GetBestRecord(request));
}

absl::StatusOr<std::string> ShowRecord(Client& client, const Arguments& arguments) {
  v1::GetRecordRequest request;
  request.set_id(Utf8(arguments.id));
  return Present(arguments, client.GetRecord(request));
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
  if (IsStandardOutput({.path = arguments.backup})) {
    return absl::InvalidArgumentError("a backup cannot share standard output with the report");
  }
  std::error_code absent;
  if (const auto data = DataDirectory(arguments);
      data.ok() && std::filesystem::equivalent(arguments.backup, *data / "hone.db", absent)) {
    return absl::InvalidArgumentError(arguments.backup + " is the data directory's own database");
  }
  HONE_ASSIGN_OR_RETURN(v1::BackupSummary summary, client.Backup(arguments.backup));
  summary.set_file(Utf8(arguments.backup));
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
