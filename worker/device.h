// Finds out what this machine is.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/target/target.h"
#include "hone/v1/device.pb.h"

namespace hone::worker {

// Before any other thread starts. `list` is as "0-3,8". InvalidArgument unless it may use them all.
absl::Status KeepToCores(const std::string& list);

// The processor, as far as this process may use it. FailedPrecondition if Hone cannot compile for
// it.
absl::StatusOr<v1::Device> DiscoverDevice();

// "Intel(R) Xeon(R) Gold 6338 CPU @ 2.00GHz" gives "intel-xeon-gold-6338".
std::string NameOfModel(const std::string& model);

// Of the device that `text` describes.
std::string Fingerprint(const std::string& text);

v1::Target ToMessage(const target::Target& target);

}  // namespace hone::worker
