// Text that is safe in a protocol buffer, a log and a terminal.
#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"

namespace hone {

// A driver, a compiler or another machine may say anything. This keeps plain ASCII, tabs and lines.
inline std::string Printable(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return !absl::ascii_isprint(c) && c != '\n' && c != '\t'; }, '?');
  return text;
}

}  // namespace hone
