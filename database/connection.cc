#include "database/connection.h"

#include <sqlite3.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::database {
namespace {

constexpr int kBusyMilliseconds = 5000;
constexpr size_t kStatementsKept = 128;

// SQLite takes a null pointer for NULL, and an empty view may hold one.
const char* NotNull(std::string_view text) { return text.empty() ? "" : text.data(); }

struct Binder {
  sqlite3_stmt* statement;
  int index;

  int operator()(std::monostate) const { return sqlite3_bind_null(statement, index); }
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index, NotNull(text), text.size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  int operator()(Bytes bytes) const {
    return sqlite3_bind_blob64(statement, index, NotNull(bytes.data), bytes.data.size(),
                               SQLITE_STATIC);
  }
};

}  // namespace

int64_t Row::Integer() { return sqlite3_column_int64(statement_, column_++); }

double Row::Real() { return sqlite3_column_double(statement_, column_++); }

std::string Row::Text() {
  const char* data = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const int size = sqlite3_column_bytes(statement_, column_++);
  return size == 0 ? std::string() : std::string(data, size);
}

Connection::Connection(sqlite3* handle, std::string path)
    : handle_(handle, sqlite3_close_v2), path_(std::move(path)) {}

absl::StatusOr<Connection> Connection::Open(const std::string& path) {
  // Counting its memory takes a lock at each allocation.
  [[maybe_unused]] static const int once = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* handle = nullptr;
  const int code =
      sqlite3_open_v2(path.c_str(), &handle,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  Connection connection(handle, path);
  if (code != SQLITE_OK) return connection.LastError();
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
  return connection;
}

absl::Status Connection::LastError() const {
  if (sqlite3_errcode(handle_.get()) == SQLITE_FULL ||
      (sqlite3_errcode(handle_.get()) == SQLITE_IOERR &&
       (sqlite3_system_errno(handle_.get()) == ENOSPC ||
        sqlite3_system_errno(handle_.get()) == EDQUOT))) {
    return absl::ResourceExhaustedError(absl::StrCat(path_, ": the server's disk is full"));
  }
  return absl::InternalError(absl::StrCat(path_, ": ", sqlite3_errmsg(handle_.get())));
}

absl::Status Connection::Script(const std::string& sql) {
  const int code = sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr);
  return code == SQLITE_OK ? absl::OkStatus() : LastError();
}

absl::Status Connection::Execute(const std::string& sql, const std::vector<Value>& values) {
  return Query(sql, values, [](Row) {});
}

absl::Status Connection::Query(const std::string& sql, const std::vector<Value>& values,
                               absl::FunctionRef<void(Row)> visit) {
  if (statements_.size() > kStatementsKept) statements_.clear();
  auto known = statements_.find(sql);
  if (known == statements_.end()) {
    sqlite3_stmt* made = nullptr;
    if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &made, nullptr) != SQLITE_OK) {
      return LastError();
    }
    known = statements_.emplace(sql, Statement(made, sqlite3_finalize)).first;
  }
  sqlite3_stmt* statement = known->second.get();
  const Statement in_use(statement, sqlite3_reset);
  int index = 0;
  for (const Value& value : values) {
    if (std::visit(Binder{statement, ++index}, value) != SQLITE_OK) return LastError();
  }
  int code;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) visit(Row(statement));
  return code == SQLITE_DONE ? absl::OkStatus() : LastError();
}

absl::StatusOr<std::optional<int64_t>> Connection::QueryInteger(const std::string& sql,
                                                                const std::vector<Value>& values) {
  std::optional<int64_t> result;
  HONE_RETURN_IF_ERROR(Query(sql, values, [&](Row row) { result = row.Integer(); }));
  return result;
}

absl::StatusOr<int64_t> Connection::Insert(const std::string& sql,
                                           const std::vector<Value>& values) {
  HONE_RETURN_IF_ERROR(Execute(sql, values));
  return sqlite3_last_insert_rowid(handle_.get());
}

absl::Status Connection::Transaction(absl::FunctionRef<absl::Status()> body) {
  HONE_RETURN_IF_ERROR(Script("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Script("COMMIT");
  if (!status.ok()) Script("ROLLBACK").IgnoreError();  // Some failures roll back by themselves.
  if (status.ok() && WasDeleted()) return absl::InternalError(path_ + " was deleted or replaced");
  return status;
}

absl::Status Connection::Checkpoint() {
  sqlite3_busy_timeout(handle_.get(), 0);
  absl::Status status = Script("PRAGMA wal_checkpoint(TRUNCATE)");
  sqlite3_busy_timeout(handle_.get(), kBusyMilliseconds);
  return status;
}

int64_t Connection::changes() const { return sqlite3_changes64(handle_.get()); }

bool Connection::WasDeleted() const {
  int moved = 0;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

}  // namespace hone::database
