#include "client/client.h"

#include <grpcpp/create_channel_posix.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/npy.h"
#include "client/output_file.h"
#include "core/status/macros.h"
#include "hone/v1/hone.grpc.pb.h"

namespace hone::client {
namespace {

using Stub = v1::Hone::Stub;

constexpr int64_t kPieceBytes = 1 << 20;
constexpr std::chrono::seconds kGreetingLimit(10);
constexpr int kConnectAttempts = 5;

// Opens `files`, and adds their headers to `start`.
template <typename Start>
absl::StatusOr<std::vector<NpyReader>> OpenInputs(absl::Span<const TensorFile> files,
                                                  Start& start) {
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
absl::Status Upload(Stream& stream, typename Request::Start start, std::vector<NpyReader>& inputs) {
  Request request;
  *request.mutable_start() = std::move(start);
  if (!stream.Write(request)) return absl::OkStatus();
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
  while (access((nearest / ".").c_str(), W_OK | X_OK) != 0) {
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
  summary.set_library(directory / summary.library());
  summary.set_header(directory / summary.header());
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

}  // namespace

// The way to the server, and the one call in progress on it.
class Client::Connection {
 public:
  explicit Connection(LocalServer server) : server_(std::move(server)) {}

  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, const Request& request) {
    HONE_RETURN_IF_ERROR(Reach());
    Response response;
    HONE_RETURN_IF_ERROR(Explain((*stub_.*method)(NewContext(), request, &response)));
    return response;
  }

  // Opens a stream with `open(stub, context)`, and has `converse(stream)` use it. An error of
  // `converse` cancels the call, and comes before the server's.
  template <typename Open, typename Converse>
  absl::Status Stream(Open open, Converse converse) {
    HONE_RETURN_IF_ERROR(Reach());
    grpc::ClientContext* context = NewContext();
    const auto stream = std::invoke(open, *stub_, context);
    absl::Status status = converse(*stream);
    if (!status.ok()) context->TryCancel();
    status.Update(Explain(stream->Finish()));
    return status;
  }

  absl::StatusOr<v1::StopResponse> Stop() {
    if (absl::Status dialled = Dial(); !dialled.ok()) {
      if (absl::IsUnavailable(dialled)) return v1::StopResponse();
      return dialled;
    }
    HONE_ASSIGN_OR_RETURN(const Descriptor turn, server_.TakeTurn());
    return AskToLeave(/*only_if_idle=*/false);
  }

  void Cancel() {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    if (context_ != nullptr) context_->TryCancel();
  }

 private:
  // Leaves `stub_` connected to a server that has just answered.
  absl::Status Reach() {
    HONE_ASSIGN_OR_RETURN(const std::string build, server_.Build());
    HONE_ASSIGN_OR_RETURN(const Descriptor turn, server_.TakeTurn());
    absl::Status status = Greet(build);
    for (int attempt = 0; attempt < kConnectAttempts && absl::IsUnavailable(status); ++attempt) {
      HONE_RETURN_IF_ERROR(server_.Start());
      status = Greet(build);
    }
    if (!absl::IsUnavailable(status)) return status;
    return absl::UnavailableError(
        absl::StrCat("the server ends as soon as it starts; its log is ", server_.log().string()));
  }

  // Unavailable if there is no server, or one that is leaving or that this makes leave.
  absl::Status Greet(const std::string& build) {
    HONE_RETURN_IF_ERROR(Dial());
    v1::GetServerResponse server;
    const grpc::Status greeted = stub_->GetServer(NewBriefContext(), {}, &server);
    if (IsGone(greeted)) return absl::UnavailableError("the server is leaving");
    HONE_RETURN_IF_ERROR(Explain(greeted));
    if (server.build() == build) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const v1::StopResponse answer, AskToLeave(/*only_if_idle=*/true));
    return answer.stopped() ? absl::UnavailableError("the server has left") : absl::OkStatus();
  }

  // A channel on a socket of our own has no resolver, proxy or back-off, and never reconnects.
  absl::Status Dial() {
    HONE_ASSIGN_OR_RETURN(Descriptor socket, server_.Connect());
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, kPieceBytes);  // An error's text travels there.
    stub_ = v1::Hone::NewStub(
        grpc::CreateCustomInsecureChannelFromFd("localhost", socket.Release(), arguments));
    return absl::OkStatus();
  }

  absl::StatusOr<v1::StopResponse> AskToLeave(bool only_if_idle) {
    v1::StopRequest request;
    request.set_only_if_idle(only_if_idle);
    v1::StopResponse response;
    const grpc::Status status = stub_->Stop(NewBriefContext(), request, &response);
    if (IsGone(status)) {
      response.set_stopped(true);
    } else {
      HONE_RETURN_IF_ERROR(Explain(status));
    }
    // A server waits for its connections to close.
    if (response.stopped()) {
      stub_.reset();
      NewContext();
      HONE_RETURN_IF_ERROR(server_.AwaitExit());
    }
    return response;
  }

  grpc::ClientContext* NewContext() {
    const std::lock_guard lock(mutex_);
    context_ = std::make_unique<grpc::ClientContext>();
    if (cancelled_) context_->TryCancel();
    return context_.get();
  }

  grpc::ClientContext* NewBriefContext() {
    grpc::ClientContext* context = NewContext();
    context->set_deadline(std::chrono::system_clock::now() + kGreetingLimit);
    return context;
  }

  bool cancelled() {
    const std::lock_guard lock(mutex_);
    return cancelled_;
  }

  // A server that shuts down cancels the calls that it has not begun.
  bool IsGone(const grpc::Status& status) {
    return !cancelled() &&
           (status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::CANCELLED);
  }

  // The server's errors are ready for the user; gRPC's own are not.
  absl::Status Explain(const grpc::Status& status) {
    if (status.ok()) return absl::OkStatus();
    if (cancelled()) return absl::CancelledError("interrupted");
    const std::string log = absl::StrCat("; its log is ", server_.log().string());
    if (IsGone(status)) return absl::AbortedError("the server went away" + log);
    if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
      return absl::DeadlineExceededError(
          absl::StrCat("the server has not answered in ", kGreetingLimit.count(), " s", log));
    }
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

  const LocalServer server_;
  std::unique_ptr<Stub> stub_;
  std::mutex mutex_;
  std::unique_ptr<grpc::ClientContext> context_;  // Guarded by mutex_.
  bool cancelled_ = false;                        // Guarded by mutex_.
};

Client::Client(LocalServer server) : connection_(std::make_unique<Connection>(std::move(server))) {}

Client::~Client() = default;

absl::StatusOr<v1::TuneSummary> Client::Tune(
    v1::TuneRequest::Start start, absl::Span<const TensorFile> inputs,
    const std::function<void(const v1::TuneProgress&)>& progress) {
  HONE_ASSIGN_OR_RETURN(std::vector<NpyReader> readers, OpenInputs(inputs, start));
  v1::TuneResponse response;
  v1::TuneSummary summary;
  HONE_RETURN_IF_ERROR(connection_->Stream(&Stub::Tune, [&](auto& stream) {
    HONE_RETURN_IF_ERROR(Upload<v1::TuneRequest>(stream, std::move(start), readers));
    while (stream.Read(&response)) {
      if (response.has_progress()) progress(response.progress());
      if (response.has_summary()) summary = response.summary();
    }
    return absl::OkStatus();
  }));
  return summary;
}

absl::StatusOr<v1::BenchResponse> Client::Bench(v1::BenchRequest::Start start,
                                                absl::Span<const TensorFile> inputs) {
  HONE_ASSIGN_OR_RETURN(std::vector<NpyReader> readers, OpenInputs(inputs, start));
  v1::BenchResponse response;
  HONE_RETURN_IF_ERROR(connection_->Stream(
      [&](Stub& stub, grpc::ClientContext* context) { return stub.Bench(context, &response); },
      [&](auto& stream) { return Upload<v1::BenchRequest>(stream, std::move(start), readers); }));
  return response;
}

absl::StatusOr<v1::RunSummary> Client::Run(v1::RunRequest::Start start,
                                           absl::Span<const TensorFile> inputs,
                                           absl::Span<const TensorFile> outputs) {
  HONE_ASSIGN_OR_RETURN(std::vector<NpyReader> readers, OpenInputs(inputs, start));
  std::vector<NpyWriter> writers;
  for (const TensorFile& output : outputs) {
    HONE_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(output.path));
    writers.emplace_back(std::move(file));
    start.add_outputs(output.name);
  }
  v1::RunSummary summary;
  HONE_RETURN_IF_ERROR(connection_->Stream(&Stub::Run, [&](auto& stream) {
    HONE_RETURN_IF_ERROR(Upload<v1::RunRequest>(stream, std::move(start), readers));
    readers.clear();
    return ReceiveOutputs(stream, summary, writers);
  }));
  for (NpyWriter& writer : writers) HONE_RETURN_IF_ERROR(writer.Commit());
  return summary;
}

absl::StatusOr<v1::ExportSummary> Client::Export(const v1::ExportRequest& request,
                                                 const std::filesystem::path& directory) {
  HONE_RETURN_IF_ERROR(CheckWritable(directory));
  v1::ExportSummary summary;
  std::vector<OutputFile> files;
  HONE_RETURN_IF_ERROR(connection_->Stream(
      [&](Stub& stub, grpc::ClientContext* context) { return stub.Export(context, request); },
      [&](auto& stream) { return ReceiveExport(stream, directory, summary, files); }));
  for (OutputFile& file : files) HONE_RETURN_IF_ERROR(file.Commit());
  return summary;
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

absl::StatusOr<v1::StopResponse> Client::Stop() { return connection_->Stop(); }

void Client::Cancel() { connection_->Cancel(); }

}  // namespace hone::client
