// Text that a protocol buffer can hold.
#pragma once

#include <algorithm>
#include <string>

namespace hone::worker {

// A driver or a compiler may say anything, and a protocol buffer's string must be valid UTF-8.
inline std::string Printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c >= 0x80; }, '?');
  return text;
}

}  // namespace hone::worker
