#include "worker/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "access/channel.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "hone/v1/worker.grpc.pb.h"
#include "log/log.h"

namespace hone::worker {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;
// A result may hold many blobs, and must still fit in a message.
constexpr int64_t kInlineBytesPerResult = 256 << 10;
constexpr auto kLongestPoll = std::chrono::seconds(60);
// How long a local server is tried, and any server by a worker that is leaving.
constexpr int kRetrySeconds = 5;
// Short work is over before its lease needs renewing, and is not disturbed by a call.
constexpr auto kRenewalPause = std::chrono::milliseconds(100);

// What no repeating of a Sync or a Survey will mend.
bool IsRefusal(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
         absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
         absl::IsUnimplemented(status);
}

bool Always() { return true; }

}  // namespace

class Link {
 public:
  Link(std::string address, const std::optional<access::Token>& token)
      : address_(std::move(address)),
        patience_seconds_(token ? kNever : kRetrySeconds),
        channel_(token ? access::Dial(address_, *token)
                       : grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(),
                                                   access::ChannelArguments())),
        stub_(v1::Workers::NewStub(channel_)) {}

  v1::Workers::Stub& stub() const { return *stub_; }

  absl::Status Explain(const grpc::Status& status) const {
    return access::Explain(address_, status);
  }

  // While it is Unavailable, and `go_on`.
  absl::Status Repeat(absl::FunctionRef<absl::Status()> call, absl::FunctionRef<bool()> go_on) {
    access::BackOff back_off(patience_seconds_);
    while (true) {
      absl::Status status = call();
      if (!absl::IsUnavailable(status)) {
        if (failing_.exchange(false)) Log("reconnected", {{"server", address_}});
        return status;
      }
      if (!go_on()) return status;
      if (!failing_.exchange(true)) Log("retrying", {{"reason", status.message()}});
      if (!back_off.Wait(*channel_, go_on)) return status;
    }
  }

  // For a Sync or a Survey.
  absl::Status Poll(grpc::ClientContext& context, absl::FunctionRef<grpc::Status()> call) const {
    context.set_deadline(
        std::min(context.deadline(), std::chrono::system_clock::now() + kLongestPoll));
    const absl::Status status = Explain(call());
    return status.ok() || IsRefusal(status) ? status : absl::UnavailableError(status.message());
  }

  absl::StatusOr<v1::SurveyResponse> Survey(const v1::SurveyRequest& request) {
    v1::SurveyResponse response;
    HONE_RETURN_IF_ERROR(Repeat(
        [&] {
          grpc::ClientContext context;
          return Poll(context, [&] { return stub_->Survey(&context, request, &response); });
        },
        Always));
    return response;
  }

 private:
  const std::string address_;
  const double patience_seconds_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<v1::Workers::Stub> stub_;
  std::atomic<bool> failing_ = false;
};

std::shared_ptr<Link> Dial(const std::string& address, const std::optional<access::Token>& token) {
  return std::make_shared<Link>(address, token);
}

absl::Status AwaitDemandForGpus(Link& link, const std::string& worker_name) {
  v1::SurveyRequest request;
  request.set_worker_name(worker_name);
  for (v1::SurveyResponse response; !response.wanted();) {
    HONE_ASSIGN_OR_RETURN(response, link.Survey(request));
  }
  return absl::OkStatus();
}

absl::Status ReportGpus(Link& link, const std::string& worker_name,
                        const v1::Inventory& inventory) {
  v1::SurveyRequest request;
  request.set_worker_name(worker_name);
  *request.mutable_inventory() = inventory;
  return link.Survey(request).status();
}

struct Connection::State {
  // One call, which another thread may cut short. `lock` holds `mutex`, but not during the call.
  absl::Status Sync(std::unique_lock<std::mutex>& lock, v1::SyncRequest& request,
                    v1::SyncResponse& response);
  void CutSync() const {
    if (syncing != nullptr) syncing->TryCancel();
  }

  // Runs on a thread of its own during Hold.
  void Renew();

  // Repeats a call on behalf of the lease, for as long as that lasts.
  absl::Status ForLease(absl::FunctionRef<absl::Status(grpc::ClientContext&)> call) const;

  std::shared_ptr<Link> link;
  v1::SyncRequest identity;
  Cancellation cancellation;
  std::string lease;
  int64_t inline_bytes = 0;
  std::atomic<bool> draining = false;

  std::mutex mutex;
  std::condition_variable changed;
  bool finished = false;                   // Guarded by `mutex`.
  grpc::ClientContext* syncing = nullptr;  // Guarded by `mutex`.
};

absl::Status Connection::State::Sync(std::unique_lock<std::mutex>& lock, v1::SyncRequest& request,
                                     v1::SyncResponse& response) {
  grpc::ClientContext context;
  request.set_leaving(draining);
  if (request.leaving() && request.working_on().empty()) {
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(kRetrySeconds));
  }
  syncing = &context;
  lock.unlock();
  absl::Status status =
      link->Poll(context, [&] { return link->stub().Sync(&context, request, &response); });
  lock.lock();
  syncing = nullptr;
  return status;
}

void Connection::State::Renew() {
  v1::SyncRequest request = identity;
  request.set_working_on(lease);
  std::unique_lock lock(mutex);
  while (!changed.wait_for(lock, kRenewalPause, [&] { return finished; })) {
    v1::SyncResponse response;
    if (IsRefusal(Sync(lock, request, response)) || response.cancelled()) {
      if (!finished) cancellation.Cancel();
      return;
    }
  }
}

absl::Status Connection::State::ForLease(
    absl::FunctionRef<absl::Status(grpc::ClientContext&)> call) const {
  double give_up = kNever;
  return link->Repeat(
      [&] {
        grpc::ClientContext context;
        return call(context);
      },
      [&] {
        if (draining) give_up = std::min(give_up, Now() + kRetrySeconds);
        if (Now() > give_up) cancellation.Cancel();
        return cancellation.status().ok();
      });
}

Connection::Connection(std::shared_ptr<Link> link, v1::SyncRequest identity)
    : state_(std::make_unique<State>()) {
  state_->link = std::move(link);
  state_->identity = std::move(identity);
  state_->identity.set_worker_id(access::NewSecret());
}

Connection::~Connection() = default;

absl::StatusOr<std::optional<v1::Work>> Connection::Exchange(const v1::Result& result) {
  State& state = *state_;
  v1::SyncRequest request = state.identity;
  if (!result.lease().empty()) *request.mutable_result() = result;
  v1::SyncResponse response;
  const auto sync = [&] {
    std::unique_lock lock(state.mutex);
    return state.Sync(lock, request, response);
  };
  const absl::Status status = state.link->Repeat(sync, [&] { return !state.draining; });
  if (!state.draining) {
    HONE_RETURN_IF_ERROR(status);
    return std::move(*response.mutable_work());
  }
  // This also hands back any work that came meanwhile. If it fails, the lease runs out by itself.
  const double give_up = Now() + kRetrySeconds;
  if (!request.leaving() || !status.ok()) {
    state.link->Repeat(sync, [&] { return request.has_result() && Now() < give_up; }).IgnoreError();
  }
  return std::nullopt;
}

void Connection::Drain() {
  const std::lock_guard lock(state_->mutex);
  state_->draining = true;
  state_->CutSync();
}

void Connection::Hold(const std::string& lease, absl::FunctionRef<void()> work) {
  State& state = *state_;
  state.lease = lease;
  state.inline_bytes = 0;
  state.finished = false;
  state.cancellation.Reset();
  const std::jthread renewer([&] { state.Renew(); });
  work();
  const std::lock_guard lock(state.mutex);
  state.finished = true;
  state.CutSync();
  state.changed.notify_one();
}

const Cancellation& Connection::cancellation() const { return state_->cancellation; }

absl::StatusOr<File> Connection::Fetch(const v1::Blob& blob) {
  if (!blob.has_id()) return File::InMemory(blob.data());
  v1::DownloadRequest request;
  request.set_id(blob.id());
  File file;
  HONE_RETURN_IF_ERROR(state_->ForLease([&](grpc::ClientContext& context) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(file, File::InMemory());
    const auto reader = state_->link->stub().Download(&context, request);
    absl::Status status;
    for (v1::DownloadResponse chunk; status.ok() && reader->Read(&chunk);) {
      status = file.Append(chunk.data());
      status.Update(cancellation().status());
    }
    if (!status.ok()) context.TryCancel();
    status.Update(state_->link->Explain(reader->Finish()));
    return status;
  }));
  return file;
}

absl::StatusOr<v1::Blob> Connection::Store(const File& file) {
  v1::Blob blob;
  const int64_t size = file.size();
  if (state_->inline_bytes + size <= kInlineBytesPerResult) {
    state_->inline_bytes += size;
    HONE_ASSIGN_OR_RETURN(*blob.mutable_data(), file.Read());
    return blob;
  }
  v1::UploadResponse response;
  HONE_RETURN_IF_ERROR(state_->ForLease([&](grpc::ClientContext& context) {
    const auto writer = state_->link->stub().Upload(&context, &response);
    v1::UploadRequest chunk;
    chunk.set_lease(state_->lease);
    chunk.set_size(size);
    absl::Status status;
    for (int64_t offset = 0; offset < size; offset += kChunkBytes) {
      std::string& data = *chunk.mutable_data();
      data.resize(std::min(kChunkBytes, size - offset));
      status = file.ReadInto(data.data(), offset, std::ssize(data));
      status.Update(cancellation().status());
      if (!status.ok() || !writer->Write(chunk)) break;
      chunk.clear_lease();
      chunk.clear_size();
    }
    if (!status.ok()) context.TryCancel();
    writer->WritesDone();
    status.Update(state_->link->Explain(writer->Finish()));
    return status;
  }));
  blob.set_id(response.id());
  return blob;
}

absl::StatusOr<v1::Work> Connection::HaveBuilt() {
  v1::BuildRequest request;
  request.set_lease(state_->lease);
  v1::Work work;
  HONE_RETURN_IF_ERROR(state_->ForLease([&](grpc::ClientContext& context) {
    return state_->link->Explain(state_->link->stub().Build(&context, request, &work));
  }));
  return work;
}

}  // namespace hone::worker
