// A program as bytes, to travel between processes of one version of Hone.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace hone::ir {

// Equal programs give equal bytes, on any machine.
std::string Serialize(const Program& program);

// DataLoss if `bytes` are cut short or damaged.
absl::StatusOr<Program> Deserialize(std::string_view bytes);

}  // namespace hone::ir
