#include "server/services.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <chrono>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "access/channel.h"
#include "core/language/language.h"
#include "core/status/macros.h"
#include "hone/v1/hone.grpc.pb.h"
#include "hone/v1/worker.grpc.pb.h"
#include "log/log.h"
#include "log/printable.h"
#include "server/backup.h"
#include "server/building.h"
#include "server/commands.h"
#include "server/exchange.h"
#include "server/gate.h"
#include "server/queries.h"
#include "server/report.h"
#include "server/streams.h"

namespace hone::server {
namespace {

// Room for a model, the longest source and a schedule, so that their own limits are what refuse.
int LongestMessage(const Settings& settings) {
  return std::min<int64_t>(settings.most_model_bytes + 4 * language::kMaxSourceBytes, INT32_MAX);
}

// What a worker may store for a lease besides tensors: libraries, and up to three of a model.
int64_t MostCodeBytes(const Settings& settings) {
  return (256 << 20) + 3 * settings.most_model_bytes;
}

constexpr std::chrono::milliseconds kFarewell(300);

// Gives a call its Call.
class Entrance {
 public:
  // Both must outlive it.
  Entrance(const Services::Options& options, Gate& gate) : options_(options), gate_(gate) {}

 protected:
  using Body = absl::FunctionRef<absl::Status(Call&)>;

  grpc::Status Enter(grpc::ServerContext* context, Body body) {
    return ToGrpc(gate_.Enter(*context, [&](const Caller& caller) {
      Call call{options_.database, options_.dispatcher, caller, [&] {
                  HONE_RETURN_IF_ERROR(options_.activity.Standing());
                  HONE_RETURN_IF_ERROR(caller.Standing());
                  return context->IsCancelled() ? absl::CancelledError("cancelled")
                                                : absl::OkStatus();
                }};
      return body(call);
    }));
  }

  template <typename Response>
  static absl::Status Give(absl::StatusOr<Response> answer, Response* response) {
    HONE_ASSIGN_OR_RETURN(*response, std::move(answer));
    return absl::OkStatus();
  }

  const Services::Options& options_;

 private:
  Gate& gate_;
};

// Reads a request's `start`, and lets `call` read the rest.
template <typename Request, typename Stream>
absl::StatusOr<typename Request::Start> ReadStart(Stream& stream, Call& call) {
  Request first;
  if (!stream.Read(&first) || !first.has_start()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the request must begin with a `start` of at most ", LongestMessage(call.settings()) >> 20,
        " MiB, of which a model may have ", call.settings().most_model_bytes >> 20));
  }
  call.read = [&stream]() -> std::optional<std::string> {
    Request next;
    if (!stream.Read(&next) || !next.has_data()) return std::nullopt;
    return std::move(*next.mutable_data());
  };
  return std::move(*first.mutable_start());
}

class ClientService final : public v1::Hone::Service, public Entrance {
 public:
  using Entrance::Entrance;

  grpc::Status Tune(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::TuneResponse, v1::TuneRequest>* stream) override {
    return Serve(context, [&](Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(auto start, ReadStart<v1::TuneRequest>(*stream, call));
      const bool detach = start.detach();
      v1::TuneResponse response;
      HONE_ASSIGN_OR_RETURN(*response.mutable_accepted(),
                            options_.jobs.Submit(call, std::move(start)));
      stream->Write(response);
      if (detach) return absl::OkStatus();
      const absl::Status status = Follow(call, response.accepted().job(), *stream);
      if (absl::IsCancelled(status) && call.caller.token == 0) {
        options_.jobs.Cancel(call, response.accepted().job()).IgnoreError();
      }
      return status;
    });
  }

  grpc::Status WatchJob(grpc::ServerContext* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::TuneResponse>* stream) override {
    return Serve(context, [&](const Call& call) { return Follow(call, request->id(), *stream); });
  }

  grpc::Status ListJobs(grpc::ServerContext* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return Serve(context,
                 [&](const Call&) { return Give(options_.jobs.List(*request), response); });
  }

  grpc::Status CancelJob(grpc::ServerContext* context, const v1::CancelJobRequest* request,
                         v1::Job* response) override {
    return Serve(context, [&](const Call& call) {
      return Give(options_.jobs.Cancel(call, request->id()), response);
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
        HONE_RETURN_IF_ERROR(
            WritePieces(*stream, &v1::RunResponse::mutable_data, output, call.wanted));
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Bench(grpc::ServerContext* context, grpc::ServerReader<v1::BenchRequest>* stream,
                     v1::BenchResponse* response) override {
    return Serve(context, [&](Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const auto start, ReadStart<v1::BenchRequest>(*stream, call));
      return Give(server::Bench(call, start), response);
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
      return WritePieces(*stream, &v1::ExportResponse::mutable_library, exported.library,
                         call.wanted);
    });
  }

  grpc::Status Show(grpc::ServerContext* context, const v1::ShowRequest* request,
                    v1::ShowResponse* response) override {
    return Answer(context, server::Show, *request, response);
  }

  grpc::Status ListRecords(grpc::ServerContext* context, const v1::ListRecordsRequest* request,
                           v1::ListRecordsResponse* response) override {
    return Answer(context, server::ListRecords, *request, response);
  }

  grpc::Status GetBestRecord(grpc::ServerContext* context, const v1::GetBestRecordRequest* request,
                             v1::Record* response) override {
    return Answer(context, server::GetBestRecord, *request, response);
  }

  grpc::Status GetRecord(grpc::ServerContext* context, const v1::GetRecordRequest* request,
                         v1::Record* response) override {
    return Answer(context, server::GetRecord, *request, response);
  }

  grpc::Status ExportRecords(grpc::ServerContext* context, const v1::ExportRecordsRequest* request,
                             grpc::ServerWriter<v1::ExportRecordsResponse>* stream) override {
    return Serve(context, [&](const Call& call) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const int64_t records,
                            server::ExportRecords(call, *request, [&](std::string_view bytes) {
                              return WritePieces(*stream, &v1::ExportRecordsResponse::mutable_data,
                                                 bytes, call.wanted);
                            }));
      v1::ExportRecordsResponse last;
      last.set_records(static_cast<int32_t>(records));
      stream->Write(last);
      return absl::OkStatus();
    });
  }

  grpc::Status ImportRecords(grpc::ServerContext* context,
                             grpc::ServerReader<v1::ImportRecordsRequest>* stream,
                             v1::ImportRecordsResponse* response) override {
    return Serve(context, [&](const Call& call) {
      return Give(server::ImportRecords(
                      call, [&](v1::ImportRecordsRequest& part) { return stream->Read(&part); }),
                  response);
    });
  }

  grpc::Status PruneRecords(grpc::ServerContext* context, const v1::PruneRecordsRequest* request,
                            v1::PruneRecordsResponse* response) override {
    return Answer(context, server::PruneRecords, *request, response);
  }

  grpc::Status GetReport(grpc::ServerContext* context, const v1::GetReportRequest* request,
                         v1::GetReportResponse* response) override {
    return Answer(context, server::GetReport, *request, response);
  }

  grpc::Status ListDevices(grpc::ServerContext* context, const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override {
    return Answer(context, server::ListDevices, *request, response);
  }

  // It counts as a call, so that a server never leaves for idleness just after greeting a client.
  grpc::Status GetServer(grpc::ServerContext* context, const v1::GetServerRequest* /*request*/,
                         v1::GetServerResponse* response) override {
    response->set_idle(options_.activity.idle());
    response->set_version(options_.version);
    response->set_build(options_.build);
    response->set_pid(getpid());
    if (const Settings& settings = options_.dispatcher.settings(); settings.farm)
      response->set_most_model_bytes(settings.most_model_bytes);
    return Serve(context, [](const Call&) { return absl::OkStatus(); });
  }

  grpc::Status Stop(grpc::ServerContext* /*context*/, const v1::StopRequest* request,
                    v1::StopResponse* response) override {
    if (!request->only_if_idle()) options_.activity.Leave();
    response->set_stopped(options_.activity.LeaveIfIdleFor({}));
    if (response->stopped()) options_.on_stop();
    return grpc::Status::OK;
  }

  grpc::Status Backup(grpc::ServerContext* context, const v1::BackupRequest* /*request*/,
                      grpc::ServerWriter<v1::BackupResponse>* stream) override {
    return Serve(context, [&](const Call& call) {
      return server::Backup(call, [&](std::string_view bytes) {
        return WritePieces(*stream, &v1::BackupResponse::mutable_data, bytes, call.wanted);
      });
    });
  }

  grpc::Status CreateToken(grpc::ServerContext* context, const v1::CreateTokenRequest* request,
                           v1::Token* response) override {
    return Serve(context, [&](const Call& call) {
      HONE_RETURN_IF_ERROR(Give(options_.tokens.Create(*request), response));
      LogToken("token_created", call, *response);
      return absl::OkStatus();
    });
  }

  grpc::Status ListTokens(grpc::ServerContext* context, const v1::ListTokensRequest* /*request*/,
                          v1::ListTokensResponse* response) override {
    return Serve(context, [&](const Call&) { return Give(options_.tokens.List(), response); });
  }

  grpc::Status RevokeToken(grpc::ServerContext* context, const v1::RevokeTokenRequest* request,
                           v1::Token* response) override {
    return Serve(context, [&](const Call& call) {
      HONE_RETURN_IF_ERROR(Give(options_.tokens.Revoke(request->id()), response));
      options_.dispatcher.DismissWorkersOf(std::stoll(response->id()));
      LogToken("token_revoked", call, *response);
      return absl::OkStatus();
    });
  }

 private:
  static void LogToken(const char* event, const Call& call, const v1::Token& token) {
    Log(event, {{"id", token.id()},
                {"role", token.role()},
                {"name", token.name()},
                {"by", call.caller.user}});
  }

  template <typename Stream>
  absl::Status Follow(const Call& call, const std::string& job, Stream& stream) {
    v1::TuneResponse response;
    HONE_ASSIGN_OR_RETURN(v1::TuneSummary summary,
                          options_.jobs.Watch(call, job, [&](const v1::TuneProgress& progress) {
                            *response.mutable_progress() = progress;
                            stream.Write(response);
                          }));
    *response.mutable_summary() = std::move(summary);
    stream.Write(response);
    return absl::OkStatus();
  }

  // Counts the call as activity.
  grpc::Status Serve(grpc::ServerContext* context, Body body) {
    Activity& activity = options_.activity;
    if (options_.database.WasDeleted()) {
      activity.Leave();
      options_.on_stop();
    }
    if (!activity.BeginCall()) return {grpc::UNAVAILABLE, "the server is leaving"};
    const absl::Cleanup end = [&] { activity.EndCall(); };
    return Enter(context, body);
  }

  template <typename Request, typename Response>
  grpc::Status Answer(grpc::ServerContext* context,
                      absl::StatusOr<Response> (*answer)(const Call&, const Request&),
                      const Request& request, Response* response) {
    return Serve(context, [&](const Call& call) { return Give(answer(call, request), response); });
  }
};

class WorkerService final : public v1::Workers::Service, public Entrance {
 public:
  using Entrance::Entrance;

  grpc::Status Sync(grpc::ServerContext* context, const v1::SyncRequest* request,
                    v1::SyncResponse* response) override {
    return Enter(context, [&](const Call& call) {
      if (request->version() != options_.version) {
        return absl::FailedPreconditionError(
            absl::StrCat("this worker is of version '", Printable(request->version()),
                         "' and the server of '", options_.version, "'; they must be the same"));
      }
      return Give(call.dispatcher.Sync(call.caller.token, *request, call.wanted), response);
    });
  }

  grpc::Status Survey(grpc::ServerContext* context, const v1::SurveyRequest* request,
                      v1::SurveyResponse* response) override {
    return Enter(context, [&](const Call& call) {
      return Give(call.dispatcher.Survey(*request, call.wanted), response);
    });
  }

  grpc::Status Build(grpc::ServerContext* context, const v1::BuildRequest* request,
                     v1::Work* response) override {
    return Enter(context,
                 [&](const Call& call) { return Give(BuildForWorker(call, *request), response); });
  }

  grpc::Status Download(grpc::ServerContext* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    return Enter(context, [&](const Call& call) {
      const std::shared_ptr<const std::string> bytes = call.dispatcher.blobs().Find(request->id());
      if (bytes == nullptr) return absl::NotFoundError("that work is over");
      return WritePieces(*stream, &v1::DownloadResponse::mutable_data, *bytes, call.wanted);
    });
  }

  grpc::Status Upload(grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* response) override {
    return Enter(context, [&](const Call& call) -> absl::Status {
      v1::UploadRequest first;
      if (!stream->Read(&first) || first.size() < 0)
        return absl::InvalidArgumentError("no size given");
      const int64_t token = call.caller.token;
      HONE_ASSIGN_OR_RETURN(const int64_t stored, call.dispatcher.Stored(token, first.lease()));
      // An upload whose answer was lost is stored twice.
      HONE_RETURN_IF_ERROR(
          CheckCarried(call, std::max(first.size(), stored / 2) - MostCodeBytes(call.settings())));
      std::string bytes = first.data();
      bytes.reserve(first.size());
      for (v1::UploadRequest next; bytes.size() <= first.size() && stream->Read(&next);) {
        HONE_RETURN_IF_ERROR(call.wanted());
        bytes += next.data();
      }
      if (bytes.size() != first.size())
        return absl::InvalidArgumentError("not the size that was given");
      return Give(call.dispatcher.Store(token, first.lease(), std::move(bytes)),
                  response->mutable_id());
    });
  }
};

struct Serving final : Services {
  explicit Serving(Options given) : options(std::move(given)) {}
  ~Serving() override {
    if (server != nullptr) server->Shutdown(std::chrono::system_clock::now() + kFarewell);
  }

  int port() const override { return bound_port; }
  void Tend() override { gate.Sweep(); }

  const Options options;
  Gate gate{options.tokens};
  ClientService clients{options, gate};
  WorkerService workers{options, gate};
  int bound_port = 0;
  std::unique_ptr<grpc::Server> server;
};

void ListenOnTcp(Serving& serving, grpc::ServerBuilder& builder) {
  const Services::Options& options = serving.options;
  builder.AddListeningPort(options.address, serving.gate.Credentials(*options.identity),
                           &serving.bound_port);
  // Otherwise a second farm on the port would silently get half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             access::kKeepAliveMilliseconds / 2);
  // A client that is only suspended gets longer than one that waits gives the server.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 12 * access::kKeepAliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Services>> Services::Start(const Options& options) {
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { Log("grpc", {{"message", entry->message}}); });
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto serving = std::make_unique<Serving>(options);
  grpc::ServerBuilder builder;
  if (options.identity) ListenOnTcp(*serving, builder);
  builder.AddListeningPort(options.socket, grpc::InsecureServerCredentials());
  builder.SetMaxReceiveMessageSize(LongestMessage(options.dispatcher.settings()));
  builder.RegisterService(&serving->clients).RegisterService(&serving->workers);
  serving->server = builder.BuildAndStart();
  if (serving->server != nullptr) return serving;
  return absl::InternalError(
      options.identity ? absl::StrCat("cannot listen on ", options.address,
                                      ": the port is taken, or the address is not this machine's")
                       : "cannot listen on " + options.socket);
}

}  // namespace hone::server
