// Who may call a farm.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "database/database.h"
#include "hone/v1/token.pb.h"

namespace hone::server {

enum class Role { kReader, kUser, kWorker, kAdmin };

const char* RoleName(Role role);

struct Caller {
  // Whoever can open the data directory's socket.
  static const Caller& Local();

  // Whether it may do what `role` may.
  bool Has(Role needed) const;

  // Unauthenticated once its token is revoked.
  absl::Status Standing() const;

  int64_t token = 0;  // Its id; 0 for none.
  Role role = Role::kAdmin;
  std::string user;
  std::atomic<bool> revoked = false;
};

// Thread-safe. A Caller lasts as long as this does.
class Tokens {
 public:
  static absl::StatusOr<std::unique_ptr<Tokens>> Load(database::Database& database);

  // `header` is "Bearer " and a secret or a whole token. Unauthenticated if that is missing,
  // unknown or revoked. It never waits for the database.
  absl::StatusOr<const Caller*> Authenticate(absl::string_view header);
  int64_t refusals() const { return refusals_; }

  // Revoked or not; null if there is none.
  const Caller* Find(int64_t token) const;

  // The data directory must be the working directory.
  absl::StatusOr<v1::Token> Create(const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::ListTokensResponse> List() const;
  absl::StatusOr<v1::Token> Revoke(const std::string& id);

 private:
  explicit Tokens(database::Database& database) : database_(database) {}
  absl::Status Admit(const database::Token& token);

  database::Database& database_;
  std::atomic<int64_t> refusals_ = 0;
  mutable absl::Mutex mutex_;
  std::map<int64_t, Caller> callers_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, const Caller*> by_hash_ ABSL_GUARDED_BY(mutex_);
};

// As in RFC 3339.
std::string FormatTime(int64_t unix_seconds);

}  // namespace hone::server
