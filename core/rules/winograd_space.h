// The schedules of a convolution and its epilogue by Winograd's algorithm.
#pragma once

#include <memory>

#include "core/rules/fusion.h"
#include "core/rules/part.h"
#include "core/rules/traffic.h"

namespace hone::rules {

// Null unless `group` is a convolution with a constant filter and enough channels to gain by it.
std::unique_ptr<const Part> WinogradSpace(const ir::Program& program, const Group& group,
                                          const target::Target& target, int threads,
                                          const Memory& memory);

}  // namespace hone::rules
