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
#include "core/status/macros.h"
#include "server/code.h"
#include "server/definition.h"
#include "server/design_schedule.h"
#include "server/devices.h"
#include "server/ranges.h"
#include "server/sought.h"

namespace hone::server {
namespace {

// The kernel that a workload was first tuned as. If its source no longer compiles, it has only its
// name and dimensions, and its steps are shown as they are stored.
absl::StatusOr<Kernel> StoredKernel(database::Database& database, const std::string& hash) {
  HONE_ASSIGN_OR_RETURN(const database::Workload stored, database.GetWorkload(hash));
  return CompileStored(stored).value_or(Kernel{.program = {.name = stored.kernel},
                                               .dims = stored.dims,
                                               .ranges = RangesAs<ir::Interval>(stored.ranges)});
}

v1::Record ToMessage(const database::Record& record, const Kernel& kernel,
                     const std::string& device) {
  v1::Record message;
  message.set_id(std::to_string(record.id));
  message.set_kernel(kernel.program.name);
  SetDimensions(kernel, message);
  message.set_device(device);
  message.set_threads(record.key.threads);
  message.set_outcome(database::OutcomeName(record.outcome));
  if (record.seconds) message.set_seconds(*record.seconds);
  message.set_schedule(NameSteps(kernel, record.steps).value_or(record.steps));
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

}  // namespace

absl::StatusOr<v1::ListRecordsResponse> Describe(const Call& call, absl::Span<const int64_t> ids,
                                                 absl::Span<const Kernel> asked) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, call.database.Devices());
  std::map<std::string, std::string> device_names;
  for (const v1::Device& device : devices) device_names[device.fingerprint()] = device.name();
  std::map<std::string, Kernel> kernels;
  for (const Kernel& kernel : asked) kernels.emplace(kernel.hash, kernel);
  v1::ListRecordsResponse response;
  for (const int64_t id : ids) {
    HONE_RETURN_IF_ERROR(call.wanted());
    HONE_ASSIGN_OR_RETURN(const std::vector<database::Record> found,
                          call.database.Records({.id = id}));
    for (const database::Record& record : found) {
      const std::string& hash = record.key.workload;
      if (!kernels.contains(hash)) {
        HONE_ASSIGN_OR_RETURN(kernels[hash], StoredKernel(call.database, hash));
      }
      *response.add_records() = ToMessage(record, kernels[hash], device_names[record.key.device]);
    }
  }
  return response;
}

absl::StatusOr<v1::ListRecordsResponse> ListRecords(const Call& call,
                                                    const v1::ListRecordsRequest& request) {
  HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> limit, LimitOf(request));
  if (request.offset() < 0 || !v1::Order_IsValid(request.order())) {
    return absl::InvalidArgumentError("the offset is negative, or the order is unknown");
  }
  const auto order = static_cast<database::Order>(std::max(request.order() - v1::ORDER_NEWEST, 0));
  HONE_ASSIGN_OR_RETURN(const Sought sought, Seek(call, request.workload(), request.filter()));
  HONE_ASSIGN_OR_RETURN(const std::vector<int64_t> ids,
                        call.database.List(sought.scope, order, limit, request.offset()));
  return Describe(call, ids, sought.kernels);
}

absl::StatusOr<v1::Record> GetBestRecord(const Call& call,
                                         const v1::GetBestRecordRequest& request) {
  HONE_ASSIGN_OR_RETURN(const Subject subject, Resolve(call, request.workload()));
  HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> best, FindBest(call, subject));
  if (!best) return absl::FailedPreconditionError(NoRecord(subject));
  v1::Record record = ToMessage(best->record, subject.kernel, subject.device->name());
  if (best->shelf != nullptr) {
    record.clear_id();
    record.clear_job();
  }
  return record;
}

absl::StatusOr<v1::Record> GetRecord(const Call& call, const v1::GetRecordRequest& request) {
  if (int64_t id; absl::SimpleAtoi(request.id(), &id)) {
    HONE_ASSIGN_OR_RETURN(const v1::ListRecordsResponse found, Describe(call, {id}));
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
