// Draws programs that are spelled as a model's are: a stage for each small operator.
#pragma once

#include <random>
#include <string>

#include "core/language/language.h"

namespace hone {

// A source like RandomKernel's, of reshapes, slices, concatenations, products, windows and so on.
std::string RandomModel(std::mt19937_64& random);

// The same with one to three open dimensions, which it adds to `ranges`.
std::string RandomModel(std::mt19937_64& random, language::Ranges& ranges);

}  // namespace hone
