// Listing and pruning. Most of a scope is about jobs, which are few, so these go by way of them.
#include "database/scope.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::database {
namespace {

constexpr char kKeyColumns[] = "threads, timing, cold, direct";

// Indexed by Order.
constexpr const char* kOrders[] = {" ORDER BY job DESC, number DESC", " ORDER BY job, number",
                                   " AND seconds IS NOT NULL ORDER BY seconds, id",
                                   " AND seconds IS NOT NULL ORDER BY seconds DESC, id DESC"};

}  // namespace

void AddJobsOf(const Scope& scope, Selection& selection) {
  selection.sql +=
      "jobs JOIN workloads ON workloads.id = jobs.workload "
      "JOIN devices ON devices.id = jobs.device WHERE true";
  selection.NarrowToFamily("jobs.id", scope.job);
  if (scope.workload) {
    absl::StrAppend(&selection.sql, " AND hash IN (?");
    selection.values.emplace_back(*scope.workload);
    for (const std::string& part : scope.parts) {
      selection.sql += ", ?";
      selection.values.emplace_back(part);
    }
    selection.sql += ")";
  }
  selection.Narrow("kernel", scope.kernel);
  selection.Narrow("fingerprint", scope.device);
  selection.Narrow("threads", scope.threads);
  selection.Narrow("cold", scope.cold);
  selection.Narrow("started", scope.since, " >= ?");
  selection.Narrow("started", scope.until, " <= ?");
  for (const auto& [name, size] : scope.dims) {
    selection.sql += " AND instr(',' || dims || ',', ',' || ? || '=' || ? || ',')";
    selection.values.append_range(std::initializer_list<Value>{name, size});
  }
  for (const auto& [name, range] : scope.ranges) {
    selection.sql += " AND instr(',' || dims || ',', ',' || ? || '=' || ? || '..' || ? || ',')";
    selection.values.append_range(std::initializer_list<Value>{name, range.min, range.max});
  }
}

void NarrowTo(const Scope& scope, Selection& selection, bool by_time) {
  selection.sql += " AND job IN (SELECT jobs.id FROM ";
  AddJobsOf(scope, selection);
  selection.sql += ")";
  // The plus keeps SQLite off the index of outcomes.
  selection.Narrow(by_time ? "+outcome" : "outcome", scope.outcome);
  if (scope.without_winograd) selection.sql += " AND NOT winograd";
}

absl::StatusOr<std::vector<int64_t>> Database::List(const Scope& scope, Order order,
                                                    std::optional<int64_t> limit, int64_t offset) {
  Selection selection{"SELECT id FROM records WHERE true"};
  NarrowTo(scope, selection, order >= Order::kFastest);
  absl::StrAppend(&selection.sql, kOrders[std::to_underlying(order)], " LIMIT ? OFFSET ?");
  selection.values.append_range(std::initializer_list<Value>{limit.value_or(-1), offset});
  std::vector<int64_t> ids;
  HONE_RETURN_IF_ERROR(
      Query(selection.sql, selection.values, [&](Row row) { ids.push_back(row.Integer()); }));
  return ids;
}

absl::StatusOr<std::vector<Key>> Database::Keys(const Scope& scope) {
  Selection selection{absl::StrCat("SELECT DISTINCT hash, fingerprint, ", kKeyColumns, " FROM ")};
  AddJobsOf(scope, selection);
  std::vector<Key> keys;
  HONE_RETURN_IF_ERROR(
      Query(selection.sql, selection.values, [&](Row row) { keys.push_back(ReadKey(row)); }));
  return keys;
}

absl::StatusOr<int64_t> Database::Prune(const Scope& scope, int64_t keep) {
  // A job that is running, or starts meanwhile, may make any record of its kernel the best.
  std::string busy;
  int64_t last_job = 0;
  HONE_RETURN_IF_ERROR(
      Query("SELECT json_group_array(id) FILTER (WHERE state = ?), max(id) FROM jobs", {kRunning},
            [&](Row row) {
              busy = row.Text();
              last_job = row.Integer();
            }));
  HONE_ASSIGN_OR_RETURN(std::vector<Key> keys, Keys(scope));
  std::set<int64_t> bests;
  for (Key& key : keys) {
    for (const bool direct : {false, true}) {
      key.direct = direct;
      for (const absl::StatusOr<std::optional<Record>>& best : {Standing(key), Best(key)}) {
        HONE_RETURN_IF_ERROR(best.status());
        if (*best) bests.insert((*best)->id);
      }
    }
  }

  const std::string kept = JsonList(bests);
  Selection selection{
      absl::StrCat("DELETE FROM records WHERE id IN (SELECT id FROM (SELECT id, row_number() OVER ("
                   "PARTITION BY workload, device, ",
                   kKeyColumns,
                   " ORDER BY seconds NULLS LAST, id DESC) AS place FROM records"
                   " WHERE (workload, device) NOT IN (SELECT workload, device FROM jobs"
                   " WHERE id IN (SELECT value FROM json_each(?)) OR id > ?)"),
      {busy, last_job}};
  NarrowTo(scope, selection);
  selection.sql += ") WHERE place > ?) AND id NOT IN (SELECT value FROM json_each(?))";
  selection.values.append_range(std::initializer_list<Value>{keep, kept});
  int64_t dropped = 0;
  HONE_RETURN_IF_ERROR(Change([&](Connection& connection) {
    absl::Status status = connection.Execute(selection.sql, selection.values);
    dropped = connection.changes();
    return status;
  }));
  // With no room to rewrite the file, it keeps the space for later records.
  if (dropped > 0) Query("VACUUM", {}, [](Row) {}).IgnoreError();
  Checkpoint().IgnoreError();
  return dropped;
}

}  // namespace hone::database
