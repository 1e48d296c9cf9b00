// How boxes of sizes lie to one another.
#pragma once

#include <optional>

#include "absl/types/span.h"
#include "core/ir/sizes.h"

namespace hone::server {

// The smallest sizes that both hold, if there are any.
std::optional<ir::Sizes> SharedSizes(const ir::Box& a, const ir::Box& b);

// Whether they overlap or touch, if only at a corner.
bool AreNeighbours(ir::Box a, const ir::Box& b);

// Sizes of `whole` that none of `boxes` holds, if there are any.
std::optional<ir::Sizes> MissedSizes(ir::Box whole, absl::Span<const ir::Box> boxes);

}  // namespace hone::server
