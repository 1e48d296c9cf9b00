// One stream of work on a GPU, through CUDA or OpenCL. Freestanding. Functions that return a string
// return null, kOutOfMemory, or a message that lasts until this thread's next call.
#pragma once

#include <stddef.h>

#include "core/runtime/gpu_abi.h"
#include "core/runtime/library/arguments.h"
#include "core/runtime/library/sizes.h"

namespace hone::runtime {

// `memory` is a CUdeviceptr or a cl_mem.
struct Address {
  void* memory;
  uint64_t offset;

  Address operator+(uint64_t bytes) const { return {memory, offset + bytes}; }
};

struct DeviceProgram {
  const HoneGpuProgram* description;
  const char* text;
  const char* cubin;

  int32_t launch_count() const { return description->prepare_count + description->run_count; }
};

enum class Phase { kPrepare, kRun };

// The launches in [first, end) are a phase's.
struct LaunchRange {
  LaunchRange(const HoneGpuProgram& program, Phase phase)
      : first(phase == Phase::kRun ? program.prepare_count : 0),
        end(program.prepare_count + (phase == Phase::kRun ? program.run_count : 0)) {}

  int32_t first;
  int32_t end;
};

// How many blocks `launch` takes at these sizes; 0 if it is left out.
inline int64_t BlocksOf(const HoneLaunch& launch, const int64_t* sizes) {
  if (!IsChosen(launch.version, sizes)) return 0;
  return launch.needed_blocks < 0 ? launch.blocks : sizes[launch.needed_blocks];
}

// Work is queued in order. Any thread may call, one at a time.
class Driver {
 public:
  // Ends it, whatever is queued; the stream remains its owner's.
  virtual void Close() = 0;

  virtual Home home() const = 0;
  virtual void* stream() const = 0;
  virtual const char* SetStream(void* stream) = 0;

  // Why the caller may not wait for the stream just now.
  virtual const char* CheckCanWait() = 0;
  virtual const char* Wait() = 0;

  // Any driver of the same device and context may use the memory, and free it. Free accepts null,
  // and leaves the memory to work that is queued.
  virtual const char* Allocate(int64_t bytes, void** memory) = 0;
  virtual void Free(void* memory) = 0;

  virtual const char* Fill(Address address, int64_t bytes, uint8_t value) = 0;
  // These two wait.
  virtual const char* Write(Address address, const void* source, int64_t bytes) = 0;
  virtual const char* Read(Address address, void* destination, int64_t bytes) = 0;

  // Call it at most once. `twin`, if there is one, has loaded the same program in the same context.
  virtual const char* Load(const DeviceProgram& program, const Driver* twin) = 0;
  // `bases` is indexed by HoneAddress::base, which may be negative. `sizes` is the list.
  virtual const char* Launch(Phase phase, const Address* bases, const int64_t* sizes) = 0;

  static void* operator new(size_t /*size*/, void* place) { return place; }

 protected:
  ~Driver() = default;
};

// Each sets `driver` if there is one to close, which a failure may leave too.
// CUDA's uses the primary context of `device`, and leaves the thread's current context as it was.
const char* OpenCuda(int32_t device, void* stream, Driver** driver);
const char* OpenOpenCl(void* queue, Driver** driver);

}  // namespace hone::runtime
