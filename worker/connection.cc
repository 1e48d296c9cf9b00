#include "worker/connection.h"

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "hone/v1/worker.grpc.pb.h"

namespace hone::worker {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;
// A result may hold many blobs, and must still fit in a message.
constexpr int64_t kInlineBytesPerResult = 256 << 10;
constexpr auto kLongestPoll = std::chrono::seconds(60);
constexpr auto kRetryPause = std::chrono::milliseconds(20);
constexpr double kRetrySeconds = 5;
// Short work is over before its lease needs renewing, and is not disturbed by a call.
constexpr auto kRenewalPause = std::chrono::milliseconds(100);

absl::Status ToStatus(const grpc::Status& status) {
  return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
}

using Stub = v1::Workers::Stub;

std::unique_ptr<Stub> Dial(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return v1::Workers::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

// Repeats a call that fails, for some seconds.
template <typename Request, typename Response>
absl::StatusOr<Response> Ask(Stub& stub,
                             grpc::Status (Stub::*call)(grpc::ClientContext*, const Request&,
                                                        Response*),
                             const Request& request) {
  double give_up = kNever;
  while (true) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kLongestPoll);
    Response response;
    const grpc::Status status = (stub.*call)(&context, request, &response);
    if (status.ok()) return response;
    give_up = std::min(give_up, Now() + kRetrySeconds);
    if (Now() > give_up) return ToStatus(status);
    std::this_thread::sleep_for(kRetryPause);
  }
}

}  // namespace

absl::Status AwaitDemandForGpus(const std::string& address, const std::string& worker_name) {
  const std::unique_ptr<Stub> stub = Dial(address);
  v1::SurveyRequest request;
  request.set_worker_name(worker_name);
  for (v1::SurveyResponse response; !response.wanted();) {
    HONE_ASSIGN_OR_RETURN(response, Ask(*stub, &Stub::Survey, request));
  }
  return absl::OkStatus();
}

absl::Status ReportGpus(const std::string& address, const std::string& worker_name,
                        const v1::Inventory& inventory) {
  v1::SurveyRequest request;
  request.set_worker_name(worker_name);
  *request.mutable_inventory() = inventory;
  return Ask(*Dial(address), &Stub::Survey, request).status();
}

struct Connection::State {
  // Runs on a thread of its own during Hold.
  void Renew();

  std::unique_ptr<Stub> stub;
  v1::SyncRequest identity;
  Cancellation cancellation;
  std::string lease;
  int64_t inline_bytes = 0;

  std::mutex mutex;
  std::condition_variable changed;
  bool finished = false;                   // Guarded by `mutex`.
  grpc::ClientContext* renewal = nullptr;  // Guarded by `mutex`.
};

void Connection::State::Renew() {
  v1::SyncRequest request = identity;
  request.set_working_on(lease);
  std::unique_lock lock(mutex);
  while (!changed.wait_for(lock, kRenewalPause, [&] { return finished; })) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kLongestPoll);
    renewal = &context;
    lock.unlock();
    v1::SyncResponse response;
    const bool cancelled = stub->Sync(&context, request, &response).ok() && response.cancelled();
    lock.lock();
    renewal = nullptr;
    if (cancelled) return cancellation.Cancel();
  }
}

Connection::Connection(const std::string& address, const std::string& worker_name,
                       const std::string& local_name, const v1::Device& device)
    : state_(std::make_unique<State>()) {
  state_->stub = Dial(address);
  std::random_device random;
  state_->identity.set_worker_id(absl::StrFormat("%08x%08x", random(), random()));
  state_->identity.set_worker_name(worker_name);
  state_->identity.set_local_name(local_name);
  *state_->identity.mutable_device() = device;
}

Connection::~Connection() = default;

absl::StatusOr<v1::Work> Connection::Exchange(const v1::Result& result) {
  v1::SyncRequest request = state_->identity;
  if (!result.lease().empty()) *request.mutable_result() = result;
  HONE_ASSIGN_OR_RETURN(v1::SyncResponse response, Ask(*state_->stub, &Stub::Sync, request));
  return std::move(*response.mutable_work());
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
  if (state.renewal != nullptr) state.renewal->TryCancel();
  state.changed.notify_one();
}

const Cancellation& Connection::cancellation() const { return state_->cancellation; }

absl::StatusOr<File> Connection::Fetch(const v1::Blob& blob) {
  HONE_ASSIGN_OR_RETURN(File file, File::InMemory(blob.data()));
  if (!blob.has_id()) return file;
  grpc::ClientContext context;
  v1::DownloadRequest request;
  request.set_id(blob.id());
  const auto reader = state_->stub->Download(&context, request);
  absl::Status status;
  for (v1::DownloadResponse chunk; status.ok() && reader->Read(&chunk);) {
    status = file.Append(chunk.data());
    status.Update(cancellation().status());
  }
  if (!status.ok()) context.TryCancel();
  status.Update(ToStatus(reader->Finish()));
  HONE_RETURN_IF_ERROR(status);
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
  grpc::ClientContext context;
  v1::UploadResponse response;
  const auto writer = state_->stub->Upload(&context, &response);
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
  status.Update(ToStatus(writer->Finish()));
  HONE_RETURN_IF_ERROR(status);
  blob.set_id(response.id());
  return blob;
}

}  // namespace hone::worker
