#include "database/rows.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/status/macros.h"
#include "database/sql.h"

namespace hone::database {
namespace {

constexpr char kSelectRecords[] = R"sql(
SELECT records.id, job, hash, fingerprint, threads, timing, cold, direct, steps, winograd, point,
       compiler_version, code_hash, outcome, seconds, samples, message, confirmed, elapsed_seconds,
       worker, number
FROM records
JOIN workloads ON workloads.id = workload
JOIN devices ON devices.id = device
JOIN schedules ON record = records.id AND dim_ranges = ''
WHERE true)sql";

Record ReadRecord(Row row) {
  Record record{.id = row.Integer(),
                .job = row.Integer(),
                .key = ReadKey(row),
                .steps = row.Text(),
                .winograd = row.Integer() != 0,
                .point = row.Text(),
                .compiler_version = row.Text(),
                .code_hash = row.Text()};
  record.outcome = OutcomeNamed(row.Text());
  if (const double seconds = row.Real(); seconds > 0) record.seconds = seconds;
  const std::string samples = row.Text();
  for (const absl::string_view text : absl::StrSplit(samples, ',')) {
    if (double sample; absl::SimpleAtod(text, &sample)) record.samples.push_back(sample);
  }
  record.message = row.Text();
  record.confirmed = row.Integer() != 0;
  if (const double elapsed = row.Real(); elapsed > 0) record.elapsed_seconds = elapsed;
  record.worker = row.Text();
  record.number = row.Integer();
  return record;
}

}  // namespace

absl::Status ReadRecords(Connection& connection, const Filter& filter,
                         absl::FunctionRef<void(Record)> visit) {
  Selection selection{kSelectRecords};
  selection.Narrow("records.id", filter.id);
  selection.Narrow("records.id", filter.before, " < ?");
  selection.Narrow("job", filter.job);
  selection.NarrowToFamily("job", filter.family);
  selection.Narrow("hash", filter.workload);
  selection.Narrow("fingerprint", filter.device);
  selection.Narrow("threads", filter.threads);
  if (filter.winners_only) selection.sql += " AND victory IS NOT NULL AND seconds IS NOT NULL";
  selection.NewestFirst("records.id", filter.limit);
  return connection.Query(selection.sql, selection.values,
                          [&](Row row) { visit(ReadRecord(row)); });
}

absl::StatusOr<bool> Insert(Connection& connection, Record& record, std::optional<int64_t> number) {
  static const auto& sql = *new std::string(absl::StrCat(
      "INSERT INTO records (workload, device, job, number, threads, timing, cold, direct, "
      "winograd, "
      "point, compiler_version, code_hash, outcome, seconds, samples, message, confirmed, "
      "elapsed_seconds, worker) VALUES (",
      kWorkloadId, ", ", kDeviceId,
      ", ?3, coalesce(?4, (SELECT max(number) + 1 FROM records WHERE job = ?3), 1), "
      "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (job, number) DO NOTHING"));
  const Key& key = record.key;
  HONE_ASSIGN_OR_RETURN(
      record.id,
      connection.Insert(
          sql, {key.workload, key.device, record.job, Nullable(number), key.threads, key.timing,
                key.cold, key.direct, record.winograd, record.point, record.compiler_version,
                record.code_hash, OutcomeName(record.outcome), Nullable(record.seconds),
                absl::StrJoin(record.samples, ","), record.message, record.confirmed,
                Nullable(record.elapsed_seconds), record.worker}));
  if (connection.changes() == 0) {
    HONE_RETURN_IF_ERROR(connection.Query("SELECT id FROM records WHERE job = ? AND number = ?",
                                          {record.job, Nullable(number)},
                                          [&](Row row) { record.id = row.Integer(); }));
    return false;
  }
  HONE_RETURN_IF_ERROR(
      connection.Execute("INSERT INTO schedules (record, dim_ranges, steps) VALUES (?, '', ?)",
                         {record.id, record.steps}));
  return true;
}

absl::Status Confirm(Connection& connection, const Record& record) {
  if (IsTransient(record.outcome)) return absl::OkStatus();
  return connection.Execute(
      absl::StrCat("UPDATE records SET outcome = ?3, seconds = ?4, samples = ?5, message = ?6, "
                   "confirmed = 1, worker = ?9",
                   WhereWorkloadAndDevice(),
                   " AND (id = ?7 OR (?3 IN ('wrong_result', 'crashed') AND code_hash = ?8))"),
      {record.key.workload, record.key.device, OutcomeName(record.outcome),
       Nullable(record.seconds), absl::StrJoin(record.samples, ","), record.message, record.id,
       record.code_hash, record.worker});
}

absl::Status Insert(Connection& connection, const Workload& workload) {
  return connection.Execute(
      "INSERT INTO workloads (hash, source, kernel, dims) VALUES (?, ?, ?, ?) "
      "ON CONFLICT (hash) DO NOTHING",
      {workload.hash, Bytes{workload.source}, workload.kernel, DimsText(workload)});
}

absl::StatusOr<Workload> ReadWorkload(Connection& connection, const std::string& hash) {
  absl::StatusOr<Workload> workload = absl::InternalError("no workload has the hash " + hash);
  HONE_RETURN_IF_ERROR(
      connection.Query("SELECT hash, source, kernel, dims FROM workloads WHERE hash = ?", {hash},
                       [&](Row row) { workload = ReadWorkload(row); }));
  return workload;
}

absl::StatusOr<v1::Device> Insert(Connection& connection, v1::Device device, bool rename) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, ReadDevices(connection));
  const auto same = std::ranges::find(devices, device.fingerprint(), &v1::Device::fingerprint);
  const auto namesake = std::ranges::find(devices, device.name(), &v1::Device::name);
  if (same != devices.end() && !rename) {
    device.set_name(same->name());
  } else if (namesake != devices.end() && namesake != same) {
    device.set_name(absl::StrCat(device.name(), "-", device.fingerprint().substr(0, 6)));
  }
  HONE_RETURN_IF_ERROR(connection.Execute(
      "INSERT INTO devices (fingerprint, name, description) VALUES (?1, ?2, ?3) "
      "ON CONFLICT (fingerprint) DO UPDATE SET name = ?2, description = ?3 WHERE description != ?3",
      {device.fingerprint(), device.name(), Bytes{device.SerializeAsString()}}));
  return device;
}

absl::StatusOr<std::vector<v1::Device>> ReadDevices(Connection& connection) {
  std::vector<v1::Device> devices;
  HONE_RETURN_IF_ERROR(
      connection.Query("SELECT description FROM devices ORDER BY name", {},
                       [&](Row row) { devices.emplace_back().ParseFromString(row.Text()); }));
  return devices;
}

}  // namespace hone::database
