// The database's tokens.
#include "core/status/macros.h"
#include "database/database.h"

namespace hone::database {

absl::StatusOr<int64_t> Database::AddToken(const Token& token) {
  int64_t id = 0;
  HONE_RETURN_IF_ERROR(ChangeDurably([&](Connection& connection) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(
        id, connection.Insert("INSERT INTO tokens (hash, role, name, created) VALUES (?, ?, ?, ?)",
                              {token.hash, token.role, token.name, token.created}));
    return absl::OkStatus();
  }));
  return id;
}

absl::Status Database::RevokeToken(int64_t id) {
  return ChangeDurably([&](Connection& connection) {
    return connection.Execute("UPDATE tokens SET revoked = 1 WHERE id = ?", {id});
  });
}

absl::StatusOr<std::vector<Token>> Database::Tokens() {
  std::vector<Token> tokens;
  HONE_RETURN_IF_ERROR(Query(
      "SELECT id, hash, role, name, created, revoked FROM tokens ORDER BY id", {}, [&](Row row) {
        tokens.push_back(
            {row.Integer(), row.Text(), row.Text(), row.Text(), row.Integer(), row.Integer() != 0});
      }));
  return tokens;
}

}  // namespace hone::database
