#include "database/database.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/status/macros.h"
#include "database/best.h"
#include "database/rows.h"
#include "database/schema.h"
#include "database/sql.h"

namespace hone::database {
namespace {

constexpr char kOutcomePrefix[] = "OUTCOME_";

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
      "PRAGMA page_size = 16384; PRAGMA cache_size = -16384; "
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

absl::StatusOr<std::vector<Workload>> Database::OpenWorkloads(const std::string& device,
                                                              int threads) {
  std::vector<Workload> workloads;
  // The index of records gives each workload's latest in one step.
  HONE_RETURN_IF_ERROR(Query(
      absl::StrCat("SELECT hash, source, kernel, dims, (SELECT max(id) FROM records WHERE "
                   "workload = workloads.id AND threads = ?1 AND device = ",
                   kDeviceId,
                   ") AS latest FROM workloads WHERE instr(dims, '..') AND latest IS NOT NULL "
                   "ORDER BY latest DESC"),
      {threads, device}, [&](Row row) { workloads.push_back(ReadWorkload(row)); }));
  return workloads;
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
  // An import may hold the lock for long. Whoever has it finds out by committing.
  if (!mutex_.TryLock()) return false;
  const bool deleted = connection_.WasDeleted();
  mutex_.Unlock();
  return deleted;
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
  const absl::MutexLock lock(&mutex_);
  return ReadRecords(connection_, filter, visit);
}

absl::StatusOr<std::vector<Record>> Database::Records(const Filter& filter) {
  std::vector<Record> records;
  HONE_RETURN_IF_ERROR(
      ForEachRecord(filter, [&](Record record) { records.push_back(std::move(record)); }));
  return records;
}

absl::StatusOr<int64_t> Database::CountRecords(const Key& key) {
  int64_t count = 0;
  HONE_RETURN_IF_ERROR(
      Query(absl::StrCat("SELECT count(*) FROM records", WhereWorkloadAndDevice(),
                         " AND (threads, timing, cold, direct) = (?3, ?4, ?5, ?6)"),
            {key.workload, key.device, key.threads, key.timing, key.cold, key.direct},
            [&](Row row) { count = row.Integer(); }));
  return count;
}

absl::StatusOr<std::optional<Record>> Database::Standing(const Key& key) {
  const absl::MutexLock lock(&mutex_);
  return FindStanding(connection_, key);
}

absl::StatusOr<std::optional<Record>> Database::Best(const Key& key) {
  const absl::MutexLock lock(&mutex_);
  return FindBest(connection_, key);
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
