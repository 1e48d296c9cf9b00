// Draws kernels that are large enough for a GPU's families to tile.
#pragma once

#include <random>
#include <string>

#include "core/language/language.h"

namespace hone {

// A matrix product in any layout and type, attention, a normalisation of rows or columns, or a
// permutation.
std::string RandomProduct(std::mt19937_64& random, language::Ranges* ranges = nullptr);

}  // namespace hone
