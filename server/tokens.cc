#include "server/tokens.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "access/token.h"
#include "access/values.h"
#include "core/ir/canonical.h"
#include "core/status/macros.h"
#include "server/certificate.h"

namespace hone::server {
namespace {

// Indexed by Role.
constexpr std::array kRoleNames = {"reader", "user", "worker", "admin"};

absl::StatusOr<Role> ParseRole(const std::string& name) {
  const auto found = std::ranges::find(kRoleNames, name);
  if (found != kRoleNames.end()) return static_cast<Role>(found - kRoleNames.begin());
  return absl::InvalidArgumentError(absl::StrCat(
      "the role must be reader, user, worker or admin, not '", absl::CHexEscape(name), "'"));
}

// No name that is chosen has the `#`.
std::string UserOf(const database::Token& token) {
  return token.name.empty() ? absl::StrCat(token.role, "#", token.id) : token.name;
}

v1::Token ToMessage(const database::Token& token) {
  v1::Token message;
  message.set_id(std::to_string(token.id));
  message.set_role(token.role);
  message.set_name(UserOf(token));
  message.set_created(FormatTime(token.created));
  message.set_revoked(token.revoked);
  return message;
}

}  // namespace

const char* RoleName(Role role) { return kRoleNames[static_cast<int>(role)]; }

std::string FormatTime(int64_t unix_seconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(unix_seconds),
                          absl::UTCTimeZone());
}

const Caller& Caller::Local() {
  static const Caller local{.user = "local"};
  return local;
}

bool Caller::Has(Role needed) const {
  return role == needed || role == Role::kAdmin || (role == Role::kUser && needed == Role::kReader);
}

absl::Status Caller::Standing() const {
  if (!revoked) return absl::OkStatus();
  return absl::UnauthenticatedError(absl::StrCat("token ", token, " has been revoked"));
}

absl::StatusOr<std::unique_ptr<Tokens>> Tokens::Load(database::Database& database) {
  std::unique_ptr<Tokens> tokens(new Tokens(database));
  HONE_ASSIGN_OR_RETURN(const std::vector<database::Token> stored, database.Tokens());
  for (const database::Token& token : stored) HONE_RETURN_IF_ERROR(tokens->Admit(token));
  return tokens;
}

absl::Status Tokens::Admit(const database::Token& token) {
  HONE_ASSIGN_OR_RETURN(const Role role, ParseRole(token.role));
  const absl::MutexLock lock(&mutex_);
  by_hash_[token.hash] =
      &callers_.try_emplace(token.id, token.id, role, UserOf(token), token.revoked).first->second;
  return absl::OkStatus();
}

// A secret is too long to guess, so a fast hash protects it, and how long the lookup takes says
// nothing of it.
absl::StatusOr<const Caller*> Tokens::Authenticate(absl::string_view header) {
  constexpr absl::string_view kScheme = "Bearer ";
  const absl::string_view text =
      absl::StartsWithIgnoreCase(header, kScheme) ? header.substr(kScheme.size()) : "";
  const std::string hash = ir::Sha256Hex(std::string(text.substr(text.rfind(':') + 1)));
  const absl::MutexLock lock(&mutex_);
  const auto found = by_hash_.find(hash);
  if (found != by_hash_.end() && !found->second->revoked) return found->second;
  ++refusals_;
  if (found != by_hash_.end()) return found->second->Standing();
  return absl::UnauthenticatedError(text.empty() ? "the call has no `authorization: Bearer` token"
                                                 : "the server knows no such token");
}

const Caller* Tokens::Find(int64_t token) const {
  if (token == 0) return &Caller::Local();
  const absl::MutexLock lock(&mutex_);
  const auto found = callers_.find(token);
  return found == callers_.end() ? nullptr : &found->second;
}

absl::StatusOr<v1::Token> Tokens::Create(const v1::CreateTokenRequest& request) {
  HONE_RETURN_IF_ERROR(ParseRole(request.role()).status());
  if (!request.name().empty()) HONE_RETURN_IF_ERROR(access::CheckName("--name", request.name()));
  if (request.name() == Caller::Local().user) {
    return absl::InvalidArgumentError(
        "the name `local` is for commands on the server's own machine");
  }
  HONE_ASSIGN_OR_RETURN(access::Token text, ReadTrust());
  text.secret = access::NewSecret();
  database::Token token{.hash = ir::Sha256Hex(text.secret),
                        .role = request.role(),
                        .name = request.name(),
                        .created = absl::ToUnixSeconds(absl::Now())};
  HONE_ASSIGN_OR_RETURN(token.id, database_.AddToken(token));
  HONE_RETURN_IF_ERROR(Admit(token));
  v1::Token message = ToMessage(token);
  message.set_token(text.Text());
  return message;
}

absl::StatusOr<v1::ListTokensResponse> Tokens::List() const {
  HONE_ASSIGN_OR_RETURN(const std::vector<database::Token> stored, database_.Tokens());
  v1::ListTokensResponse response;
  for (const database::Token& token : stored) *response.add_tokens() = ToMessage(token);
  return response;
}

// It stops working even if that cannot be stored.
absl::StatusOr<v1::Token> Tokens::Revoke(const std::string& id) {
  int64_t token = 0;
  if (!absl::SimpleAtoi(id, &token)) {
    // It is not quoted, since it may be the token itself.
    return absl::NotFoundError("a token's id is a number, from `hone token list`");
  }
  {
    const absl::MutexLock lock(&mutex_);
    const auto caller = callers_.find(token);
    if (caller == callers_.end())
      return absl::NotFoundError(absl::StrCat("there is no token '", token, "'"));
    caller->second.revoked = true;
  }
  HONE_RETURN_IF_ERROR(database_.RevokeToken(token));
  HONE_ASSIGN_OR_RETURN(const std::vector<database::Token> stored, database_.Tokens());
  return ToMessage(*std::ranges::find(stored, token, &database::Token::id));
}

}  // namespace hone::server
