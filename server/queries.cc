#include "server/queries.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "server/code.h"
#include "server/devices.h"
#include "server/subject.h"

namespace hone::server {
namespace {

// The kernel that a workload was first tuned as. If its source no longer compiles, it has only its
// name and dimensions, and its steps are shown as they are stored.
absl::StatusOr<Kernel> StoredKernel(database::Database& database, const std::string& hash) {
  HONE_ASSIGN_OR_RETURN(database::Workload stored, database.GetWorkload(hash));
  v1::Workload workload;
  workload.set_source(std::move(stored.source));
  workload.set_kernel(stored.kernel);
  for (const auto& [name, value] : stored.dims) (*workload.mutable_dims())[name] = value;
  return CompileKernel(workload).value_or(
      Kernel{.program = {.name = stored.kernel}, .dims = stored.dims});
}

v1::Record ToMessage(const database::Record& record, const Kernel& kernel,
                     const std::string& device) {
  v1::Record message;
  message.set_id(std::to_string(record.id));
  message.set_kernel(kernel.program.name);
  for (const auto& [name, value] : kernel.dims) (*message.mutable_dims())[name] = value;
  message.set_device(device);
  message.set_threads(record.key.threads);
  message.set_outcome(database::OutcomeName(record.outcome));
  if (record.seconds) message.set_seconds(*record.seconds);
  const absl::StatusOr<schedule::Schedule> schedule = LoadSteps(kernel, record.steps);
  message.set_schedule(schedule.ok() ? schedule::Print(*schedule) : record.steps);
  message.set_job(std::to_string(record.job));
  message.mutable_samples()->Assign(record.samples.begin(), record.samples.end());
  message.set_confirmed(record.confirmed);
  message.set_message(record.message);
  message.set_point(record.point);
  message.set_compiler_version(record.compiler_version);
  message.set_code_hash(record.code_hash);
  message.set_timing(record.key.timing);
  message.set_cache(CacheName(record.key.cold));
  message.set_direct(record.key.direct);
  if (record.elapsed_seconds) message.set_elapsed_seconds(*record.elapsed_seconds);
  message.set_worker(record.worker);
  return message;
}

// `kernels`, by hash, are those whose names to use in place of the stored ones.
absl::StatusOr<v1::ListRecordsResponse> Describe(const Call& call, const database::Filter& filter,
                                                 std::map<std::string, Kernel> kernels = {}) {
  HONE_ASSIGN_OR_RETURN(const std::vector<database::Record> records, call.database.Records(filter));
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, call.database.Devices());
  std::map<std::string, std::string> device_names;
  for (const v1::Device& device : devices) device_names[device.fingerprint()] = device.name();
  v1::ListRecordsResponse response;
  for (const database::Record& record : records) {
    HONE_RETURN_IF_ERROR(call.wanted());
    const std::string& hash = record.key.workload;
    if (!kernels.contains(hash)) {
      HONE_ASSIGN_OR_RETURN(kernels[hash], StoredKernel(call.database, hash));
    }
    *response.add_records() = ToMessage(record, kernels[hash], device_names[record.key.device]);
  }
  return response;
}

}  // namespace

absl::StatusOr<v1::ListRecordsResponse> ListRecords(const Call& call,
                                                    const v1::ListRecordsRequest& request) {
  database::Filter filter;
  HONE_ASSIGN_OR_RETURN(filter.limit, LimitOf(request));
  const v1::Workload& workload = request.workload();
  if (workload.has_threads()) {
    HONE_RETURN_IF_ERROR(CheckThreads(workload.threads()));
    filter.threads = workload.threads();
  }
  if (workload.cache() != v1::CACHE_UNSPECIFIED) filter.cold = workload.cache() == v1::CACHE_COLD;
  filter.without_winograd = workload.direct();
  if (!workload.device().empty()) {
    HONE_ASSIGN_OR_RETURN(const NamedDevice found, FindDevice(call, workload.device()));
    filter.device = found.device.fingerprint();
    if (found.device.target().has_gpu()) filter.threads.reset();
  }
  std::map<std::string, Kernel> kernels;
  if (!workload.source().empty() || !workload.file().empty()) {
    HONE_ASSIGN_OR_RETURN(Kernel kernel, CompileKernel(workload));
    filter.workload = kernel.hash;
    kernels[*filter.workload] = std::move(kernel);
  }
  return Describe(call, filter, std::move(kernels));
}

absl::StatusOr<v1::Record> GetBestRecord(const Call& call,
                                         const v1::GetBestRecordRequest& request) {
  HONE_ASSIGN_OR_RETURN(const Subject subject, Resolve(call, request.workload()));
  HONE_ASSIGN_OR_RETURN(const std::optional<database::Record> best,
                        call.database.Best(subject.Key()));
  if (best) return ToMessage(*best, subject.kernel, subject.device->name());
  return absl::FailedPreconditionError(absl::StrCat(
      "kernel ", subject.kernel.program.name, " has no record for ", subject.device->name(),
      subject.WithThreads(), " at these dimensions; run `hone tune` first"));
}

absl::StatusOr<v1::Record> GetRecord(const Call& call, const v1::GetRecordRequest& request) {
  if (int64_t id; absl::SimpleAtoi(request.id(), &id)) {
    HONE_ASSIGN_OR_RETURN(const v1::ListRecordsResponse found, Describe(call, {.id = id}));
    if (!found.records().empty()) return found.records(0);
  }
  return absl::NotFoundError(absl::StrCat("there is no record '", request.id(), "'"));
}

absl::StatusOr<v1::ListDevicesResponse> ListDevices(const Call& call,
                                                    const v1::ListDevicesRequest& /*request*/) {
  HONE_ASSIGN_OR_RETURN(const LocalDevices local, call.dispatcher.AllLocalDevices(call.wanted));
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Device> devices, call.database.Devices());
  std::ranges::sort(devices, {},
                    [](const v1::Device& each) { return std::tie(each.kind(), each.name()); });
  v1::ListDevicesResponse response;
  response.mutable_absences()->insert(local.absences.begin(), local.absences.end());
  for (const v1::Device& device : devices) {
    v1::DeviceStatus& status = *response.add_devices();
    status.set_name(device.name());
    status.set_kind(device.kind());
    status.set_model(device.model());
    const v1::Target& target = device.target();
    status.set_instructions(target.has_gpu() ? target.name() : target.cpu());
    status.set_cores(target.cores());
    for (std::string& name : LocalNames(local, device)) status.add_local_names(std::move(name));
    status.set_fingerprint(device.fingerprint());
    call.dispatcher.Describe(status);
  }
  return response;
}

}  // namespace hone::server
