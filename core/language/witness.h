// Looks for proof that an index goes out of range.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/language/scope.h"

namespace hone::language {

// A place in `scope` at which `index` is outside [0, extent), in words that follow "the index":
// "is 8 when N = 8, i = 7". Data is taken to be valid where it can be. The search spends `budget`,
// in expression nodes, and gives up when none is left.
std::optional<std::string> FindWitness(const ir::Expr& index, const ir::Expr& extent,
                                       const Scope& scope,
                                       absl::Span<const ir::Dimension> dimensions, int64_t& budget);

}  // namespace hone::language
