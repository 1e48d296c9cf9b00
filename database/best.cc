#include "database/best.h"

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "database/rows.h"
#include "database/sql.h"

namespace hone::database {
namespace {

// The share of a winner's time that an unconfirmed trial must be under to replace it.
constexpr double kClearlyFaster = 0.9;

absl::StatusOr<std::optional<Record>> Find(Connection& connection, const std::string& query_for_id,
                                           const std::vector<Value>& values) {
  HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> id,
                        connection.QueryInteger(query_for_id, values));
  std::optional<Record> found;
  if (id) {
    HONE_RETURN_IF_ERROR(
        ReadRecords(connection, {.id = id}, [&](Record row) { found = std::move(row); }));
  }
  return found;
}

}  // namespace

absl::StatusOr<std::optional<Record>> FindStanding(Connection& connection, const Key& key) {
  const std::vector<Value> values = {key.workload, key.device, key.threads,
                                     key.timing,   key.cold,   key.direct};
  const std::string right = WhereWorkloadAndDevice() +
                            " AND threads = ?3 AND seconds IS NOT NULL AND NOT (winograd AND ?6)";
  // The usual answer, found without reading the key's other records.
  HONE_ASSIGN_OR_RETURN(
      std::optional<Record> winner,
      Find(connection,
           absl::StrCat("SELECT id FROM records INDEXED BY winners_by_key", right,
                        " AND victory IS NOT NULL AND (timing, cold, direct) = (?4, ?5, ?6)"
                        " ORDER BY victory DESC LIMIT 1"),
           values));
  if (winner) return winner;
  return Find(connection,
              absl::StrCat("SELECT id FROM records", right,
                           " ORDER BY cold = ?5 DESC, direct = ?6 DESC, timing = ?4 DESC,"
                           " victory DESC NULLS LAST,"
                           " max(id) OVER (PARTITION BY compiler_version, timing) DESC, seconds, id"
                           " LIMIT 1"),
              values);
}

absl::StatusOr<std::optional<Record>> FindBest(Connection& connection, const Key& key) {
  HONE_ASSIGN_OR_RETURN(const std::optional<Record> standing, FindStanding(connection, key));
  if (!standing) return std::nullopt;
  HONE_ASSIGN_OR_RETURN(
      const std::optional<Record> challenger,
      Find(connection,
           "SELECT trial.id FROM records AS winner JOIN records AS trial"
           " USING (workload, device, threads, timing, cold, direct, compiler_version)"
           " WHERE winner.id = ? AND trial.id >= winner.victory AND trial.outcome = 'ok'"
           " AND trial.code_hash != winner.code_hash AND trial.seconds < ? * winner.seconds"
           " AND NOT (trial.winograd AND ?) ORDER BY trial.seconds LIMIT 1",
           {standing->id, kClearlyFaster, key.direct}));
  return challenger ? challenger : standing;
}

}  // namespace hone::database
