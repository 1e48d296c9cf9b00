// A token's text. hone.proto gives the format.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace hone::access {

// All errors here are InvalidArgument, and none quotes a token.
struct Token {
  static absl::StatusOr<Token> Parse(const std::string& text);
  std::string Text() const;

  std::string server_name;  // Empty for the host's own.
  std::string root;         // A certificate, as DER; empty for the system's.
  std::string secret;
};

// 256 random bits, in hexadecimal.
std::string NewSecret();

// The token in `file`, or if that is empty in HONE_TOKEN.
absl::StatusOr<Token> ReadToken(const std::string& file);

}  // namespace hone::access
