// The space and the plain schedule of a program on a GPU.
#pragma once

#include "core/rules/part.h"

namespace hone::rules {

std::unique_ptr<const Part> GpuSpace(const ir::Program& program, const target::Target& target);

absl::StatusOr<schedule::Schedule> PlainGpuSchedule(const ir::Program& program,
                                                    const target::Target& target);

}  // namespace hone::rules
