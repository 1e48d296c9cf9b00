#pragma once

#include "hone/v1/device.pb.h"

namespace hone::worker {

// One device, and where it sits.
struct Post {
  v1::Device device;
  v1::Device host;     // The processor, which builds for it.
  int ordinal = 0;     // Among the GPUs of its kind.
  bool apart = false;  // Whether it can be timed while the processor is busy.
  bool run_only = false;

  bool is_gpu() const { return device.target().has_gpu(); }
};

}  // namespace hone::worker
