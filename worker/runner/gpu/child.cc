#include "worker/runner/gpu/child.h"

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::worker {
namespace {

// A driver may have to wake the device first.
constexpr double kOpenSeconds = 60;
// Drivers keep some memory from every program that they load.
constexpr int kLibrariesPerProcess = 250;

}  // namespace

struct GpuChild::Request {
  enum class Verb { kOpen, kMeasure, kRunOnce };

  Verb verb = Verb::kOpen;
  Limits limits;
  Plan plan;
  int output_count = 0;
};

absl::Status GpuChild::Start(const Limits& limits) {
  if (child_.IsRunning() && libraries_ < kLibrariesPerProcess) return absl::OkStatus();
  libraries_ = 0;
  GpuBench bench(setting_, arguments_, report_);
  HONE_RETURN_IF_ERROR(child_.Start([&](Message& message) -> absl::StatusOr<Message> {
    const auto request = message.As<Request>();
    if (request.verb == Request::Verb::kOpen) {
      HONE_RETURN_IF_ERROR(bench.Open());
      return Message();
    }
    bench.KeepOutputs(request.output_count);
    if (request.verb == Request::Verb::kRunOnce) {
      HONE_RETURN_IF_ERROR(bench.RunOnce(message.file, request.limits));
      return Message();
    }
    HONE_ASSIGN_OR_RETURN(const Timing timing,
                          bench.Measure(message.file, request.plan, request.limits));
    return Message::Of(timing);
  }));
  absl::Status status =
      child_.Ask(Message::Of(Request()), report_, kOpenSeconds + limits.set_up).status();
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  return absl::InternalError(absl::StrCat("cannot use the GPU: ", status.message()));
}

absl::StatusOr<Timing> GpuChild::Measure(File library, const Plan& plan, const Limits& limits) {
  HONE_ASSIGN_OR_RETURN(const Message reply,
                        Ask({Request::Verb::kMeasure, limits, plan}, std::move(library)));
  return reply.As<Timing>();
}

absl::Status GpuChild::RunOnce(File library, const Limits& limits) {
  return Ask({Request::Verb::kRunOnce, limits}, std::move(library)).status();
}

absl::StatusOr<Message> GpuChild::Ask(Request request, File library) {
  HONE_RETURN_IF_ERROR(Start(request.limits));
  ++libraries_;
  request.output_count = static_cast<int>(arguments_.outputs.size());
  return child_.Ask(Message::Of(request, "", std::move(library)), report_, request.limits.set_up);
}

}  // namespace hone::worker
