// What the statements of several files share.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "database/database.h"

namespace hone::database {

// Statements that use these bind the workload's hash first and the device's fingerprint second.
inline constexpr char kWorkloadId[] = "(SELECT id FROM workloads WHERE hash = ?1)";
inline constexpr char kDeviceId[] = "(SELECT id FROM devices WHERE fingerprint = ?2)";

inline std::string WhereWorkloadAndDevice() {
  return absl::StrCat(" WHERE workload = ", kWorkloadId, " AND device = ", kDeviceId);
}

// A query that ends in a WHERE clause.
struct Selection {
  // `wanted` must outlive it.
  template <typename T>
  void Narrow(const char* column, const std::optional<T>& wanted, const char* relation = " = ?") {
    if (!wanted) return;
    absl::StrAppend(&sql, " AND ", column, relation);
    values.emplace_back(*wanted);
  }

  // To the job and its children.
  void NarrowToFamily(const char* column, const std::optional<int64_t>& job) {
    if (!job) return;
    absl::StrAppend(&sql, " AND ", column,
                    " IN (SELECT ? UNION SELECT id FROM jobs WHERE parent = ?)");
    values.insert(values.end(), 2, *job);
  }

  void NewestFirst(const char* id_column, std::optional<int64_t> limit) {
    absl::StrAppend(&sql, " ORDER BY ", id_column, " DESC LIMIT ?");
    values.emplace_back(limit.value_or(-1));
  }

  std::string sql;
  std::vector<Value> values;
};

// For json_each.
inline std::string JsonList(const std::set<int64_t>& ids) {
  return absl::StrCat("[", absl::StrJoin(ids, ","), "]");
}

// From the columns hash, fingerprint, threads, timing, cold and direct.
inline Key ReadKey(Row& row) {
  return {.workload = row.Text(),
          .device = row.Text(),
          .threads = static_cast<int>(row.Integer()),
          .timing = row.Text(),
          .cold = row.Integer() != 0,
          .direct = row.Integer() != 0};
}

// The column `dims`, as in "K=64,M=1..512".
inline std::string DimsText(const Workload& workload) {
  std::vector<std::string> items;
  items.reserve(workload.dims.size() + workload.ranges.size());
  for (const auto& [name, size] : workload.dims) items.push_back(absl::StrCat(name, "=", size));
  for (const auto& [name, range] : workload.ranges)
    items.push_back(absl::StrCat(name, "=", range.min, "..", range.max));
  return absl::StrJoin(items, ",");
}

// Into the `dims` and `ranges` of a Workload or a JobRow.
void ReadDims(const std::string& text, auto& into) {
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(item, '=');
    const std::pair<std::string, std::string> ends = absl::StrSplit(parts.second, "..");
    if (int64_t size; absl::SimpleAtoi(parts.second, &size)) {
      into.dims[parts.first] = size;
    } else if (Range range; absl::SimpleAtoi(ends.first, &range.min) &&
                            absl::SimpleAtoi(ends.second, &range.max)) {
      into.ranges[parts.first] = range;
    }
  }
}

// From the columns hash, source, kernel and dims.
inline Workload ReadWorkload(Row& row) {
  Workload workload{.hash = row.Text(), .source = row.Text(), .kernel = row.Text()};
  ReadDims(row.Text(), workload);
  return workload;
}

}  // namespace hone::database
