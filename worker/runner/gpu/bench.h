// Calls libraries on a GPU, one after another, on the same device tensors.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/target/target.h"
#include "worker/runner/exercise.h"
#include "worker/runner/gpu/device_tensor.h"
#include "worker/runner/gpu/gpu.h"
#include "worker/runner/isolation.h"

namespace hone::worker {

struct GpuSetting {
  target::Isa isa;
  int ordinal;
  bool checks;  // Whether the program checks indices, so that each call waits.
};

// It lives in the runner's child. After any failure the device's state is unknown, and the process
// must end.
class GpuBench final : private Callee {
 public:
  // `arguments` and `report` must outlive it.
  GpuBench(const GpuSetting& setting, const Arguments& arguments, Report& report)
      : setting_(setting), arguments_(arguments), report_(report) {}

  // Makes a context, and room for the arguments.
  absl::Status Open();

  // Frees the outputs after the first `count`.
  void KeepOutputs(int count);

  // These leave the results in the outputs' buffers.
  absl::StatusOr<Timing> Measure(const File& library, const Plan& plan, const Limits& limits);
  absl::Status RunOnce(const File& library, const Limits& limits);

 private:
  absl::Status Reset(bool first, uint8_t poison) override;
  absl::Status Call() override;
  absl::StatusOr<double> Time(int64_t calls) override;
  absl::Status Evict() override;
  absl::Status Collect() override;

  absl::Status CheckIntact() const;
  absl::Status Place(bool aligned);
  absl::Status Load(const File& library, bool aligned);
  absl::Status Unload();
  absl::Status Enqueue() const;

  GpuSetting setting_;
  const Arguments& arguments_;
  Report& report_;
  std::unique_ptr<Gpu> gpu_;
  std::vector<DeviceTensor> inputs_;
  std::vector<DeviceTensor> outputs_;
  std::vector<runtime::DlTensor> constants_;
  std::vector<runtime::DlTensor> tensors_;
  int64_t flush_bytes_ = 0;
  void* flush_memory_ = nullptr;

  // Of the library that is loaded.
  Plan plan_;
  Limits limits_;
  double compile_seconds_ = 0;  // What the next call may spend in the driver's compiler.
  Entries entries_;
  runtime::Instance* instance_ = nullptr;
};

}  // namespace hone::worker
