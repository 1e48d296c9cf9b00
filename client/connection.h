// The way to a server, local or a farm's, and the one call in progress on it.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/client.h"
#include "core/status/macros.h"
#include "hone/v1/hone.grpc.pb.h"

namespace hone::client {

class Connection {
 public:
  using Stub = v1::Hone::Stub;

  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  explicit Connection(Server server) : server_(std::move(server)) {}

  bool is_farm() const { return std::holds_alternative<FarmServer>(server_); }

  // Repeats `attempt`, with pauses, while a farm is out of reach: for a few seconds if it has never
  // answered, and else for minutes.
  absl::Status Persist(absl::FunctionRef<absl::Status()> attempt);

  // InvalidArgument if its model is larger than a farm takes, which saves sending it.
  absl::Status CheckSize(const v1::Workload& workload);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, const Request& request) {
    if constexpr (requires { request.workload(); })
      HONE_RETURN_IF_ERROR(CheckSize(request.workload()));
    Response response;
    HONE_RETURN_IF_ERROR(Persist([&] {
      HONE_RETURN_IF_ERROR(Reach());
      return Explain((*stub_.*method)(NewContext(), request, &response));
    }));
    return response;
  }

  // One attempt. Opens a stream with `open(stub, context)`, and has `converse(stream)` use it. An
  // error of `converse` cancels the call, and comes before the server's.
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

  // After Cancel, for a farm: one brief attempt to end the job as well.
  absl::Status AbandonJob(const std::string& id);

  absl::StatusOr<v1::StopResponse> Stop(bool only_if_idle);
  absl::StatusOr<Descriptor> Vacate();
  void Cancel();
  bool cancelled();

 private:
  const LocalServer& local() const { return std::get<LocalServer>(server_); }
  const FarmServer& farm() const { return std::get<FarmServer>(server_); }

  // Leaves `stub_` connected to a server that has just answered.
  absl::Status Reach();
  absl::Status ReachFarm();
  absl::Status Greet(const std::string& build);
  absl::Status DialLocal();
  absl::StatusOr<v1::StopResponse> AskToLeave(bool only_if_idle);

  grpc::ClientContext* NewContext();
  grpc::ClientContext* NewBriefContext();
  bool IsGone(const grpc::Status& status);
  absl::Status Explain(const grpc::Status& status);

  const Server server_;
  std::shared_ptr<grpc::Channel> farm_channel_;
  int farm_greetings_ = 0;
  v1::GetServerResponse farm_server_;
  std::unique_ptr<Stub> stub_;
  std::mutex mutex_;
  std::unique_ptr<grpc::ClientContext> context_;  // Guarded by mutex_.
  bool cancelled_ = false;                        // Guarded by mutex_.
};

}  // namespace hone::client
