// Reads what export.cc writes.
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "database/fields.h"
#include "database/merge.h"
#include "database/rows.h"
#include "database/sql.h"

namespace hone::database {
namespace {

// Room for the longest source, in hexadecimal.
constexpr size_t kLongestLine = 40 << 20;
constexpr std::string_view kStates[] = {"done", "failed", "cancelled", "interrupted", kRunning};

template <typename... Parts>
absl::Status Fault(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

void ReadConditions(Fields& fields, Key& key) {
  const auto threads = fields.Get<int64_t>("threads");
  fields.Require(threads >= 0 && threads <= INT32_MAX, "threads", "is out of range");
  key.threads = static_cast<int>(threads);
  key.timing = fields.Text("timing");
  key.cold = fields.Get<bool>("cold");
  key.direct = fields.Get<bool>("direct");
}

void ReadMeasurement(Fields& fields, Record& record) {
  record.outcome = OutcomeNamed(fields.Text("outcome"));
  fields.Require(record.outcome != v1::OUTCOME_UNSPECIFIED, "outcome", "is not an outcome");
  record.seconds = fields.Maybe<double>("seconds");
  const bool is_right = record.outcome == v1::OUTCOME_OK || record.outcome == v1::OUTCOME_SLOW;
  fields.Require(is_right ? record.seconds > 0 : !record.seconds, "seconds",
                 "must be above 0 for the outcomes ok and slow, and else null");
  if (const auto samples = fields.Maybe<simdjson::dom::array>("samples")) {
    for (const simdjson::dom::element sample : *samples) {
      double& seconds = record.samples.emplace_back();
      fields.Require(sample.get(seconds) == simdjson::SUCCESS && seconds > 0, "samples",
                     "must be times");
    }
  }
  record.confirmed = fields.Get<bool>("confirmed");
  record.elapsed_seconds = fields.Maybe<double>("elapsed_seconds");
  record.worker = fields.Text("worker");
  record.message = fields.Text("message", /*lines=*/true);
}

class Importer {
 public:
  Importer(Connection& connection, const Inspector& inspector)
      : connection_(connection), inspector_(inspector) {}

  absl::Status Add(std::string_view line) {
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (std::ranges::all_of(line, absl::ascii_isspace)) return absl::OkStatus();
    simdjson::dom::object object;
    if (const auto error = parser_.parse(line.data(), line.size()).get(object))
      return Fault("it is not a JSON object in UTF-8: ", simdjson::error_message(error));
    if (object.size() != 1) return Fault("it is not an object of one field");
    const auto [kind, value] = *object.begin();
    if (kind == "hone_records") return Begin(value);
    if (!merge_) return Fault("it is not how `hone records export` begins a file");
    if (value.is_object()) {
      Fields fields(value.get_object().value());
      if (kind == "record") return AddRecord(fields);
      if (kind == "winner") return AddWinner(fields);
      if (kind == "job") return AddJob(fields);
      if (kind == "workload") return AddWorkload(fields);
      if (kind == "device") return AddDevice(value);
    }
    return Fault("it is not one device, workload, job, record or winner");
  }

  absl::StatusOr<Imported> Finish(const std::string& file) {
    if (!merge_) return Fault(file, " is empty");
    HONE_RETURN_IF_ERROR(merge_->Finish());
    return counts_;
  }

 private:
  // Files that were joined are merged one by one.
  absl::Status Begin(simdjson::dom::element format) {
    if (!format.is_int64() || format.get_int64().value() != kExportFormat)
      return Fault("it is not of format ", kExportFormat,
                   ", which this Hone reads; a newer one may");
    if (merge_) HONE_RETURN_IF_ERROR(merge_->Finish());
    HONE_ASSIGN_OR_RETURN(merge_, Merge::Begin(connection_));
    return absl::OkStatus();
  }

  absl::Status AddDevice(simdjson::dom::element json) {
    v1::Device device;
    const auto parsed =
        google::protobuf::util::JsonStringToMessage(simdjson::minify(json), &device);
    if (!parsed.ok())
      return Fault("it is not a device: ", absl::CHexEscape(std::string(parsed.message())));
    HONE_RETURN_IF_ERROR(inspector_.device(device));
    // What a device's own worker said of it stands.
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> known,
                          connection_.QueryInteger("SELECT id FROM devices WHERE fingerprint = ?",
                                                   {device.fingerprint()}));
    return known ? absl::OkStatus()
                 : Insert(connection_, std::move(device), /*rename=*/false).status();
  }

  absl::Status AddWorkload(Fields& fields) {
    const std::optional<std::string_view> hex = fields.Maybe<std::string_view>("source_hex");
    Workload workload{.hash = fields.Text("hash"),
                      .source = hex ? absl::HexStringToBytes({hex->data(), hex->size()})
                                    : std::string(fields.Get<std::string_view>("source")),
                      .kernel = fields.Text("kernel")};
    ReadDims(fields.Text("dims"), workload);
    HONE_RETURN_IF_ERROR(fields.status());
    HONE_RETURN_IF_ERROR(inspector_.workload(workload));
    return Insert(connection_, workload);
  }

  absl::Status AddJob(Fields& fields) {
    Key key{.workload = fields.Text("workload"), .device = fields.Text("device")};
    ReadConditions(fields, key);
    const std::string uid = fields.Text("id");
    const std::string user = fields.Text("user");
    const std::string state = fields.Text("state");
    fields.Require(std::ranges::contains(kStates, state), "state", "is not a job's state");
    const std::string message =
        fields.Maybe<std::string_view>("message") ? fields.Text("message", true) : "";
    const std::vector<Value> values = {key.workload,
                                       key.device,
                                       key.threads,
                                       key.timing,
                                       key.cold,
                                       key.direct,
                                       uid,
                                       user,
                                       state == kRunning ? std::string_view("interrupted") : state,
                                       fields.Get<int64_t>("seed"),
                                       Nullable(fields.Maybe<double>("budget_seconds")),
                                       Nullable(fields.Maybe<int64_t>("trial_limit")),
                                       fields.Get<int64_t>("started"),
                                       Nullable(fields.Maybe<int64_t>("trials")),
                                       Nullable(fields.Maybe<int64_t>("code")),
                                       message,
                                       Nullable(fields.Maybe<std::string_view>("parent"))};
    HONE_RETURN_IF_ERROR(fields.status());
    HONE_ASSIGN_OR_RETURN(
        const std::optional<int64_t> has_both,
        connection_.QueryInteger(absl::StrCat("SELECT ", kWorkloadId, " AND ", kDeviceId),
                                 {key.workload, key.device}));
    if (has_both != 1) return Fault("no earlier line has this job's workload and device");
    return connection_.Execute(
        absl::StrCat(
            "INSERT INTO jobs (workload, device, threads, timing, cold, direct, uid, user, state, "
            "seed, budget_seconds, trial_limit, started, trials, code, message, parent) VALUES (",
            kWorkloadId, ", ", kDeviceId,
            ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, (SELECT id FROM jobs WHERE uid = ?17 AND "
            "parent IS NULL)) ON CONFLICT (uid) DO UPDATE SET "
            "(state, trials, code, message) = (?9, ?14, ?15, ?16) WHERE state = 'interrupted'"),
        values);
  }

  // A record with the job, the number, the workload and the device that `fields` name.
  absl::StatusOr<Record> Identify(Fields& fields) {
    const auto uid = fields.Get<std::string_view>("job");
    const auto number = fields.Get<int64_t>("number");
    fields.Require(number > 0 && number <= INT32_MAX * 1024L, "number", "is out of range");
    HONE_RETURN_IF_ERROR(fields.status());
    if (uid != job_uid_ || job_.job == 0) {
      job_uid_ = uid;
      job_.job = 0;
      HONE_RETURN_IF_ERROR(connection_.Query(
          "SELECT jobs.id, hash, fingerprint FROM jobs JOIN workloads ON workloads.id = workload "
          "JOIN devices ON devices.id = device WHERE uid = ?",
          {uid}, [&](Row row) { job_ = {.job = row.Integer(), .key = {row.Text(), row.Text()}}; }));
      if (job_.job == 0) return Fault("no earlier line has this record's job");
    }
    job_.number = number;
    return job_;
  }

  absl::Status AddRecord(Fields& fields) {
    HONE_ASSIGN_OR_RETURN(Record record, Identify(fields));
    ReadConditions(fields, record.key);
    ReadMeasurement(fields, record);
    record.compiler_version = fields.Text("compiler_version");
    record.code_hash = fields.Text("code_hash");
    record.point = fields.Text("point");
    record.winograd = fields.Get<bool>("winograd");
    record.steps = fields.Text("steps", /*lines=*/true);
    HONE_RETURN_IF_ERROR(fields.status());
    HONE_RETURN_IF_ERROR(merge_->Expect(record.key));
    HONE_ASSIGN_OR_RETURN(const bool is_new, Insert(connection_, record, record.number));
    ++(is_new ? counts_.added : counts_.present);
    if (!record.confirmed || (is_new && record.seconds)) return absl::OkStatus();
    // A failure in a final timing always counts, and a time only where there has been none.
    HONE_ASSIGN_OR_RETURN(
        const std::optional<int64_t> was_confirmed,
        connection_.QueryInteger("SELECT confirmed FROM records WHERE id = ? AND code_hash = ?",
                                 {record.id, record.code_hash}));
    const bool counts = was_confirmed == 0 || (was_confirmed && !record.seconds);
    return counts ? Confirm(connection_, record) : absl::OkStatus();
  }

  absl::Status AddWinner(Fields& fields) {
    HONE_ASSIGN_OR_RETURN(Record record, Identify(fields));
    bool is_news = false;
    HONE_RETURN_IF_ERROR(connection_.Query(
        "SELECT id, victory IS NULL, compiler_version, steps FROM records JOIN schedules ON "
        "record = id WHERE job = ? AND number = ?",
        {record.job, record.number}, [&](Row row) {
          record.id = row.Integer();
          is_news = row.Integer() != 0;
          record.compiler_version = row.Text();
          record.steps = row.Text();
        }));
    if (record.id == 0) return Fault("no earlier line has this winner's record");
    if (!is_news) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const Workload workload, ReadWorkload(connection_, record.key.workload));
    HONE_RETURN_IF_ERROR(inspector_.winner(workload, record));
    return merge_->Crown(record.id);
  }

  Connection& connection_;
  const Inspector& inspector_;
  std::optional<Merge> merge_;
  simdjson::dom::parser parser_;
  std::string job_uid_;  // The last that a record named,
  Record job_;           // and what its records share.
  Imported counts_;
};

}  // namespace

absl::StatusOr<Imported> Database::Import(const std::string& file, ReadPiece read,
                                          const Inspector& inspector) {
  Imported counts;
  HONE_RETURN_IF_ERROR(Change([&](Connection& connection) -> absl::Status {
    Importer importer(connection, inspector);
    int64_t number = 1;
    const auto at_line = [&](const absl::Status& status) {
      return absl::IsInvalidArgument(status)
                 ? Fault(file, ": line ", number, ": ", status.message())
                 : status;
    };
    std::string text;
    for (bool more = true; more;) {
      HONE_ASSIGN_OR_RETURN(const std::string piece, read());
      more = !piece.empty();
      size_t start = 0;
      size_t end = text.size();
      text += more ? piece : "\n";
      for (; (end = text.find('\n', end)) != text.npos; start = ++end, ++number)
        HONE_RETURN_IF_ERROR(
            at_line(importer.Add(std::string_view(text).substr(start, end - start))));
      text.erase(0, start);
      if (text.size() > kLongestLine)
        return at_line(Fault("it is longer than ", kLongestLine >> 20, " MiB"));
    }
    HONE_ASSIGN_OR_RETURN(counts, importer.Finish(file));
    return absl::OkStatus();
  }));
  Checkpoint().IgnoreError();
  return counts;
}

}  // namespace hone::database
