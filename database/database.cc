#include "database/database.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/status/macros.h"
#include "database/rows.h"
#include "database/schema.h"
#include "database/sql.h"

namespace hone::database {
namespace {

constexpr char kOutcomePrefix[] = "OUTCOME_";

// The share of a winner's time that an unconfirmed trial must be under to replace it.
constexpr double kClearlyFaster = 0.9;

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

std::string OutcomeName(v1::Outcome outcome) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Outcome_Name(outcome), kOutcomePrefix));
}

v1::Outcome OutcomeNamed(const std::string& name) {
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  v1::Outcome_Parse(kOutcomePrefix + absl::AsciiStrToUpper(name), &outcome);
  return outcome;
}

bool IsTransient(v1::Outcome outcome) {
  return outcome == v1::OUTCOME_TIMED_OUT || outcome == v1::OUTCOME_OUT_OF_MEMORY ||
         outcome == v1::OUTCOME_BUILD_FAILED;
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path) {
  HONE_ASSIGN_OR_RETURN(Connection connection, Connection::Open(path));
  HONE_RETURN_IF_ERROR(connection.Script(
      "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON"));
  HONE_RETURN_IF_ERROR(Migrate(connection, Migrations()));
  HONE_RETURN_IF_ERROR(
      connection.Script("UPDATE jobs SET state = 'interrupted' WHERE state = 'running' "
                        "AND id NOT IN (SELECT job FROM requests)"));
  std::unique_ptr<Database> database(new Database(std::move(connection)));
  HONE_RETURN_IF_ERROR(database->Checkpoint());
  return database;
}

absl::Status Database::Query(const std::string& sql, const std::vector<Value>& values,
                             absl::FunctionRef<void(Row)> visit) {
  const absl::MutexLock lock(&mutex_);
  return connection_.Query(sql, values, visit);
}

absl::Status Database::Change(absl::FunctionRef<absl::Status(Connection&)> body) {
  const absl::MutexLock lock(&mutex_);
  return connection_.Transaction(std::bind_front(body, std::ref(connection_)));
}

absl::Status Database::ChangeDurably(absl::FunctionRef<absl::Status(Connection&)> body) {
  const absl::MutexLock lock(&mutex_);
  HONE_RETURN_IF_ERROR(connection_.Script("PRAGMA synchronous = FULL"));
  absl::Status status = connection_.Transaction(std::bind_front(body, std::ref(connection_)));
  status.Update(connection_.Script("PRAGMA synchronous = NORMAL"));
  return status;
}

absl::StatusOr<v1::Device> Database::AddDevice(v1::Device device, bool rename) {
  const absl::MutexLock lock(&mutex_);
  return Insert(connection_, std::move(device), rename);
}

absl::StatusOr<std::vector<v1::Device>> Database::Devices() {
  const absl::MutexLock lock(&mutex_);
  return ReadDevices(connection_);
}

absl::Status Database::AddWorkload(const Workload& workload) {
  const absl::MutexLock lock(&mutex_);
  return Insert(connection_, workload);
}

absl::StatusOr<Workload> Database::GetWorkload(const std::string& hash) {
  const absl::MutexLock lock(&mutex_);
  return ReadWorkload(connection_, hash);
}

absl::Status Database::CopyTo(const std::string& path) {
  HONE_ASSIGN_OR_RETURN(Connection reader, Connection::Open(path_));
  return reader.Execute("VACUUM INTO ?", {path});
}

absl::Status Database::Checkpoint() {
  const absl::MutexLock lock(&mutex_);
  return connection_.Checkpoint();
}

bool Database::WasDeleted() {
  const absl::MutexLock lock(&mutex_);
  return connection_.WasDeleted();
}

absl::Status Database::AddRecords(absl::Span<Record> records) {
  return Change([&](Connection& connection) -> absl::Status {
    for (Record& record : records) HONE_RETURN_IF_ERROR(Insert(connection, record).status());
    return absl::OkStatus();
  });
}

absl::Status Database::AddFinal(absl::Span<Record> records, std::optional<size_t> winner) {
  return Change([&](Connection& connection) -> absl::Status {
    for (Record& record : records) {
      if (record.id == 0) HONE_RETURN_IF_ERROR(Insert(connection, record).status());
      HONE_RETURN_IF_ERROR(Confirm(connection, record));
    }
    if (!winner) return absl::OkStatus();
    return connection.Execute(
        absl::StrCat("UPDATE records SET victory = (SELECT max(max(id, coalesce(victory, 0))) + 1 "
                     "FROM records WHERE workload = ",
                     kWorkloadId, ") WHERE id = ?2"),
        {records[*winner].key.workload, records[*winner].id});
  });
}

absl::Status Database::ForEachRecord(const Filter& filter, absl::FunctionRef<void(Record)> visit) {
  Selection selection{kSelectRecords};
  selection.Narrow("records.id", filter.id);
  selection.Narrow("records.id", filter.before, " < ?");
  selection.Narrow("job", filter.job);
  selection.Narrow("hash", filter.workload);
  selection.Narrow("fingerprint", filter.device);
  selection.Narrow("threads", filter.threads);
  if (filter.winners_only) selection.sql += " AND victory IS NOT NULL AND seconds IS NOT NULL";
  selection.NewestFirst("records.id", filter.limit);
  return Query(selection.sql, selection.values, [&](Row row) { visit(ReadRecord(row)); });
}

absl::StatusOr<std::vector<Record>> Database::Records(const Filter& filter) {
  std::vector<Record> records;
  HONE_RETURN_IF_ERROR(
      ForEachRecord(filter, [&](Record record) { records.push_back(std::move(record)); }));
  return records;
}

absl::StatusOr<std::optional<Record>> Database::Find(const std::string& query_for_id,
                                                     const std::vector<Value>& values) {
  std::optional<int64_t> id;
  HONE_RETURN_IF_ERROR(Query(query_for_id, values, [&](Row row) { id = row.Integer(); }));
  std::optional<Record> found;
  if (id) {
    HONE_RETURN_IF_ERROR(ForEachRecord({.id = id}, [&](Record row) { found = std::move(row); }));
  }
  return found;
}

absl::StatusOr<std::optional<Record>> Database::Standing(const Key& key) {
  const std::vector<Value> values = {key.workload, key.device, key.threads,
                                     key.timing,   key.cold,   key.direct};
  const std::string right = WhereWorkloadAndDevice() +
                            " AND threads = ?3 AND seconds IS NOT NULL AND NOT (winograd AND ?6)";
  // The usual answer, found without reading the key's other records.
  HONE_ASSIGN_OR_RETURN(
      std::optional<Record> winner,
      Find(absl::StrCat("SELECT id FROM records INDEXED BY winners_by_key", right,
                        " AND victory IS NOT NULL AND (timing, cold, direct) = (?4, ?5, ?6)"
                        " ORDER BY victory DESC LIMIT 1"),
           values));
  if (winner) return winner;
  return Find(absl::StrCat("SELECT id FROM records", right,
                           " ORDER BY cold = ?5 DESC, direct = ?6 DESC, timing = ?4 DESC,"
                           " victory DESC NULLS LAST,"
                           " max(id) OVER (PARTITION BY compiler_version, timing) DESC, seconds, id"
                           " LIMIT 1"),
              values);
}

absl::StatusOr<std::optional<Record>> Database::Best(const Key& key) {
  HONE_ASSIGN_OR_RETURN(const std::optional<Record> standing, Standing(key));
  if (!standing) return std::nullopt;
  HONE_ASSIGN_OR_RETURN(
      const std::optional<Record> challenger,
      Find("SELECT trial.id FROM records AS winner JOIN records AS trial"
           " USING (workload, device, threads, timing, cold, direct, compiler_version)"
           " WHERE winner.id = ? AND trial.id >= winner.victory AND trial.outcome = 'ok'"
           " AND trial.code_hash != winner.code_hash AND trial.seconds < ? * winner.seconds"
           " AND NOT (trial.winograd AND ?) ORDER BY trial.seconds LIMIT 1",
           {standing->id, kClearlyFaster, key.direct}));
  return challenger ? challenger : standing;
}

absl::StatusOr<bool> Database::WasChecked(const Key& key, const std::string& code_hash) {
  const absl::MutexLock lock(&mutex_);
  HONE_ASSIGN_OR_RETURN(
      const std::optional<int64_t> id,
      connection_.QueryInteger(
          absl::StrCat("SELECT id FROM records", WhereWorkloadAndDevice(),
                       " AND code_hash = ?3 AND confirmed AND seconds IS NOT NULL"),
          {key.workload, key.device, code_hash}));
  return id.has_value();
}

}  // namespace hone::database
