// What the worker asks of hone-runner. One runner serves one program and one set of inputs: it gets
// kProgram, then a kInput for each supplied input, then either kExpect and any number of kMeasure,
// or kRun and a kOutput for each output. Or it gets kListGpus, and nothing else.
#pragma once

#include <cstdint>

#include "core/target/target.h"

namespace hone::worker {

// The name under which a library is built for the runner.
inline constexpr char kCandidateName[] = "candidate";

// Ends a message about seeded inputs.
inline constexpr char kAskForInputs[] = "; supply suitable inputs with --input";

// What each timed call finds out of cache. A GPU makes no difference between the last two.
enum class Eviction : uint8_t { kNone, kConstants, kAll };

// How to try one library.
struct Plan {
  // 0 only checks it, with each tensor ending at a page that faults, however that aligns it; on a
  // GPU, with tensors that have only their element's alignment, and then with aligned ones.
  // Otherwise the tensors are aligned to 64 bytes, and it is also timed for about this long.
  double timing_seconds = 0;
  // The time to race against; 0 for none.
  double best_seconds = 0;
  Eviction eviction = Eviction::kNone;
  // Whether its outputs must be the expected ones.
  bool judged = true;
};

struct RunnerRequest {
  enum class Verb {
    // The file is the serialized IR. Uses `memory_bytes`, `threads`, `isa` and `ordinal`.
    // The reply is the bytes of its parameters, as a double.
    kProgram,
    // The text is an input's name, and the file its elements.
    kInput,
    // Draws the other inputs from `seed` and computes the expected outputs. FailedPrecondition if
    // that needs the plain schedule's library as the file: ask again with it. The reply is a bool:
    // whether a match proves anything, which it does not if every output is NaN.
    kExpect,
    // Likewise for a model: what the library in the file gives is expected, bit for bit.
    kExpectBits,
    // Tries the library in the file by `plan`. The reply is a Timing, or
    // FailedPrecondition if the library cannot be loaded.
    kMeasure,
    // Runs the library in the file once. The reply is the count of outputs, as an int.
    kRun,
    // The reply's text is the next output's name, and its file the elements.
    kOutput,
    // Uses `isa`. The reply's file is an array of GpuInfo, in the order of the ordinals. A failure
    // says why there is no such device.
    kListGpus,
  };

  Verb verb = Verb::kProgram;
  int64_t memory_bytes = 0;  // The device's.
  int threads = 0;
  int isa = 0;      // A target::Isa. All those of CPUs mean this machine's.
  int ordinal = 0;  // Of a GPU, among those of its kind.
  uint64_t seed = 0;
  int sizes = 1;  // At how many the plain library is confirmed.
  Plan plan;
};

struct GpuInfo {
  char model[256] = {};
  target::Gpu limits;
  int multiprocessors = 0;
  int64_t cache_bytes = 0;
  int64_t memory_bytes = 0;
  bool is_host_processor = false;
};

struct Timing {
  static constexpr int kMostSamples = 32;

  double samples[kMostSamples] = {};  // Each is the mean time of a few calls.
  int count = 0;
  bool slow = false;  // Whether it was dropped for being behind.
};

}  // namespace hone::worker
