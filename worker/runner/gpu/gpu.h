// What the runner needs of a GPU beyond a library's driver: a list of them, and a stopwatch. The
// drivers do not survive a fork, so a process that calls anything here must not fork afterwards.
#pragma once

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/runtime/library/gpu/driver.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// A context and a stream, which last as long as the process.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual runtime::Driver& driver() = 0;

  // The seconds that the device takes over what `enqueue` queues. It starts on none of it until all
  // is queued, so the host's time does not count, unless `enqueue` itself `waits` for the stream.
  // After a failure the stream is of no more use.
  virtual absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue, bool waits) = 0;
};

// In the order of their ordinals. The error says why there is none.
absl::StatusOr<std::vector<GpuInfo>> ListCudaGpus();
absl::StatusOr<std::vector<GpuInfo>> ListOpenClGpus();

// `ordinal` must be in the list.
absl::StatusOr<std::unique_ptr<Gpu>> OpenCudaGpu(int ordinal);
absl::StatusOr<std::unique_ptr<Gpu>> OpenOpenClGpu(int ordinal);

inline absl::StatusOr<std::vector<GpuInfo>> ListGpus(target::Isa isa) {
  return isa == target::Isa::kCuda ? ListCudaGpus() : ListOpenClGpus();
}

}  // namespace hone::worker
