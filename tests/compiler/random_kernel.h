// Random kernels for property tests.
#pragma once

#include <random>
#include <string>

#include "core/language/language.h"

namespace hone {

// A valid source with one kernel, which takes about a millisecond to interpret. It has no
// dimensions but the open ones that it adds to `ranges`.
// The inputs that reference::MakeInputs draws for it pass its checks.
std::string RandomKernel(std::mt19937_64& random, language::Ranges* ranges = nullptr);

}  // namespace hone
