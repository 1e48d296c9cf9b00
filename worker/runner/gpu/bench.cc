#include "worker/runner/gpu/bench.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::worker {
namespace {

// OpenCL compiles in `create`, and some drivers again at a kernel's first launch. A candidate that
// has a time to race against is worth less patience.
constexpr double kCompileSeconds = 120;
constexpr double kCandidateCompileSeconds = 15;

// Some OpenCL drivers give the size of a multiprocessor's own cache for the last one's.
constexpr int64_t kLeastFlushBytes = 64 << 20;

// No device starts kernels faster, so less is the coarseness of its clock.
constexpr double kShortestCallSeconds = 2e-7;

}  // namespace

absl::Status GpuBench::Open() {
  HONE_ASSIGN_OR_RETURN(const std::vector<GpuInfo> gpus, ListGpus(setting_.isa));
  if (setting_.ordinal >= gpus.size()) {
    return absl::NotFoundError(absl::StrCat("the driver has no device ", setting_.ordinal));
  }
  flush_bytes_ = std::max(kLeastFlushBytes, 2 * gpus[setting_.ordinal].cache_bytes);
  HONE_ASSIGN_OR_RETURN(gpu_, setting_.isa == target::Isa::kCuda ? OpenCudaGpu(setting_.ordinal)
                                                                 : OpenOpenClGpu(setting_.ordinal));
  for (const bool output : {false, true}) {
    for (const Argument& argument : output ? arguments_.outputs : arguments_.inputs) {
      HONE_ASSIGN_OR_RETURN(DeviceTensor tensor,
                            DeviceTensor::Of(gpu_->driver(), argument, output));
      (output ? outputs_ : inputs_).push_back(std::move(tensor));
    }
  }
  return Place(/*aligned=*/true);
}

void GpuBench::KeepOutputs(int count) { outputs_.erase(outputs_.begin() + count, outputs_.end()); }

absl::StatusOr<Timing> GpuBench::Measure(const File& library, const Plan& plan,
                                         const Limits& limits) {
  plan_ = plan;
  limits_ = limits;
  HONE_RETURN_IF_ERROR(Load(library, /*aligned=*/plan.timing_seconds > 0));
  absl::StatusOr<Timing> timing = Exercise(*this, arguments_.outputs, plan);
  // A stray write would be the cause of a wrong result, and says more.
  if (timing.ok() || absl::IsDataLoss(timing.status())) HONE_RETURN_IF_ERROR(Unload());
  return timing;
}

absl::Status GpuBench::RunOnce(const File& library, const Limits& limits) {
  plan_ = {};
  limits_ = limits;
  HONE_RETURN_IF_ERROR(Load(library, /*aligned=*/true));
  HONE_RETURN_IF_ERROR(Reset(/*first=*/true, kPoison));
  HONE_RETURN_IF_ERROR(Call());
  HONE_RETURN_IF_ERROR(Collect());
  return Unload();
}

// Code may take another path for aligned tensors, so a check that starts without them ends with
// them.
absl::Status GpuBench::Reset(bool first, uint8_t poison) {
  if (!first && plan_.timing_seconds == 0) {
    HONE_RETURN_IF_ERROR(CheckIntact());
    HONE_RETURN_IF_ERROR(Place(/*aligned=*/true));
  }
  for (const DeviceTensor& output : outputs_) HONE_RETURN_IF_ERROR(output.Fill(poison));
  return CallStatus(gpu_->driver().Wait());
}

absl::Status GpuBench::Call() {
  report_.Allow(limits_.call + std::exchange(compile_seconds_, 0));
  HONE_RETURN_IF_ERROR(Enqueue());
  HONE_RETURN_IF_ERROR(CallStatus(gpu_->driver().Wait()));
  report_.Allow(limits_.set_up);
  return absl::OkStatus();
}

absl::Status GpuBench::Collect() {
  for (const DeviceTensor& output : outputs_) HONE_RETURN_IF_ERROR(output.Download());
  return absl::OkStatus();
}

absl::Status GpuBench::CheckIntact() const {
  for (const DeviceTensor& output : outputs_) HONE_RETURN_IF_ERROR(output.CheckIntact());
  for (const DeviceTensor& input : inputs_) HONE_RETURN_IF_ERROR(input.CheckIntact());
  return absl::OkStatus();
}

absl::Status GpuBench::Place(bool aligned) {
  constants_.clear();
  tensors_.clear();
  for (int i = 0; i < inputs_.size(); ++i) {
    HONE_RETURN_IF_ERROR(inputs_[i].Place(aligned));
    const bool constant = arguments_.inputs[i].stage->role == ir::Role::kConstantInput;
    (constant ? constants_ : tensors_).push_back(inputs_[i].Describe());
  }
  for (DeviceTensor& output : outputs_) {
    HONE_RETURN_IF_ERROR(output.Place(aligned));
    tensors_.push_back(output.Describe());
  }
  return absl::OkStatus();
}

absl::Status GpuBench::Load(const File& library, bool aligned) {
  HONE_RETURN_IF_ERROR(Place(aligned));
  HONE_ASSIGN_OR_RETURN(entries_, Entries::Of(library));
  if (setting_.isa == target::Isa::kOpenCl) {
    compile_seconds_ = plan_.best_seconds > 0 ? kCandidateCompileSeconds : kCompileSeconds;
  }
  report_.Allow(limits_.set_up + compile_seconds_);
  const runtime::GpuOptions options = {{.size = sizeof(options), .device = setting_.ordinal},
                                       gpu_->driver().stream()};
  HONE_RETURN_IF_ERROR(CallStatus(entries_.create(
      constants_.data(), static_cast<int32_t>(constants_.size()), &options.options, &instance_)));
  report_.Allow(limits_.set_up);
  return absl::OkStatus();
}

// The next library may have the same path, and dlopen would give this one again.
absl::Status GpuBench::Unload() {
  entries_.destroy(instance_);
  dlclose(entries_.handle);
  return CheckIntact();
}

absl::Status GpuBench::Enqueue() const {
  return CallStatus(
      entries_.run(instance_, tensors_.data(), static_cast<int32_t>(tensors_.size())));
}

absl::StatusOr<double> GpuBench::Time(int64_t calls) {
  report_.Allow(limits_.call);
  const auto enqueue = [&]() -> absl::Status {
    for (int64_t i = 0; i < calls; ++i) HONE_RETURN_IF_ERROR(Enqueue());
    return absl::OkStatus();
  };
  HONE_ASSIGN_OR_RETURN(const double seconds, gpu_->Time(enqueue, setting_.checks));
  report_.Allow(limits_.set_up);
  return std::max(seconds, kShortestCallSeconds * static_cast<double>(calls));
}

// By writing more than the cache holds.
absl::Status GpuBench::Evict() {
  runtime::Driver& driver = gpu_->driver();
  if (flush_memory_ == nullptr) {
    HONE_RETURN_IF_ERROR(
        CallStatus(driver.Allocate(flush_bytes_, &flush_memory_), "flushing the cache"));
  }
  HONE_RETURN_IF_ERROR(CallStatus(driver.Fill({flush_memory_, 0}, flush_bytes_, kPoison)));
  return CallStatus(driver.Wait());
}

}  // namespace hone::worker
