// Writes records as JSON Lines. docs/records.md gives the format.
#include <google/protobuf/util/json_util.h>
#include <simdjson.h>

#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "database/scope.h"

namespace hone::database {
namespace {

// SQLite's own JSON would keep only 15 digits.
std::string Exact(const char* column) { return absl::StrCat("json(lower(quote(", column, ")))"); }
std::string Truth(const char* column) {
  return absl::StrCat("json(iif(", column, ", 'true', 'false'))");
}

std::string Conditions(const char* table) {
  const auto in = [&](const char* column) { return absl::StrCat(table, ".", column); };
  return absl::StrCat("'threads', ", in("threads"), ", 'timing', ", in("timing"), ", 'cold', ",
                      Truth(in("cold").c_str()), ", 'direct', ", Truth(in("direct").c_str()));
}

class Exporter {
 public:
  // With `only`, a JSON list of ids, each of those records is written as a winner.
  Exporter(Connection& connection, const Scope& scope, std::optional<std::string> only,
           Database::WriteLine write)
      : connection_(connection), scope_(scope), only_(std::move(only)), write_(write) {}

  absl::StatusOr<int64_t> Run() {
    HONE_RETURN_IF_ERROR(write_(absl::StrCat(R"({"hone_records":)", kExportFormat, "}")));
    HONE_RETURN_IF_ERROR(WriteDevices());
    HONE_RETURN_IF_ERROR(WriteWorkloads());
    HONE_RETURN_IF_ERROR(WriteJobs());
    return WriteRecords();
  }

 private:
  absl::Status Write(const Selection& selection, absl::FunctionRef<std::string(Row)> line) {
    absl::Status status;
    HONE_RETURN_IF_ERROR(connection_.Query(selection.sql, selection.values, [&](Row row) {
      if (status.ok()) status = write_(line(row));
    }));
    return status;
  }

  void Narrow(Selection& selection, const char* id) const {
    if (only_) {
      absl::StrAppend(&selection.sql, " AND ", id, " IN (SELECT value FROM json_each(?))");
      selection.values.emplace_back(*only_);
    }
    if (scope_ != Scope()) NarrowTo(scope_, selection);
  }

  // The rows of `select` whose id some of the records have in `column`.
  Selection Needed(const std::string& select, const char* id, const char* column) const {
    Selection selection{select};
    if (only_ || scope_ != Scope()) {
      absl::StrAppend(&selection.sql, " WHERE ", id, " IN (SELECT ", column,
                      " FROM records WHERE true");
      Narrow(selection, "id");
      selection.sql += ")";
    }
    absl::StrAppend(&selection.sql, " ORDER BY ", id);
    return selection;
  }

  absl::Status WriteDevices() {
    return Write(Needed("SELECT description FROM devices", "id", "device"), [](Row row) {
      v1::Device device;
      device.ParseFromString(row.Text());
      google::protobuf::util::JsonPrintOptions options;
      options.preserve_proto_field_names = true;
      std::string json;
      std::ignore = google::protobuf::util::MessageToJsonString(device, &json, options);
      return absl::StrCat(R"({"device":)", json, "}");
    });
  }

  absl::Status WriteWorkloads() {
    const auto line = [](const char* source) {
      return absl::StrCat(
          "json_object('workload', json_object('hash', hash, 'kernel', kernel, "
          "'dims', dims, ",
          source, "))");
    };
    const std::string select =
        absl::StrCat("SELECT source, ", line("'source', CAST(source AS TEXT)"), ", ",
                     line("'source_hex', hex(source)"), " FROM workloads");
    return Write(Needed(select, "id", "workload"), [](Row row) {
      const std::string source = row.Text();
      const std::string as_text = row.Text();
      return simdjson::validate_utf8(source) && !source.contains('\0') ? as_text : row.Text();
    });
  }

  absl::Status WriteJobs() {
    const std::string select = absl::StrCat(
        "SELECT json_object('job', json_object('id', uid, 'workload', hash, 'device', "
        "fingerprint, ",
        Conditions("jobs"), ", 'seed', seed, 'budget_seconds', ", Exact("budget_seconds"),
        ", 'trial_limit', trial_limit, 'user', user, 'started', started, 'state', state, "
        "'trials', trials, 'code', code, 'message', message, "
        "'parent', (SELECT uid FROM jobs AS parents WHERE parents.id = jobs.parent))) FROM jobs "
        "JOIN workloads ON workloads.id = workload JOIN devices ON devices.id = device");
    return Write(Needed(select, "jobs.id", "job"), [](Row row) { return row.Text(); });
  }

  // Each victory stands where it happened among the records, since later trials may challenge it.
  absl::StatusOr<int64_t> WriteRecords() {
    Selection selection{absl::StrCat(
        "SELECT records.id, json_object('record', json_object('job', uid, 'number', number, ",
        Conditions("records"), ", 'outcome', outcome, 'seconds', ", Exact("seconds"),
        ", 'samples', json('[' || samples || ']'), 'confirmed', ", Truth("confirmed"),
        ", 'elapsed_seconds', ", Exact("elapsed_seconds"),
        ", 'worker', worker, 'message', records.message, 'compiler_version', compiler_version, "
        "'code_hash', code_hash, 'point', point, 'winograd', ",
        Truth("winograd"),
        ", 'steps', steps)) FROM records CROSS JOIN jobs ON jobs.id = job "
        "CROSS JOIN schedules ON record = records.id AND dim_ranges = '' WHERE true")};
    Narrow(selection, "records.id");
    absl::StrAppend(&selection.sql, " UNION ALL SELECT ",
                    only_ ? "records.id + 0.5" : "victory - 0.5",
                    ", json_object('winner', json_object('job', uid, 'number', number)) "
                    "FROM records CROSS JOIN jobs ON jobs.id = job WHERE ",
                    only_ ? "true" : "victory IS NOT NULL");
    Narrow(selection, "records.id");
    selection.sql += " ORDER BY 1";
    int64_t records = 0;
    HONE_RETURN_IF_ERROR(Write(selection, [&](Row row) {
      row.Real();
      std::string line = row.Text();
      records += line.starts_with(R"({"record")");
      return line;
    }));
    return records;
  }

  Connection& connection_;
  const Scope& scope_;
  const std::optional<std::string> only_;
  const Database::WriteLine write_;
};

}  // namespace

absl::StatusOr<int64_t> Database::Export(const Scope& scope, bool bests_only, WriteLine write) {
  std::optional<std::string> only;
  if (bests_only) {
    HONE_ASSIGN_OR_RETURN(std::vector<Key> keys, Keys(scope));
    std::set<int64_t> bests;
    for (Key& key : keys) {
      key.direct |= scope.without_winograd;
      HONE_ASSIGN_OR_RETURN(const std::optional<Record> best, Best(key));
      if (best) bests.insert(best->id);
    }
    only = JsonList(bests);
  }
  // One snapshot, which ends with the connection.
  HONE_ASSIGN_OR_RETURN(Connection reader, Connection::Open(path_));
  HONE_RETURN_IF_ERROR(reader.Script("BEGIN"));
  return Exporter(reader, scope, std::move(only), write).Run();
}

}  // namespace hone::database
