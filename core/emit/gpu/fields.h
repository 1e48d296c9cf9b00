// Narrow weights as floats. A field of bits that stays where it is, under the right exponent, is a
// float already, so one mask and one subtraction stand for a shift, a mask and a conversion.
#pragma once

#include <optional>
#include <string>

#include "core/lower/loop_program.h"

namespace hone::emit {

// `cast`, if it is f32(((byte >> n) & mask) - zero) of a byte that a thread holds with its
// neighbours.
std::optional<std::string> PrintField(const lower::LoopProgram& program, const ir::Expr& cast);

}  // namespace hone::emit
