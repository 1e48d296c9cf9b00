// The element types of tensors and expressions.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace hone::ir {

enum class Type : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
};

struct TypeInfo {
  std::string_view name;  // As the language spells it.
  int bytes;
  uint8_t dlpack_code;
};

// Indexed by Type.
inline constexpr std::array<TypeInfo, 13> kTypes = {{
    {"bool", 1, 6},
    {"i8", 1, 0},
    {"i16", 2, 0},
    {"i32", 4, 0},
    {"i64", 8, 0},
    {"u8", 1, 1},
    {"u16", 2, 1},
    {"u32", 4, 1},
    {"u64", 8, 1},
    {"f16", 2, 2},
    {"bf16", 2, 4},
    {"f32", 4, 2},
    {"f64", 8, 2},
}};

constexpr const TypeInfo& Info(Type type) { return kTypes[static_cast<int>(type)]; }
constexpr std::string_view Name(Type type) { return Info(type).name; }
constexpr int Bytes(Type type) { return Info(type).bytes; }
constexpr int Bits(Type type) { return 8 * Bytes(type); }
constexpr bool IsSigned(Type type) { return type >= Type::kI8 && type <= Type::kI64; }
constexpr bool IsUnsigned(Type type) { return type >= Type::kU8 && type <= Type::kU64; }
constexpr bool IsInteger(Type type) { return IsSigned(type) || IsUnsigned(type); }
constexpr bool IsFloat(Type type) { return type >= Type::kF16; }
constexpr bool IsHalf(Type type) { return type == Type::kF16 || type == Type::kBF16; }

// `value` wrapped to an integer type's width, then sign- or zero-extended.
constexpr int64_t Wrap(Type type, int64_t value) {
  const int spare = 64 - Bits(type);
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return IsSigned(type) ? static_cast<int64_t>(high) >> spare : static_cast<int64_t>(high >> spare);
}

}  // namespace hone::ir
