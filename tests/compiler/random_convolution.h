// Random convolutions of the kinds that networks have, with enough channels for every algorithm.
#pragma once

#include <random>
#include <string>

#include "core/language/language.h"

namespace hone {

std::string RandomConvolution(std::mt19937_64& random, language::Ranges* ranges = nullptr);

}  // namespace hone
