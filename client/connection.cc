#include "client/connection.h"

#include <grpcpp/create_channel_posix.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "absl/strings/str_cat.h"
#include "access/channel.h"

namespace hone::client {
namespace {

constexpr std::chrono::seconds kGreetingLimit(10);
constexpr std::chrono::milliseconds kAbandonLimit(800);
constexpr int kConnectAttempts = 5;
constexpr int kVacateAttempts = 10;
constexpr std::chrono::milliseconds kVacatePause(200);

// A farm that has never answered is most likely misnamed. One that has is restarting.
constexpr double kFirstPatienceSeconds = 3;
constexpr double kPatienceSeconds = 600;

}  // namespace

absl::Status Connection::Persist(absl::FunctionRef<absl::Status()> attempt) {
  std::optional<access::BackOff> back_off;
  while (true) {
    const int greetings = farm_greetings_;
    absl::Status status = attempt();
    if (!is_farm() || !absl::IsUnavailable(status)) return status;
    if (!back_off || farm_greetings_ > greetings) {
      back_off.emplace(farm_greetings_ == 0 ? kFirstPatienceSeconds : kPatienceSeconds);
      if (farm_greetings_ > 0 && farm().on_retry) farm().on_retry(status);
    }
    if (back_off->Wait(*farm_channel_, [&] { return !cancelled(); })) continue;
    return cancelled() ? absl::CancelledError("interrupted") : status;
  }
}

absl::Status Connection::AbandonJob(const std::string& id) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kAbandonLimit);
  v1::CancelJobRequest request;
  request.set_id(id);
  v1::Job job;
  return access::Explain(farm().address, stub_->CancelJob(&context, request, &job));
}

absl::StatusOr<v1::StopResponse> Connection::Stop(bool only_if_idle) {
  if (is_farm()) return absl::InvalidArgumentError("a server is stopped from its own machine");
  if (absl::Status dialled = DialLocal(); !dialled.ok()) {
    if (absl::IsUnavailable(dialled)) return v1::StopResponse();
    return dialled;
  }
  HONE_ASSIGN_OR_RETURN(const Descriptor turn, local().TakeTurn());
  return AskToLeave(only_if_idle);
}

absl::StatusOr<Descriptor> Connection::Vacate() {
  HONE_ASSIGN_OR_RETURN(Descriptor turn, local().TakeTurn());
  for (int attempt = 0; attempt < kVacateAttempts && DialLocal().ok(); ++attempt) {
    // A client that has just had its turn is about to make its call.
    std::this_thread::sleep_for(kVacatePause);
    HONE_RETURN_IF_ERROR(AskToLeave(/*only_if_idle=*/true).status());
  }
  return turn;
}

void Connection::Cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (context_ != nullptr) context_->TryCancel();
}

bool Connection::cancelled() {
  const std::lock_guard lock(mutex_);
  return cancelled_;
}

absl::Status Connection::CheckSize(const v1::Workload& workload) {
  if (!is_farm() || !workload.has_model()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(Persist([&] { return Reach(); }));
  int64_t bytes = std::ssize(workload.model().onnx());
  for (const auto& [location, file] : workload.model().files()) bytes += std::ssize(file);
  const int64_t limit = std::llround(farm_server_.most_model_bytes());
  if (!farm_server_.has_most_model_bytes() || bytes <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(workload.file(), " has ", bytes,
                   " bytes with its weights, which is past this farm's limit of ", limit));
}

absl::Status Connection::Reach() {
  if (is_farm()) return ReachFarm();
  HONE_ASSIGN_OR_RETURN(const std::string build, local().Build());
  HONE_ASSIGN_OR_RETURN(const Descriptor turn, local().TakeTurn());
  absl::Status status = Greet(build);
  for (int attempt = 0; attempt < kConnectAttempts && absl::IsUnavailable(status); ++attempt) {
    HONE_RETURN_IF_ERROR(local().Start());
    status = Greet(build);
  }
  if (!absl::IsUnavailable(status)) return status;
  return absl::UnavailableError(
      absl::StrCat("the server ends as soon as it starts; its log is ", local().log().string()));
}

absl::Status Connection::ReachFarm() {
  if (farm_channel_ == nullptr) {
    farm_channel_ = access::Dial(farm().address, farm().token);
    stub_ = v1::Hone::NewStub(farm_channel_);
  }
  grpc::Status greeted = stub_->GetServer(NewBriefContext(), {}, &farm_server_);
  if (greeted.error_code() == grpc::DEADLINE_EXCEEDED) greeted = {grpc::UNAVAILABLE, "no answer"};
  if (greeted.ok()) ++farm_greetings_;
  return Explain(greeted);
}

// Unavailable if there is no server, or one that is leaving or that this makes leave.
absl::Status Connection::Greet(const std::string& build) {
  HONE_RETURN_IF_ERROR(DialLocal());
  v1::GetServerResponse server;
  const grpc::Status greeted = stub_->GetServer(NewBriefContext(), {}, &server);
  if (IsGone(greeted)) return absl::UnavailableError("the server is leaving");
  HONE_RETURN_IF_ERROR(Explain(greeted));
  if (server.build() == build) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const v1::StopResponse answer, AskToLeave(/*only_if_idle=*/true));
  return answer.stopped() ? absl::UnavailableError("the server has left") : absl::OkStatus();
}

// A channel on a socket of our own has no resolver, proxy or back-off, and never reconnects.
absl::Status Connection::DialLocal() {
  HONE_ASSIGN_OR_RETURN(Descriptor socket, local().Connect());
  stub_ = v1::Hone::NewStub(grpc::CreateCustomInsecureChannelFromFd("localhost", socket.Release(),
                                                                    access::ChannelArguments()));
  return absl::OkStatus();
}

absl::StatusOr<v1::StopResponse> Connection::AskToLeave(bool only_if_idle) {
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
    HONE_RETURN_IF_ERROR(local().AwaitExit());
  }
  return response;
}

grpc::ClientContext* Connection::NewContext() {
  const std::lock_guard lock(mutex_);
  context_ = std::make_unique<grpc::ClientContext>();
  if (cancelled_) context_->TryCancel();
  return context_.get();
}

grpc::ClientContext* Connection::NewBriefContext() {
  grpc::ClientContext* context = NewContext();
  context->set_deadline(std::chrono::system_clock::now() + kGreetingLimit);
  return context;
}

// A server that shuts down cancels the calls that it has not begun.
bool Connection::IsGone(const grpc::Status& status) {
  return !cancelled() &&
         (status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::CANCELLED);
}

// The server's errors are ready for the user; gRPC's own are not.
absl::Status Connection::Explain(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (cancelled()) return absl::CancelledError("interrupted");
  if (is_farm()) return access::Explain(farm().address, status);
  const std::string log = absl::StrCat("; its log is ", local().log().string());
  if (IsGone(status)) return absl::AbortedError("the server went away" + log);
  // The server's own time-outs say so.
  if (status.error_code() == grpc::DEADLINE_EXCEEDED &&
      !status.error_message().contains("timed out")) {
    return absl::DeadlineExceededError(
        absl::StrCat("the server has not answered in ", kGreetingLimit.count(), " s", log));
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace hone::client
