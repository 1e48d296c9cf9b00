// Random kernels for property tests.
#pragma once

#include <random>
#include <string>

namespace hone {

// A valid source with one kernel and no dimensions, which takes about a millisecond to interpret.
// The inputs that reference::MakeInputs draws for it pass its checks.
std::string RandomKernel(std::mt19937_64& random);

}  // namespace hone
