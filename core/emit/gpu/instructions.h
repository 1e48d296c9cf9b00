// The statements that only CUDA prints, as inline PTX.
#pragma once

#include <string>

#include "core/lower/loop_program.h"

namespace hone::emit {

// `to` and `from` are pointers. Nothing is read unless `condition` holds.
std::string PrintAsyncCopy(const std::string& to, const std::string& from,
                           const std::string& condition, int bytes);
std::string PrintLoadMatrix(const lower::Statement& load, const std::string& to,
                            const std::string& from);
// One line for each instruction.
std::vector<std::string> PrintMultiply(const lower::LoopProgram& program,
                                       const lower::Statement& multiply, const std::string& first);
// `operands` are pointers to their first elements.
std::string PrintGroupMultiply(const lower::LoopProgram& program, const lower::Statement& multiply,
                               const std::string& first,
                               const std::array<std::string, 2>& operands);
std::string PrintGroupWait(const lower::LoopProgram& program, const lower::Statement& wait);

}  // namespace hone::emit
