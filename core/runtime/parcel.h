// A model's bitcode and its weights, as one string: a mark, the bitcode's length, the bitcode and
// the weights. LLVM would take seconds over weights that were constants in the bitcode.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace hone::runtime {

inline constexpr std::string_view kParcelMark = "HONEPRCL";

// The weights are to be appended.
inline std::string StartParcel(std::string_view bitcode) {
  const uint64_t size = bitcode.size();
  return std::string(kParcelMark)
      .append(reinterpret_cast<const char*>(&size), sizeof(size))
      .append(bitcode);
}

struct Parcel {
  // Takes plain bitcode too.
  explicit Parcel(std::string_view bytes) : bitcode(bytes) {
    uint64_t size = 0;
    if (!bytes.starts_with(kParcelMark) || bytes.size() < kParcelMark.size() + sizeof(size)) return;
    std::memcpy(&size, &bytes[kParcelMark.size()], sizeof(size));
    bytes.remove_prefix(kParcelMark.size() + sizeof(size));
    bitcode = bytes.substr(0, size);
    weights = bytes.substr(bitcode.size());
  }

  std::string_view bitcode;
  std::string_view weights;
};

}  // namespace hone::runtime
