// Links generated code with the runtime.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hone::worker {

enum class Architecture { kX86_64, kAarch64 };
enum class Runtime { kCpu, kGpu };

// The shared library. Any `weights` become `hone_weights`. Standard output is diverted meanwhile.
absl::StatusOr<std::string> Link(std::string_view object, std::string_view weights,
                                 Architecture architecture, Runtime runtime, std::string_view name);

}  // namespace hone::worker
