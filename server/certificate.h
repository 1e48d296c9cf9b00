// A farm's certificate, and what its tokens say of it.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "access/token.h"

namespace hone::server {

// Both as PEM.
struct Identity {
  std::string chain;
  std::string key;
};

// An operator's own. InvalidArgument unless the files hold a chain and its key.
absl::StatusOr<Identity> ReadIdentity(const std::string& chain_file, const std::string& key_file);

// These two work in the data directory, which must be the working directory.

// Gives `own` or else the directory's identity, which it makes if there is none. Later tokens
// vouch for what it gave.
absl::StatusOr<Identity> AdoptIdentity(std::optional<Identity> own);

// A token with no secret.
absl::StatusOr<access::Token> ReadTrust();

}  // namespace hone::server
