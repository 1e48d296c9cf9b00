// A program's identity: what it computes, whatever its author called things.
#pragma once

#include <string>
#include <string_view>

#include "core/ir/program.h"

namespace hone::ir {

// The same stages under the same ids. Stage n is named `tn`, each stage's variable n `an`, and open
// dimension 0 `n0`; the program's name and the checks' messages are empty.
Program Anonymize(Program program);

// The SHA-256 of the anonymous program.
std::string CanonicalHash(const Program& program);

// 64 lower-case digits.
std::string Sha256Hex(std::string_view bytes);

}  // namespace hone::ir
