// The instructions that sum products of narrow integers, exactly, into 32-bit lanes.
#pragma once

#include <cstdint>
#include <optional>

#include "core/ir/type.h"
#include "core/target/target.h"

namespace hone::target {

struct DotProduct {
  // One that takes both signs has the unsigned operand first.
  enum class Instruction : uint8_t {
    kVpdpbusd,
    kVpdpwssd,
    kVpmaddwd,  // Then an addition.
    kSdot,
    kUdot,
    kUsdot,
    kBiasedUdot,  // a × b as a × (b + 128) - a × 128.
    kSmlal,
  };

  Instruction instruction;
  // The operands' types. It is fastest where each is stored so, with a lane's terms side by side.
  ir::Type left;
  ir::Type right;
  int terms;          // How many products it adds to each lane.
  uint32_t features;  // What it needs beyond the Isa.
};

// The fastest instruction of `target` that holds every value of both types, with its operands in
// the order given. There is one on every target for any pair of u8, i8 and i16, and for no other.
std::optional<DotProduct> FindDotProduct(const Target& target, ir::Type left, ir::Type right);

}  // namespace hone::target
