// Finds this machine's CUDA and OpenCL devices.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "hone/v1/device.pb.h"

namespace hone::worker {

struct FoundGpu {
  std::string local_name;  // "cuda:0" or "opencl:1".
  int ordinal;             // The number in that name.
  v1::Device device;
  bool is_host_processor;  // An OpenCL device that runs on the CPU, as PoCL's does.
};

struct FoundGpus {
  std::vector<FoundGpu> gpus;
  std::map<std::string, std::string> absences;  // For "cuda" or "opencl", why there is none.
};

// Asks the drivers in a child, so that one that crashes or hangs costs only its own devices. It may
// take seconds.
FoundGpus FindGpus();

}  // namespace hone::worker
