#include "access/token.h"

#include <openssl/rand.h>
#include <openssl/x509.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace hone::access {
namespace {

constexpr char kPrefix[] = "hone";
constexpr size_t kSecretBytes = 32;
constexpr size_t kLongestToken = 16 << 10;

bool IsCertificate(const std::string& der) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(der.data());
  X509* certificate = d2i_X509(nullptr, &bytes, std::ssize(der));
  X509_free(certificate);
  return certificate != nullptr;
}

}  // namespace

absl::StatusOr<Token> Token::Parse(const std::string& text) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")), ':');
  Token token;
  if (parts.size() != 4 || parts[0] != kPrefix || !absl::Base64Unescape(parts[2], &token.root) ||
      (!token.root.empty() && !IsCertificate(token.root)) || parts[3].size() != 2 * kSecretBytes ||
      !std::ranges::all_of(parts[3], absl::ascii_isxdigit)) {
    return absl::InvalidArgumentError(
        "does not hold a whole token, as `hone token create` prints it");
  }
  token.server_name = parts[1];
  token.secret = parts[3];
  return token;
}

std::string Token::Text() const {
  return absl::StrCat(kPrefix, ":", server_name, ":", absl::Base64Escape(root), ":", secret);
}

std::string NewSecret() {
  unsigned char bytes[kSecretBytes];
  if (RAND_bytes(bytes, sizeof(bytes)) != 1) std::abort();
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes), sizeof(bytes)});
}

absl::StatusOr<Token> ReadToken(const std::string& file) {
  std::string text;
  if (file.starts_with(absl::StrCat(kPrefix, ":"))) {
    return absl::InvalidArgumentError("--token-file takes a file's name, not the token itself");
  }
  if (!file.empty()) {
    std::ifstream stream(file, std::ios::binary);
    text.resize(kLongestToken);
    text.resize(stream.read(text.data(), std::ssize(text)).gcount());
    if (!stream.eof() && text.empty()) {
      const char* reason = std::strerror(errno);
      return absl::InvalidArgumentError(absl::StrCat("cannot read ", file, ": ", reason));
    }
  } else if (const char* variable = std::getenv("HONE_TOKEN"); variable && *variable != '\0') {
    text = variable;
  } else {
    return absl::InvalidArgumentError(
        "a farm needs a token: give --token-file or HONE_TOKEN. `hone token create` makes one");
  }
  absl::StatusOr<Token> token = Token::Parse(text);
  if (token.ok()) return token;
  return absl::InvalidArgumentError(
      absl::StrCat(file.empty() ? "HONE_TOKEN" : file, " ", token.status().message()));
}

}  // namespace hone::access
