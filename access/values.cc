#include "access/values.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace hone::access {
namespace {

constexpr size_t kLongestName = 64;

bool HasOnly(const std::string& text, const char* punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

// It is short enough to leave out the secret, should `text` be a token.
std::string Quoted(const std::string& text) {
  return absl::StrCat(" '", absl::CHexEscape(text.substr(0, kLongestName)), "'");
}

}  // namespace

absl::Status CheckAddress(const char* what, const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string host = text.substr(0, colon);
  const bool is_host = host.starts_with('[') && host.ends_with(']')
                           ? HasOnly(host.substr(1, host.size() - 2), ":.%")
                           : HasOnly(host, "._-") && host != "unix";
  if (int port = 0; colon != text.npos && is_host && HasOnly(text.substr(colon + 1), "") &&
                    absl::SimpleAtoi(text.substr(colon + 1), &port) && port <= 0xffff) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      what, Quoted(text), ": expected HOST:PORT, as in farm.example:7070 or [::1]:7070"));
}

absl::Status CheckName(const char* what, const std::string& name) {
  if (name.size() <= kLongestName && HasOnly(name, "._@-")) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, Quoted(name), " must be 1 to ", kLongestName,
                                                 " letters, digits and ._@-"));
}

absl::StatusOr<double> ParseTime(const char* what, const std::string& text) {
  double seconds = 0;
  if (absl::Duration duration; absl::ParseDuration(text, &duration)) {
    seconds = absl::ToDoubleSeconds(duration);
  } else if (!absl::SimpleAtod(text, &seconds)) {
    seconds = 0;
  }
  if (seconds > 0 && std::isfinite(seconds)) return seconds;
  return absl::InvalidArgumentError(
      absl::StrCat(what, " ", text, ": expected a time above zero, such as 10s, 500ms or 2m"));
}

}  // namespace hone::access
