#include "server/devices.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/status/macros.h"

namespace hone::server {
namespace {

absl::StatusOr<NamedDevice> FindOnFarm(const Call& call, const std::string& name) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, call.database.Devices());
  if (devices.empty()) {
    return absl::FailedPreconditionError("the farm has no device: no `hone worker` has joined it");
  }
  const auto named = std::ranges::find(devices, name, &v1::Device::name);
  if (named != devices.end()) return NamedDevice{*named};

  // What only the records have is meant only if nothing else could be.
  std::vector<v1::Device> meant = devices;
  std::erase_if(meant, [&](const v1::Device& device) {
    return !name.empty() && (name != kLocalProcessor || device.target().has_gpu());
  });
  if (meant.size() > 1) HONE_RETURN_IF_ERROR(call.dispatcher.AwaitWorkers(call.wanted, {}));
  const auto absent = std::ranges::partition(meant, [&](const v1::Device& device) {
    return call.dispatcher.HasHadWorker(device.fingerprint());
  });
  if (absent.size() < meant.size()) meant.erase(absent.begin(), absent.end());
  if (meant.size() == 1) return NamedDevice{meant.front()};
  if (meant.empty()) {
    return absl::NotFoundError(
        absl::StrCat("there is no device '", name, "'; the devices are: ", JoinNames({}, devices)));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the farm has several devices, so name one with --device: ", JoinNames({}, devices)));
}

}  // namespace

absl::StatusOr<NamedDevice> FindDevice(const Call& call, const std::string& name) {
  if (call.settings().farm) return FindOnFarm(call, name);
  // Whatever the name, the records have every processor only once the local worker has had its say.
  const absl::StatusOr<v1::Device> processor = call.dispatcher.LocalDevice(call.wanted);
  if (name.empty() || name == kLocalProcessor) {
    HONE_RETURN_IF_ERROR(processor.status());
    return NamedDevice{*processor, kLocalProcessor};
  }
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Device> devices, call.database.Devices());
  auto recorded = std::ranges::find(devices, name, &v1::Device::name);
  if (recorded != devices.end() && !recorded->target().has_gpu()) {
    const bool own = processor.ok() && processor->fingerprint() == recorded->fingerprint();
    return NamedDevice{*recorded, own ? kLocalProcessor : ""};
  }

  const absl::StatusOr<LocalDevices> local = call.dispatcher.AllLocalDevices(call.wanted);
  if (local.ok()) {
    for (const auto& [local_name, device] : local->by_local_name) {
      if (local_name == name || device.name() == name) return NamedDevice{device, local_name};
    }
  }
  if (recorded != devices.end()) return NamedDevice{*recorded};
  HONE_RETURN_IF_ERROR(local.status());

  HONE_ASSIGN_OR_RETURN(devices, call.database.Devices());
  const auto absence = local->absences.find(name.substr(0, name.find(':')));
  return absl::NotFoundError(
      absl::StrCat("there is no device '", name, "'",
                   absence == local->absences.end() ? "" : absl::StrCat(": ", absence->second),
                   "; the devices are: ", JoinNames(*local, devices)));
}

std::vector<std::string> LocalNames(const LocalDevices& local, const v1::Device& device) {
  std::vector<std::string> names;
  for (const auto& [name, other] : local.by_local_name) {
    if (other.fingerprint() == device.fingerprint()) names.push_back(name);
  }
  return names;
}

std::string JoinNames(const LocalDevices& local, const std::vector<v1::Device>& devices) {
  return absl::StrJoin(devices, ", ", [&](std::string* out, const v1::Device& device) {
    const std::vector<std::string> names = LocalNames(local, device);
    absl::StrAppend(out, device.name());
    if (!names.empty()) absl::StrAppend(out, " (", absl::StrJoin(names, ", "), ")");
  });
}

}  // namespace hone::server
