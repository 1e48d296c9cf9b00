// Writes the C header that goes with an exported library.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "core/target/target.h"

namespace hone::runtime {

// InvalidArgument unless `name` can be a library's: a C identifier of at most 128 characters
// that clashes with nothing in the C library.
absl::Status CheckLibraryName(std::string_view name);

// The text of NAME.h for a library that was compiled from `program` for `isa`. It checks `name`
// too.
absl::StatusOr<std::string> Header(std::string_view name, const ir::Program& program,
                                   target::Isa isa);

}  // namespace hone::runtime
