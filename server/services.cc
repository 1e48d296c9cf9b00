#include "server/services.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <chrono>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/language/language.h"
#include "core/status/macros.h"
#include "hone/v1/hone.grpc.pb.h"
#include "hone/v1/worker.grpc.pb.h"
#include "server/commands.h"
#include "server/queries.h"
#include "server/tuner.h"

namespace hone::server {
namespace {

constexpr size_t kPieceBytes = 1 << 20;

// Room for the longest source and a schedule, so that the compiler's own limit is what refuses.
constexpr int kLongestMessage = 4 * language::kMaxSourceBytes;

// An error travels in a header, and clients refuse long ones.
constexpr size_t kLongestError = 4000;

constexpr std::chrono::milliseconds kFarewell(300);

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kLongestError))};
}

Wanted WantedBy(grpc::ServerContext* context, const Activity& activity) {
  return [context, &activity] {
    if (activity.leaving()) return absl::AbortedError("the server was stopped");
    return context->IsCancelled() ? absl::CancelledError("cancelled") : absl::OkStatus();
  };
}

// Sends `bytes` in messages whose `field` holds a piece each.
template <typename Message, typename Stream>
absl::Status WritePieces(Stream& stream, std::string* (Message::*field)(),
                         const std::string& bytes) {
  Message message;
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    (message.*field)()->assign(bytes, at, kPieceBytes);
    if (!stream.Write(message)) return absl::CancelledError("cancelled");
  }
  return absl::OkStatus();
}

// Reads a request's `start`, and lets `call` read the rest.
template <typename Request, typename Stream>
absl::StatusOr<typename Request::Start> ReadStart(Stream& stream, Call& call) {
  Request first;
  if (!stream.Read(&first) || !first.has_start()) {
    return absl::InvalidArgumentError("the request must begin with a `start` of at most 64 MiB");
  }
  call.read = [&stream]() -> std::optional<std::string> {
    Request next;
    if (!stream.Read(&next) || !next.has_data()) return std::nullopt;
    return std::move(*next.mutable_data());
  };
  return std::move(*first.mutable_start());
}

class ClientService final : public v1::Hone::Service {
 public:
  explicit ClientService(Services::Options options) : options_(std::move(options)) {}

  grpc::Status Tune(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::TuneResponse, v1::TuneRequest>* stream) override {
    return Serve(context, [&](Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const auto start, ReadStart<v1::TuneRequest>(*stream, call));
      v1::TuneResponse response;
      HONE_ASSIGN_OR_RETURN(v1::TuneSummary summary,
                            server::Tune(call, start, [&](const v1::TuneProgress& progress) {
                              *response.mutable_progress() = progress;
                              stream->Write(response);
                            }));
      *response.mutable_summary() = std::move(summary);
      stream->Write(response);
      return absl::OkStatus();
    });
  }

  grpc::Status Run(grpc::ServerContext* context,
                   grpc::ServerReaderWriter<v1::RunResponse, v1::RunRequest>* stream) override {
    return Serve(context, [&](Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const auto start, ReadStart<v1::RunRequest>(*stream, call));
      HONE_ASSIGN_OR_RETURN(const Ran ran, server::Run(call, start));
      v1::RunResponse response;
      *response.mutable_summary() = ran.summary;
      stream->Write(response);
      for (const std::string& output : ran.outputs) {
        HONE_RETURN_IF_ERROR(WritePieces(*stream, &v1::RunResponse::mutable_data, output));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Bench(grpc::ServerContext* context, grpc::ServerReader<v1::BenchRequest>* stream,
                     v1::BenchResponse* response) override {
    return Serve(context, [&](Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const auto start, ReadStart<v1::BenchRequest>(*stream, call));
      HONE_ASSIGN_OR_RETURN(*response, server::Bench(call, start));
      return absl::OkStatus();
    });
  }

  grpc::Status Export(grpc::ServerContext* context, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::ExportResponse>* stream) override {
    return Serve(context, [&](const Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const Exported exported, server::Export(call, *request));
      v1::ExportResponse response;
      *response.mutable_summary() = exported.summary;
      stream->Write(response);
      response.set_header(exported.header);
      stream->Write(response);
      return WritePieces(*stream, &v1::ExportResponse::mutable_library, exported.library);
    });
  }

  grpc::Status Show(grpc::ServerContext* context, const v1::ShowRequest* request,
                    v1::ShowResponse* response) override {
    return Answer(context, server::Show, *request, *response);
  }

  grpc::Status ListRecords(grpc::ServerContext* context, const v1::ListRecordsRequest* request,
                           v1::ListRecordsResponse* response) override {
    return Answer(context, server::ListRecords, *request, *response);
  }

  grpc::Status GetBestRecord(grpc::ServerContext* context, const v1::GetBestRecordRequest* request,
                             v1::Record* response) override {
    return Answer(context, server::GetBestRecord, *request, *response);
  }

  grpc::Status GetRecord(grpc::ServerContext* context, const v1::GetRecordRequest* request,
                         v1::Record* response) override {
    return Answer(context, server::GetRecord, *request, *response);
  }

  grpc::Status ListDevices(grpc::ServerContext* context, const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override {
    return Answer(context, server::ListDevices, *request, *response);
  }

  // It counts as a call, so that a server never leaves for idleness just after greeting a client.
  grpc::Status GetServer(grpc::ServerContext* context, const v1::GetServerRequest* /*request*/,
                         v1::GetServerResponse* response) override {
    response->set_idle(options_.activity.idle());
    response->set_version(options_.version);
    response->set_build(options_.build);
    response->set_pid(getpid());
    return Serve(context, [](const Call&) { return absl::OkStatus(); });
  }

  grpc::Status Stop(grpc::ServerContext* /*context*/, const v1::StopRequest* request,
                    v1::StopResponse* response) override {
    if (!request->only_if_idle()) options_.activity.Leave();
    response->set_stopped(options_.activity.LeaveIfIdleFor({}));
    if (response->stopped()) options_.on_stop();
    return grpc::Status::OK;
  }

 private:
  grpc::Status Serve(grpc::ServerContext* context, absl::FunctionRef<absl::Status(Call&)> body) {
    Activity& activity = options_.activity;
    if (options_.database.WasDeleted()) {
      activity.Leave();
      options_.on_stop();
    }
    if (!activity.BeginCall()) return {grpc::UNAVAILABLE, "the server is leaving"};
    const absl::Cleanup end = [&] { activity.EndCall(); };
    Call call{options_.database, options_.dispatcher, WantedBy(context, activity)};
    return ToGrpc(body(call));
  }

  template <typename Request, typename Response>
  grpc::Status Answer(grpc::ServerContext* context,
                      absl::StatusOr<Response> (*answer)(const Call&, const Request&),
                      const Request& request, Response& response) {
    return Serve(context, [&](const Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(response, answer(call, request));
      return absl::OkStatus();
    });
  }

  const Services::Options options_;
};

class WorkerService final : public v1::Workers::Service {
 public:
  explicit WorkerService(const Services::Options& options)
      : dispatcher_(options.dispatcher), activity_(options.activity) {}

  grpc::Status Sync(grpc::ServerContext* context, const v1::SyncRequest* request,
                    v1::SyncResponse* response) override {
    absl::StatusOr<v1::SyncResponse> answer =
        dispatcher_.Sync(*request, WantedBy(context, activity_));
    if (answer.ok()) response->Swap(&*answer);
    return ToGrpc(answer.status());
  }

  grpc::Status Survey(grpc::ServerContext* context, const v1::SurveyRequest* request,
                      v1::SurveyResponse* response) override {
    absl::StatusOr<v1::SurveyResponse> answer =
        dispatcher_.Survey(*request, WantedBy(context, activity_));
    if (answer.ok()) response->Swap(&*answer);
    return ToGrpc(answer.status());
  }

  grpc::Status Download(grpc::ServerContext* /*context*/, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    const std::shared_ptr<const std::string> bytes = dispatcher_.blobs().Find(request->id());
    if (bytes == nullptr) return {grpc::NOT_FOUND, "that work is over"};
    return ToGrpc(WritePieces(*stream, &v1::DownloadResponse::mutable_data, *bytes));
  }

  grpc::Status Upload(grpc::ServerContext* /*context*/,
                      grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* response) override {
    v1::UploadRequest first;
    if (!stream->Read(&first) || first.size() < 0) return {grpc::INVALID_ARGUMENT, "no size given"};
    std::string bytes = first.data();
    bytes.reserve(first.size());
    for (v1::UploadRequest next; stream->Read(&next);) bytes += next.data();
    if (bytes.size() != first.size())
      return {grpc::INVALID_ARGUMENT, "not the size that was given"};
    const absl::StatusOr<std::string> id = dispatcher_.Store(first.lease(), std::move(bytes));
    if (id.ok()) response->set_id(*id);
    return ToGrpc(id.status());
  }

 private:
  Dispatcher& dispatcher_;
  const Activity& activity_;
};

struct Serving final : Services {
  explicit Serving(const Options& options) : clients(options), workers(options) {}
  ~Serving() override {
    if (server != nullptr) server->Shutdown(std::chrono::system_clock::now() + kFarewell);
  }

  ClientService clients;
  WorkerService workers;
  std::unique_ptr<grpc::Server> server;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Services>> Services::Start(const std::string& address,
                                                          const Options& options) {
  auto serving = std::make_unique<Serving>(options);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  builder.SetMaxReceiveMessageSize(kLongestMessage);
  builder.RegisterService(&serving->clients).RegisterService(&serving->workers);
  serving->server = builder.BuildAndStart();
  if (serving->server == nullptr) return absl::InternalError("cannot listen on " + address);
  return serving;
}

}  // namespace hone::server
