// Draws programs that are spelled as a model's are: a stage for each small operator.
#pragma once

#include <random>
#include <string>

namespace hone {

// A source like RandomKernel's, of reshapes, slices, concatenations, products, windows and so on.
std::string RandomModel(std::mt19937_64& random);

}  // namespace hone
