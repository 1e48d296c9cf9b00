// What a device's name stands for. GPUs are looked for only when an answer depends on them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/device.pb.h"
#include "server/call.h"

namespace hone::server {

struct NamedDevice {
  v1::Device device;
  std::string local_name;  // Empty unless it is one of this machine's.
};

// The device need not be attached. Of like GPUs that have the name, it gives the first. NotFound
// says why there is none, if that is known, and lists the devices that there are.
absl::StatusOr<NamedDevice> FindDevice(const Call& call, const std::string& name);

// What this machine calls the device, such as "cuda:0" and "cuda:1".
std::vector<std::string> LocalNames(const LocalDevices& local, const v1::Device& device);

// For a message: each one's name, with its local names.
std::string JoinNames(const LocalDevices& local, const std::vector<v1::Device>& devices);

}  // namespace hone::server
