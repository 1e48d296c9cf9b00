// The reference values of a few elements, for outputs that are too large to interpret.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/reference/evaluator.h"

namespace hone::reference {

struct Sampled {
  int64_t offset;
  ir::Scalar value;
};

// The last and the first element of `stage`; then corners, elements on edges and elements anywhere,
// in turn, until there are about a thousand or `work` expression nodes have been evaluated.
absl::StatusOr<std::vector<Sampled>> Sample(Evaluator& evaluator, const ir::Program& program,
                                            int stage, uint64_t seed, int64_t work);

}  // namespace hone::reference
