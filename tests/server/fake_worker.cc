#include "tests/server/fake_worker.h"

#include <utility>

namespace hone::server {

v1::Measurement Took(double seconds) {
  v1::Measurement measurement;
  measurement.set_outcome(v1::OUTCOME_OK);
  measurement.set_seconds(seconds);
  return measurement;
}

v1::Measurement Failed(v1::Outcome outcome) {
  v1::Measurement measurement;
  measurement.set_outcome(outcome);
  measurement.set_message("as the test asked");
  return measurement;
}

v1::Device FakeProcessor() {
  v1::Device device;
  device.set_name("zen");
  device.set_kind("cpu");
  device.set_fingerprint("aaaaaaaa");
  device.set_memory_bytes(1 << 30);
  v1::Target& target = *device.mutable_target();
  target.set_isa(v1::ISA_AVX2);
  target.set_triple("x86_64-unknown-linux-gnu");
  target.set_cpu("x86-64-v3");
  target.set_tune("x86-64-v3");
  target.set_vector_bytes(32);
  target.set_vector_registers(16);
  target.set_l1_bytes(32 << 10);
  target.set_l2_bytes(256 << 10);
  target.set_cores(2);
  return device;
}

Wanted Until(const std::stop_token& stop) {
  return [stop] { return stop.stop_requested() ? absl::CancelledError() : absl::OkStatus(); };
}

std::jthread StartFakeWorker(Dispatcher& dispatcher, const std::string& local_name,
                             const v1::Device& device,
                             std::function<void(const v1::Work&, v1::Result&)> perform) {
  return std::jthread([=, &dispatcher, perform = std::move(perform)](const std::stop_token& stop) {
    v1::SyncRequest request;
    request.set_worker_id(dispatcher.NewId());
    request.set_local_name(local_name);
    request.set_worker_name(kLocalWorker);
    *request.mutable_device() = device;
    for (absl::StatusOr<v1::SyncResponse> answer;
         (answer = dispatcher.Sync(/*token=*/0, request, Until(stop))).ok();) {
      if (!answer->has_work()) continue;
      v1::Result& result = *request.mutable_result() = {};
      result.set_lease(answer->work().lease());
      perform(answer->work(), result);
    }
  });
}

std::string BytesOf(Dispatcher& dispatcher, const v1::Blob& blob) {
  const auto stored = dispatcher.blobs().Find(blob.id());
  return stored ? *stored : blob.data();
}

}  // namespace hone::server
