#include "database/merge.h"

#include "core/status/macros.h"
#include "database/best.h"
#include "database/rows.h"

namespace hone::database {
namespace {

// Times are compared only within one version of the compiler, and those are whole numbers.
bool IsBetter(const Record& a, const Record& b) {
  const auto version = [](const Record& each) {
    return std::pair(each.compiler_version.size(), each.compiler_version);
  };
  return version(a) == version(b) ? a.seconds < b.seconds : version(a) > version(b);
}

}  // namespace

absl::StatusOr<Merge> Merge::Begin(Connection& connection) {
  HONE_ASSIGN_OR_RETURN(const auto record,
                        connection.QueryInteger("SELECT max(id) FROM records", {}));
  HONE_ASSIGN_OR_RETURN(
      const auto victory,
      connection.QueryInteger("SELECT max(victory) FROM records WHERE victory IS NOT NULL", {}));
  return Merge(connection, *record, *victory);
}

absl::Status Merge::Expect(const Key& key) {
  const auto [earlier, is_first] = earlier_bests_.try_emplace(key);
  if (!is_first) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const std::optional<Record> best, FindBest(*connection_, key));
  if (best && best->key == key) earlier->second = best->id;
  return absl::OkStatus();
}

absl::Status Merge::Crown(int64_t record) {
  HONE_ASSIGN_OR_RETURN(
      const auto last_id,
      connection_->QueryInteger(
          "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'records' RETURNING seq",
          {last_victory_}));
  last_victory_ = *last_id + 1;
  return connection_->Execute("UPDATE records SET victory = ? WHERE id = ?",
                              {last_victory_, record});
}

absl::Status Merge::Finish() {
  HONE_RETURN_IF_ERROR(
      connection_->Execute("UPDATE records SET (outcome, seconds, samples, message, confirmed) = "
                           "(bad.outcome, NULL, '', bad.message, 1) "
                           "FROM (SELECT * FROM records WHERE outcome IN ('wrong_result', "
                           "'crashed') AND confirmed AND +id <= ?1) AS bad "
                           "WHERE records.id > ?1 AND records.seconds IS NOT NULL AND "
                           "(records.workload, records.device, records.code_hash) = (bad.workload, "
                           "bad.device, bad.code_hash)",
                           {last_record_}));
  for (const auto& [key, id] : earlier_bests_) {
    if (!id) continue;
    Record earlier;
    HONE_RETURN_IF_ERROR(
        ReadRecords(*connection_, {.id = id}, [&](Record now) { earlier = std::move(now); }));
    HONE_ASSIGN_OR_RETURN(const std::optional<Record> best, FindBest(*connection_, key));
    if (earlier.seconds && best && IsBetter(earlier, *best)) HONE_RETURN_IF_ERROR(Crown(*id));
  }
  return absl::OkStatus();
}

}  // namespace hone::database
