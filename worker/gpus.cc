#include "worker/gpus.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "core/target/target.h"
#include "log/printable.h"
#include "worker/device.h"
#include "worker/process/child.h"
#include "worker/runner/protocol.h"

namespace hone::worker {
namespace {

// A driver may have to wake each of its devices.
constexpr int kLimitSeconds = 30;

struct Kind {
  const char* name;
  target::Isa isa;
  Child runner{"hone-runner"};
};

absl::StatusOr<std::vector<GpuInfo>> AwaitList(Child& runner, double deadline) {
  if (AwaitReadable({runner.descriptor()}, deadline) < 0) {
    return absl::DeadlineExceededError(
        absl::StrCat("the driver did not answer in ", kLimitSeconds, " s"));
  }
  HONE_ASSIGN_OR_RETURN(const Message reply, runner.Reply());
  std::vector<GpuInfo> gpus(reply.file.size() / sizeof(GpuInfo));
  HONE_RETURN_IF_ERROR(reply.file.ReadInto(gpus.data(), 0, gpus.size() * sizeof(GpuInfo)));
  return gpus;
}

v1::Device Describe(const Kind& kind, const GpuInfo& gpu) {
  const bool cuda = kind.isa == target::Isa::kCuda;
  const target::Gpu& limits = gpu.limits;
  v1::Device device;
  device.set_kind(kind.name);
  device.set_model(Printable(std::string(absl::StripAsciiWhitespace(gpu.model))));
  // One GPU may be a device of both kinds.
  device.set_name(NameOfModel(absl::StrCat(cuda ? "" : "opencl ", device.model())));
  device.set_fingerprint(Fingerprint(absl::StrJoin(
      std::tuple(device.kind(), device.name(), limits.capability, limits.block_threads,
                 limits.shared_bytes, limits.doubles, gpu.multiprocessors, gpu.cache_bytes),
      "/")));
  device.set_memory_bytes(gpu.memory_bytes);
  *device.mutable_target() =
      ToMessage(target::OfGpu(cuda ? absl::StrCat("sm_", limits.capability) : kind.name, limits,
                              gpu.multiprocessors, gpu.cache_bytes));
  return device;
}

}  // namespace

FoundGpus FindGpus() {
  Kind kinds[] = {{"cuda", target::Isa::kCuda}, {"opencl", target::Isa::kOpenCl}};
  for (Kind& kind : kinds) {
    kind.runner.Request(Message::Of(
        RunnerRequest{.verb = RunnerRequest::Verb::kListGpus, .isa = static_cast<int>(kind.isa)}));
  }
  const double deadline = Now() + kLimitSeconds;
  FoundGpus found;
  for (Kind& kind : kinds) {
    const absl::StatusOr<std::vector<GpuInfo>> gpus = AwaitList(kind.runner, deadline);
    if (!gpus.ok()) found.absences[kind.name] = Printable(std::string(gpus.status().message()));
    for (int ordinal = 0; gpus.ok() && ordinal < gpus->size(); ++ordinal) {
      const GpuInfo& gpu = (*gpus)[ordinal];
      found.gpus.push_back({absl::StrCat(kind.name, ":", ordinal), ordinal, Describe(kind, gpu),
                            gpu.is_host_processor});
    }
  }
  return found;
}

}  // namespace hone::worker
