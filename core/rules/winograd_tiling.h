// The loop nest around Winograd's stages:
//
//   for each band of tiles                   a task, unless the transformed data is shared
//     for each cache line of channels        copy with the channel innermost, transform each tile
//     for each block of features             a task, if the data was transformed beforehand
//       for each point                       a matrix product: tiles by channels by features
//       for each row of tiles                transform back, and write out through the epilogue
#pragma once

#include <cstdint>
#include <vector>

#include "core/rules/recorder.h"
#include "core/rules/tiling.h"
#include "core/schedule/convolution.h"

namespace hone::rules {

struct WinogradTiling {
  std::vector<int64_t> tiles;  // The outputs in one, along each window.
  int64_t band = 1;            // About how many tiles.
  int64_t shared = 0;          // Whether all the data is transformed first.
  int64_t panels = 1;          // In a block of features; each is as wide as the product's tile.
  Tiling product;
};

// The sizes that a tiling comes to.
struct WinogradGeometry {
  WinogradGeometry(const Group& group, const schedule::Convolution& convolution,
                   const WinogradTiling& tiling, const target::Target& target);

  // The same loops, in a call where the convolution's axes have these `extents`.
  WinogradGeometry At(absl::Span<const int64_t> extents) const;

  // An axis of the convolution that bands divide: one of the batch, or a window.
  struct Strip {
    int axis;
    int64_t unit = 1;  // The elements in one step.
    int64_t runs = 1;  // The tiles in one step.
    int64_t steps = 1;
    int64_t band = 1;  // The steps in one band.
  };

  std::vector<Strip> strips;  // The windows are last.
  std::vector<int> apart;     // The batch's axes along which the filter changes.
  size_t cut = 0;     // The strips after this one are whole in a band; those before have one step.
  size_t joined = 0;  // The first of the strips that run on in memory: `cut`, or the last open one.
  int64_t rows = 1;   // Of the product: a band's tiles along the strips from `joined` on.
  int64_t slabs = 1;  // Of so many rows, that a band has for the same weights.
  int64_t bands = 1;  // In all groups, and all of the batch.
  int lanes;
  int64_t line;   // The channels that are transformed together.
  int64_t panel;  // Features.
  int64_t block;
};

void WriteWinograd(Recorder& recorder, const Group& group, const schedule::Convolution& convolution,
                   const WinogradTiling& tiling, const target::Target& target, int threads);

}  // namespace hone::rules
