// What a library's `describe` returns.
#pragma once

#include <string>

#include "core/lower/loop_program.h"
#include "core/target/target.h"

namespace hone::emit {

// JSON, as docs/library.md gives it.
std::string Describe(const lower::LoopProgram& program, const target::Target& target, int threads);

}  // namespace hone::emit
