// What `tensorize` asks of a stage.
#pragma once

#include <array>
#include <optional>

#include "core/ir/program.h"

namespace hone::schedule {

// If `stage` is a 32-bit integer sum of a product, and the values of each factor fit u8, i8 or i16:
// the first of those that each fits.
std::optional<std::array<ir::Type, 2>> NarrowFactors(const ir::Stage& stage);

// If `stage` is an f32 sum of a product of two f16s or of two bf16s: their types.
std::optional<std::array<ir::Type, 2>> HalfFactors(const ir::Stage& stage);

// Whether `widen` applies to a copy of such elements.
bool CanWiden(ir::Type type);

}  // namespace hone::schedule
