// What the statements about jobs and those about records share.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "database/connection.h"

namespace hone::database {

// Statements that use these bind the workload's hash first and the device's fingerprint second.
inline constexpr char kWorkloadId[] = "(SELECT id FROM workloads WHERE hash = ?1)";
inline constexpr char kDeviceId[] = "(SELECT id FROM devices WHERE fingerprint = ?2)";

// A query that ends in a WHERE clause.
struct Selection {
  // `wanted` must outlive it.
  template <typename T>
  void Narrow(const char* column, const std::optional<T>& wanted, const char* relation = " = ?") {
    if (!wanted) return;
    absl::StrAppend(&sql, " AND ", column, relation);
    values.emplace_back(*wanted);
  }

  void NewestFirst(const char* id_column, std::optional<int64_t> limit) {
    absl::StrAppend(&sql, " ORDER BY ", id_column, " DESC LIMIT ?");
    values.emplace_back(limit.value_or(-1));
  }

  std::string sql;
  std::vector<Value> values;
};

inline std::map<std::string, int64_t> ReadDims(const std::string& text) {
  std::map<std::string, int64_t> dims;
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(item, '=');
    if (int64_t value; absl::SimpleAtoi(parts.second, &value)) dims[parts.first] = value;
  }
  return dims;
}

}  // namespace hone::database
