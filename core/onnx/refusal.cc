#include "core/onnx/refusal.h"

#include <bit>
#include <cstdint>
#include <utility>

#include "absl/strings/escaping.h"

namespace hone::onnx {

void RefuseWith(std::string message) { throw Refusal{std::move(message)}; }

bool IsPrintable(std::string_view text) {
  static constexpr uint32_t kLeast[] = {0x20, 0, 0xa0, 0x800, 0x10000};  // By leading ones.
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int ones = std::countl_one(lead);
    if (ones == 1 || ones > 4) return false;
    uint32_t code = lead & (0x7f >> ones);
    for (int n = 1; n < ones; ++n, ++at) {
      if (at == text.size() || (text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    const bool surrogate = code >= 0xd800 && code < 0xe000;
    if (code < kLeast[ones] || code == 0x7f || surrogate || code > 0x10ffff) return false;
  }
  return true;
}

std::string Printable(std::string_view text) {
  constexpr size_t kLongest = 256;
  const std::string start(text.substr(0, kLongest));
  return (IsPrintable(start) ? start : absl::CHexEscape(start)) +
         (text.size() > kLongest ? "..." : "");
}

}  // namespace hone::onnx
