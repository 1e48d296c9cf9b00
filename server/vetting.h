// What a worker says is checked before it is believed.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "hone/v1/worker.pb.h"

namespace hone::server {

// InvalidArgument unless the names are fit to show and the compiler can work with the device.
absl::Status CheckDevice(const v1::Device& device);
absl::Status CheckWorker(const v1::SyncRequest& request);

// Makes the text in `result` printable. One that is no answer to `work` becomes a failure.
void Vet(const v1::Work& work, v1::Result& result);

// What went wrong, if a vetted result may be the worker's own fault: nothing in it worked, and
// neither the user nor a limit is the cause.
std::optional<std::string> Suspicion(const v1::Result& result);

// Whether a vetted result shows that the worker is sound.
bool HasSuccess(const v1::Result& result);

absl::Status ToStatus(const v1::Failure& failure);

}  // namespace hone::server
