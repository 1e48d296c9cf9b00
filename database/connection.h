// SQLite's C interface, with statuses and bound values.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hone::database {

struct Bytes {
  std::string_view data;
};

// What a statement's `?` stands for: NULL, INTEGER, REAL, TEXT or BLOB.
using Value = std::variant<std::monostate, int64_t, double, std::string_view, Bytes>;

template <typename T>
Value Nullable(const std::optional<T>& value) {
  return value ? Value(*value) : Value();
}

// The columns of one result, from left to right. NULL reads as zero or as empty.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer();
  double Real();
  std::string Text();  // Or a BLOB.

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
};

// Not thread-safe. Every error names the file, and is Internal or, if the disk is full,
// ResourceExhausted.
class Connection {
 public:
  // Creates the file if there is none.
  static absl::StatusOr<Connection> Open(const std::string& path);

  // Any number of statements, with no values.
  absl::Status Script(const std::string& sql);

  absl::Status Execute(const std::string& sql, const std::vector<Value>& values);
  // `visit` may not use the connection.
  absl::Status Query(const std::string& sql, const std::vector<Value>& values,
                     absl::FunctionRef<void(Row)> visit);

  // The first column of the last row, if there is a row.
  absl::StatusOr<std::optional<int64_t>> QueryInteger(const std::string& sql,
                                                      const std::vector<Value>& values);

  // Returns the new row's id.
  absl::StatusOr<int64_t> Insert(const std::string& sql, const std::vector<Value>& values);

  // How many rows the last statement changed.
  int64_t changes() const;

  // Commits all that `body` did, or none of it. A commit to a deleted file is an error.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

  // Empties the write-ahead log into the file, as far as that needs no waiting for a reader.
  absl::Status Checkpoint();

  // Whether the open file is no longer the one at path().
  bool WasDeleted() const;

  const std::string& path() const { return path_; }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Connection(sqlite3* handle, std::string path);
  absl::Status LastError() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::string path_;
  absl::flat_hash_map<std::string, Statement> statements_;  // By their text.
};

}  // namespace hone::database
