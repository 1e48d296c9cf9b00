#include "client/client.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/connection.h"
#include "client/npy.h"
#include "client/output_file.h"
#include "core/status/macros.h"
#include "hone/v1/hone.grpc.pb.h"

namespace hone::client {
namespace {

using Stub = v1::Hone::Stub;

constexpr int64_t kPieceBytes = 1 << 20;

// Opens `files`, and adds their headers to `start`.
template <typename Start>
absl::StatusOr<std::vector<NpyReader>> OpenInputs(absl::Span<const TensorFile> files,
                                                  Start& start) {
  start.clear_inputs();
  std::vector<NpyReader> readers;
  for (const TensorFile& file : files) {
    absl::StatusOr<NpyReader> reader = NpyReader::Open(file.path);
    if (!reader.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("input ", file.name, ": ", reader.status().message()));
    }
    v1::TensorHeader& header = *start.add_inputs();
    header.set_name(file.name);
    header.set_type(std::string(reader->type()));
    header.mutable_shape()->Assign(reader->shape().begin(), reader->shape().end());
    readers.push_back(*std::move(reader));
  }
  return readers;
}

// Sends a call's whole request. A write that fails is no error here: the call's status says why.
template <typename Request, typename Stream>
absl::Status Upload(Stream& stream, typename Request::Start& start,
                    std::vector<NpyReader>& inputs) {
  Request request;
  // Lent, since it may hold a model.
  request.mutable_start()->Swap(&start);
  const bool written = stream.Write(request);
  request.mutable_start()->Swap(&start);
  if (!written) return absl::OkStatus();
  for (NpyReader& input : inputs) {
    while (input.remaining_bytes() > 0) {
      HONE_ASSIGN_OR_RETURN(*request.mutable_data(), input.Read(kPieceBytes));
      if (!stream.Write(request)) return absl::OkStatus();
    }
  }
  stream.WritesDone();
  return absl::OkStatus();
}

absl::Status ReceiveOutputs(grpc::ClientReaderWriter<v1::RunRequest, v1::RunResponse>& stream,
                            v1::RunSummary& summary, std::vector<NpyWriter>& outputs) {
  v1::RunResponse response;
  if (!stream.Read(&response)) return absl::OkStatus();
  summary = response.summary();
  if (summary.outputs_size() != outputs.size()) {
    return absl::InternalError("the server sent other outputs than those asked for");
  }
  for (int i = 0; i < summary.outputs_size(); ++i) {
    const v1::TensorHeader& header = summary.outputs(i);
    HONE_RETURN_IF_ERROR(outputs[i].WriteHeader(header.type(), header.shape()));
    while (outputs[i].remaining_bytes() > 0) {
      if (!stream.Read(&response)) return absl::OkStatus();
      HONE_RETURN_IF_ERROR(outputs[i].Write(response.data()));
    }
  }
  return absl::OkStatus();
}

// Whether files could be made in `directory`, once it has been made itself.
absl::Status CheckWritable(const std::filesystem::path& directory) {
  std::filesystem::path nearest = directory;
  while (::access((nearest / ".").c_str(), W_OK | X_OK) != 0) {
    const int error = errno;
    if (error != ENOENT || nearest.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot write in ", directory.string(), ": ", std::strerror(error)));
    }
    nearest = nearest.parent_path();
  }
  return absl::OkStatus();
}

absl::Status ReceiveExport(grpc::ClientReader<v1::ExportResponse>& stream,
                           const std::filesystem::path& directory, v1::ExportSummary& summary,
                           std::vector<OutputFile>& files) {
  v1::ExportResponse response;
  if (!stream.Read(&response)) return absl::OkStatus();
  summary = response.summary();
  // Whatever a server says, the files go in `directory`.
  summary.set_library(directory / std::filesystem::path(summary.library()).filename());
  summary.set_header(directory / std::filesystem::path(summary.header()).filename());
  std::error_code reported_by_create;
  std::filesystem::create_directories(directory, reported_by_create);
  HONE_ASSIGN_OR_RETURN(OutputFile library, OutputFile::Create(summary.library(), 0777));
  HONE_ASSIGN_OR_RETURN(OutputFile header, OutputFile::Create(summary.header()));
  while (stream.Read(&response)) {
    HONE_RETURN_IF_ERROR(response.has_header() ? header.Write(response.header())
                                               : library.Write(response.library()));
  }
  files.push_back(std::move(library));
  files.push_back(std::move(header));
  return absl::OkStatus();
}

// As Connection::Persist, but what has gone through a pipe cannot be sent or written again.
absl::Status PersistWithFiles(Connection& connection, absl::Span<const TensorFile> inputs,
                              absl::Span<const TensorFile> outputs,
                              absl::FunctionRef<absl::Status()> attempt) {
  const auto is_pipe = [](const TensorFile& file) {
    std::error_code unused;
    return std::filesystem::is_other(file.path, unused);
  };
  if (std::ranges::any_of(inputs, is_pipe) || std::ranges::any_of(outputs, is_pipe))
    return attempt();
  return connection.Persist(attempt);
}

// What the streams of one job have said.
struct Followed {
  template <typename Stream>
  absl::Status Read(Stream& stream) {
    for (v1::TuneResponse response; stream.Read(&response);) {
      if (response.has_accepted()) accepted = response.accepted();
      if (response.has_progress()) show(response.progress());
      if (response.has_summary()) summary = response.summary();
    }
    return absl::OkStatus();
  }

  Client::ShowProgress show;
  v1::TuneAccepted accepted;
  v1::TuneSummary summary;
};

// Unavailable only if the job has been accepted, or there is no use in trying again.
absl::Status StartJob(Connection& connection, v1::TuneRequest::Start start,
                      absl::Span<const TensorFile> inputs, Followed& job) {
  HONE_RETURN_IF_ERROR(connection.CheckSize(start.workload()));
  start.set_request_id(access::NewSecret());
  absl::Status status;
  HONE_RETURN_IF_ERROR(PersistWithFiles(connection, inputs, {}, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(std::vector<NpyReader> readers, OpenInputs(inputs, start));
    status = connection.Stream(&Stub::Tune, [&](auto& stream) {
      HONE_RETURN_IF_ERROR(Upload<v1::TuneRequest>(stream, start, readers));
      return job.Read(stream);
    });
    return job.accepted.job().empty() ? status : absl::OkStatus();
  }));
  return status;
}

absl::Status Watch(Connection& connection, const std::string& id, Followed& job) {
  v1::WatchJobRequest request;
  request.set_id(id);
  return connection.Persist([&] {
    return connection.Stream(
        [&](Stub& stub, grpc::ClientContext* context) { return stub.WatchJob(context, request); },
        [&](auto& stream) { return job.Read(stream); });
  });
}

// Saves the `data` of a call's answers, and gives the last of them.
template <typename Response, typename Open>
absl::StatusOr<Response> Download(Connection& connection, Open open, const std::string& path,
                                  mode_t mode, int64_t& bytes) {
  Response last;
  HONE_RETURN_IF_ERROR(PersistWithFiles(connection, {}, {{.path = path}}, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path, mode));
    bytes = 0;
    HONE_RETURN_IF_ERROR(connection.Stream(open, [&](auto& stream) {
      for (Response piece; stream.Read(&piece); last.Swap(&piece)) {
        HONE_RETURN_IF_ERROR(file.Write(piece.data()));
        bytes += std::ssize(piece.data());
      }
      return absl::OkStatus();
    }));
    return file.Commit();
  }));
  return last;
}

template <typename Request>
Request WithId(const std::string& id) {
  Request request;
  request.set_id(id);
  return request;
}

}  // namespace

Client::Client(Server server) : connection_(std::make_unique<Connection>(std::move(server))) {}

Client::~Client() = default;

absl::StatusOr<v1::TuneSummary> Client::Tune(v1::TuneRequest::Start start,
                                             absl::Span<const TensorFile> inputs,
                                             const ShowProgress& progress) {
  Followed job{progress};
  start.set_detach(false);
  absl::Status status = StartJob(*connection_, std::move(start), inputs, job);
  if (const std::string id = job.accepted.job(); connection_->is_farm() && !id.empty()) {
    if (absl::IsUnavailable(status)) status = Watch(*connection_, id, job);
    if (absl::IsUnavailable(status) ||
        (absl::IsCancelled(status) && !connection_->AbandonJob(id).ok())) {
      return absl::UnavailableError(absl::StrCat(status.message(), ". Job ", id,
                                                 " may go on: see `hone jobs watch ", id, "`."));
    }
  }
  HONE_RETURN_IF_ERROR(status);
  return job.summary;
}

absl::StatusOr<v1::TuneAccepted> Client::Submit(v1::TuneRequest::Start start,
                                                absl::Span<const TensorFile> inputs) {
  Followed job{[](const v1::TuneProgress&) {}};
  start.set_detach(true);
  absl::Status status = StartJob(*connection_, std::move(start), inputs, job);
  if (job.accepted.job().empty()) return status;
  return job.accepted;
}

absl::StatusOr<v1::TuneSummary> Client::WatchJob(const std::string& id,
                                                 const ShowProgress& progress) {
  Followed job{progress};
  HONE_RETURN_IF_ERROR(Watch(*connection_, id, job));
  return job.summary;
}

absl::StatusOr<v1::ListJobsResponse> Client::ListJobs(const v1::ListJobsRequest& request) {
  return connection_->Call(&Stub::ListJobs, request);
}

absl::StatusOr<v1::Job> Client::CancelJob(const std::string& id) {
  return connection_->Call(&Stub::CancelJob, WithId<v1::CancelJobRequest>(id));
}

absl::StatusOr<v1::BenchResponse> Client::Bench(v1::BenchRequest::Start start,
                                                absl::Span<const TensorFile> inputs) {
  HONE_RETURN_IF_ERROR(connection_->CheckSize(start.workload()));
  v1::BenchResponse response;
  HONE_RETURN_IF_ERROR(PersistWithFiles(*connection_, inputs, {}, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(std::vector<NpyReader> readers, OpenInputs(inputs, start));
    return connection_->Stream(
        [&](Stub& stub, grpc::ClientContext* context) { return stub.Bench(context, &response); },
        [&](auto& stream) { return Upload<v1::BenchRequest>(stream, start, readers); });
  }));
  return response;
}

absl::StatusOr<v1::RunSummary> Client::Run(v1::RunRequest::Start start,
                                           absl::Span<const TensorFile> inputs,
                                           absl::Span<const TensorFile> outputs) {
  HONE_RETURN_IF_ERROR(connection_->CheckSize(start.workload()));
  for (const TensorFile& output : outputs) start.add_outputs(output.name);
  v1::RunSummary summary;
  HONE_RETURN_IF_ERROR(PersistWithFiles(*connection_, inputs, outputs, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(std::vector<NpyReader> readers, OpenInputs(inputs, start));
    std::vector<NpyWriter> writers;
    for (const TensorFile& output : outputs) {
      HONE_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(output.path));
      writers.emplace_back(std::move(file));
    }
    HONE_RETURN_IF_ERROR(connection_->Stream(&Stub::Run, [&](auto& stream) {
      HONE_RETURN_IF_ERROR(Upload<v1::RunRequest>(stream, start, readers));
      readers.clear();
      return ReceiveOutputs(stream, summary, writers);
    }));
    for (NpyWriter& writer : writers) HONE_RETURN_IF_ERROR(writer.Commit());
    return absl::OkStatus();
  }));
  return summary;
}

absl::StatusOr<v1::ExportSummary> Client::Export(const v1::ExportRequest& request,
                                                 const std::filesystem::path& directory) {
  HONE_RETURN_IF_ERROR(CheckWritable(directory));
  HONE_RETURN_IF_ERROR(connection_->CheckSize(request.workload()));
  v1::ExportSummary summary;
  std::vector<OutputFile> files;
  HONE_RETURN_IF_ERROR(connection_->Persist([&] {
    files.clear();
    return connection_->Stream(
        [&](Stub& stub, grpc::ClientContext* context) { return stub.Export(context, request); },
        [&](auto& stream) { return ReceiveExport(stream, directory, summary, files); });
  }));
  for (OutputFile& file : files) HONE_RETURN_IF_ERROR(file.Commit());
  return summary;
}

absl::StatusOr<v1::BackupSummary> Client::Backup(const std::string& path) {
  const auto open = [](Stub& stub, grpc::ClientContext* context) {
    return stub.Backup(context, {});
  };
  int64_t bytes = 0;
  HONE_RETURN_IF_ERROR(
      Download<v1::BackupResponse>(*connection_, open, path, 0600, bytes).status());
  v1::BackupSummary summary;
  summary.set_bytes(bytes);
  return summary;
}

absl::StatusOr<int> Client::ExportRecords(const v1::ExportRecordsRequest& request,
                                          const std::string& path) {
  HONE_RETURN_IF_ERROR(connection_->CheckSize(request.workload()));
  const auto open = [&](Stub& stub, grpc::ClientContext* context) {
    return stub.ExportRecords(context, request);
  };
  int64_t bytes = 0;
  HONE_ASSIGN_OR_RETURN(const auto last,
                        Download<v1::ExportRecordsResponse>(*connection_, open, path, 0666, bytes));
  return last.records();
}

absl::StatusOr<v1::ImportRecordsResponse> Client::ImportRecords(const std::string& path,
                                                                const std::string& name) {
  v1::ImportRecordsResponse response;
  const auto unreadable = [&] {
    const char* reason = std::strerror(errno);
    return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", reason));
  };
  HONE_RETURN_IF_ERROR(PersistWithFiles(*connection_, {{.path = path}}, {}, [&] {
    std::ifstream file(path, std::ios::binary);
    if (!file) return unreadable();
    return connection_->Stream(
        [&](Stub& stub, grpc::ClientContext* context) {
          return stub.ImportRecords(context, &response);
        },
        [&](auto& stream) {
          v1::ImportRecordsRequest part;
          part.set_file(name);
          do {
            std::string& data = *part.mutable_data();
            data.resize(kPieceBytes);
            data.resize(file.read(data.data(), kPieceBytes).gcount());
            if (file.bad()) return unreadable();
            part.set_end(file.eof());
          } while (stream.Write(part) && !part.end());
          stream.WritesDone();
          return absl::OkStatus();
        });
  }));
  return response;
}

absl::StatusOr<v1::PruneRecordsResponse> Client::PruneRecords(
    const v1::PruneRecordsRequest& request) {
  return connection_->Call(&Stub::PruneRecords, request);
}

absl::StatusOr<v1::GetReportResponse> Client::GetReport(const v1::GetReportRequest& request) {
  return connection_->Call(&Stub::GetReport, request);
}

absl::StatusOr<v1::Token> Client::CreateToken(const v1::CreateTokenRequest& request) {
  return connection_->Call(&Stub::CreateToken, request);
}

absl::StatusOr<v1::ListTokensResponse> Client::ListTokens() {
  return connection_->Call(&Stub::ListTokens, v1::ListTokensRequest());
}

absl::StatusOr<v1::Token> Client::RevokeToken(const std::string& id) {
  return connection_->Call(&Stub::RevokeToken, WithId<v1::RevokeTokenRequest>(id));
}

absl::StatusOr<v1::ShowResponse> Client::Show(const v1::ShowRequest& request) {
  return connection_->Call(&Stub::Show, request);
}

absl::StatusOr<v1::ListRecordsResponse> Client::ListRecords(const v1::ListRecordsRequest& request) {
  return connection_->Call(&Stub::ListRecords, request);
}

absl::StatusOr<v1::Record> Client::GetBestRecord(const v1::GetBestRecordRequest& request) {
  return connection_->Call(&Stub::GetBestRecord, request);
}

absl::StatusOr<v1::Record> Client::GetRecord(const v1::GetRecordRequest& request) {
  return connection_->Call(&Stub::GetRecord, request);
}

absl::StatusOr<v1::ListDevicesResponse> Client::ListDevices() {
  return connection_->Call(&Stub::ListDevices, v1::ListDevicesRequest());
}

absl::StatusOr<v1::StopResponse> Client::Stop(bool only_if_idle) {
  return connection_->Stop(only_if_idle);
}

absl::StatusOr<Descriptor> Client::Vacate() { return connection_->Vacate(); }

void Client::Cancel() { connection_->Cancel(); }

}  // namespace hone::client
