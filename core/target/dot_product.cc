#include "core/target/dot_product.h"

#include <span>
#include <utility>

namespace hone::target {
namespace {

using enum DotProduct::Instruction;
using enum ir::Type;

// Fastest first. AVX2's vpmaddubsw is not here, since it saturates.
constexpr DotProduct kX86[] = {
    {kVpdpbusd, kU8, kI8, 4, kVnni},
    {kVpdpwssd, kI16, kI16, 2, kVnni},
    {kVpmaddwd, kI16, kI16, 2, 0},
};
constexpr DotProduct kArm[] = {
    {kSdot, kI8, kI8, 4, kDot},       {kUdot, kU8, kU8, 4, kDot}, {kUsdot, kU8, kI8, 4, kMixedDot},
    {kBiasedUdot, kU8, kI8, 4, kDot}, {kSmlal, kI16, kI16, 1, 0},
};

bool Holds(ir::Type operand, ir::Type given) {
  return operand == given || (operand == kI16 && (given == kU8 || given == kI8));
}

}  // namespace

std::optional<DotProduct> FindDotProduct(const Target& target, ir::Type left, ir::Type right) {
  using Table = std::span<const DotProduct>;
  for (DotProduct dot : target.isa == Isa::kNeon ? Table(kArm) : Table(kX86)) {
    if ((dot.features & ~target.features) != 0) continue;
    if (!Holds(dot.left, left)) std::swap(dot.left, dot.right);
    if (Holds(dot.left, left) && Holds(dot.right, right)) return dot;
  }
  return std::nullopt;
}

}  // namespace hone::target
