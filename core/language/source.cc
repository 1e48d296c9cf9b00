#include "core/language/source.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace hone::language {
namespace {

// How much of a line is shown on each side of the caret, and of an excerpt.
constexpr size_t kWidth = 120;

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t CharacterLength(std::string_view text) {
  const auto byte = [&](size_t n) { return static_cast<unsigned char>(text[n]); };
  if (byte(0) < 0x80) return absl::ascii_isprint(byte(0)) || byte(0) == '\t' || byte(0) == '\n';
  const size_t length = byte(0) >= 0xf0 ? 4 : byte(0) >= 0xe0 ? 3 : 2;
  if (byte(0) < 0xc2 || byte(0) > 0xf4 || text.size() < length) return 0;
  char32_t code = byte(0) & (0x7f >> length);
  for (size_t n = 1; n < length; ++n) {
    if ((byte(n) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(n) & 0x3f);
  }
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  return code < least || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    shown += length == 0 ? "?" : text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

}  // namespace

std::string Describe(const SourceError& error, std::string_view source,
                     std::string_view file_name) {
  if (error.place == nullptr) return Printable(absl::StrFormat("%s: %s", file_name, error.cause));
  const std::string_view earlier = source.substr(0, error.place - source.data());
  const std::string_view left = earlier.substr(earlier.find_last_of("\r\n") + 1);
  std::string_view right = source.substr(earlier.size());
  right = right.substr(0, right.find_first_of("\r\n"));

  // Only a comment holds more than ASCII, so each byte before a fault is one column.
  std::string line = left.size() > kWidth ? "..." : "";
  line += left.substr(left.size() - std::min(left.size(), kWidth));
  std::string indent = line;
  std::ranges::replace_if(indent, [](char c) { return c != '\t'; }, ' ');
  line += right.substr(0, kWidth);
  if (right.size() > kWidth) line += "...";
  return Printable(absl::StrFormat("%s:%d:%d: %s\n%s\n%s^", file_name,
                                   std::ranges::count(earlier, '\n') + 1, left.size() + 1,
                                   error.cause, line, indent));
}

std::string Excerpt(std::string_view text) {
  std::string line;
  bool comment = false;
  for (const char c : text) {
    comment = c == '#' || (comment && c != '\n' && c != '\r');
    if (line.size() == kWidth) return line + "...";
    if (!comment && !absl::ascii_isspace(c)) {
      line += c;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
  }
  return line;
}

}  // namespace hone::language
