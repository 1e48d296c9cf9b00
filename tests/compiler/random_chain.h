// Draws kernels whose stages fuse through their reductions.
#pragma once

#include <random>
#include <string>

#include "core/language/language.h"

namespace hone {

// Attention, a reduction of a product, two products with one epilogue, or a chain of windows.
std::string RandomChain(std::mt19937_64& random, language::Ranges* ranges = nullptr);

}  // namespace hone
