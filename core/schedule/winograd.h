// Winograd's algorithm, as the stages that take the place of a convolution:
//
//   Y.data ──▶ Y.in ──▶ Y.in2 ─────────────┐
//                                          ├─▶ Y.product ──▶ Y.out ──▶ Y.out2 ──▶ Y
//   Y.filter ──▶ Y.weights ──▶ Y.weights2 ─┘
//
// There is one transform of each kind for each window. Each is a sum of a table's entry times the
// stage before it, in that order; the product's terms are data times weights. The last axis of
// every stage is the channel or the feature.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/schedule/convolution.h"

namespace hone::schedule {

// Whether there are transforms for tiles of these sizes, and they keep well within the language's
// bound on errors.
absl::Status CheckTiles(const Convolution& convolution, absl::Span<const int64_t> tiles);

// How many tiles cover one of the `dilation` interleaved runs of a window's positions.
ir::Expr TileCount(const Window& window, int64_t tile);

struct Replacement {
  std::vector<ir::Stage> stages;  // To be added in this order.
  ir::Expr value;                 // Of the convolution's own stage, which no longer reduces.
};

// `first` is the id that the first stage will have.
Replacement MakeWinograd(const ir::Stage& stage, const Convolution& convolution,
                         absl::Span<const int64_t> tiles, int first);

// Whether an axis of one of these stages runs over the points or the outputs of one tile, or over
// the tiles that a dilated window interleaves.
bool IsWithinTile(const ir::Axis& axis);

}  // namespace hone::schedule
