// The one shape of loop nest that every family fills in:
//
//   for each task                      a block of rows and columns, in one entry of the batch
//     for each block of the reduction
//       for each tile of the block
//         for each term
//           for each row, for each column of the tile     unrolled, in registers
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/rules/fusion.h"
#include "core/target/dot_product.h"

namespace hone::rules {

// The part that each of the main stage's variables plays; -1 for none. The rest are the batch.
struct Form {
  int row = -1;
  int column = -1;
  int along = -1;  // The reduction's variable that vectors run along; else they run along columns.
  // An axis that the blocks divide in place of the rows or columns, which then stay whole: an
  // image's height, where the tile runs along its width.
  int outer_row = -1;
  int outer_column = -1;
  int merged = 0;  // How many axes just outside the columns run on in memory, and join them.

  bool operator==(const Form&) const = default;
};

// Narrower integers are worked on in lanes of this size.
inline constexpr int64_t kLaneBytes = 4;

// Where a copy of an operand is made.
enum Staging : uint8_t { kInPlace, kForEachPanel, kForEachBlock, kWhole };

// The parameters of one group. They all have one type, so that a family can list those it varies.
struct Tiling {
  int64_t form = 0;
  int64_t rows = 1;
  int64_t columns = 1;  // In registers, if the vectors run along them.
  int64_t width = 1;    // Registers along the reduction, if the vectors run along that.
  int64_t unroll = 1;   // Of the reduction's innermost loops, in all.
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;
  int64_t depth_blocks = 1;
  int64_t rows_outer = 0;  // Whether a block's tiles go row by row.
  int64_t packs = 0;       // Whether to pack at all: constants whole, and the others as below.
  int64_t pack_columns = kInPlace;
  int64_t pack_rows = kInPlace;
  int64_t pad = kInPlace;
  int64_t prefetch = 0;   // How many terms ahead to fetch the operands that the vectors load.
  int64_t tensorize = 0;  // Whether to sum products of narrow integers several at a time.
  int64_t stream = 0;     // Whether to store past the caches.
  int64_t preload = 0;    // Whether the constants come from memory, and are fetched ahead.
  int64_t parallel = 0;
};

// What a group is to compute, and with what: all of its stage, or one band of a cluster.
struct Site {
  std::vector<int64_t> extents;  // Of the main stage's variables.
  int threads;
  bool banded = false;
};

// The sizes that a tiling comes to. They are indexed by the main stage's variables.
struct Geometry {
  Geometry(const Group& group, const Form& form, const Tiling& tiling, const Site& site,
           const target::Target& target);

  // The size of the tile along `variable`, which may be -1.
  int64_t TileAlong(int variable) const { return variable < 0 ? 1 : tile[variable]; }
  // The variable that the vectors run along, or -1.
  int vector() const { return form.along >= 0 ? form.along : form.column; }
  // Whether `access` differs within a tile along `variable`, which may be -1.
  bool Moves(const Access& access, int variable) const {
    return variable >= 0 && !access.motions[variable].StillWithin(tile[variable]);
  }
  // How many blocks the reduction has, and all the loops. One at an edge counts for the part it
  // has.
  double DepthBlocks() const;
  double Blocks() const;
  // Where `access` is packed, kInPlace if it is not; and the variable whose tiles the copy keeps
  // together, or -1.
  std::pair<Staging, int> PackingOf(const Access& access) const;
  // The stride of the vectors along `access`'s last dimension, if a copy could sort that by its
  // remainders, and so make them contiguous; else 1.
  int64_t PhasesOf(const Access& access) const;
  Staging PaddingOf(const Access& access) const;
  // Whether `access` is worth fetching a piece ahead.
  bool Preloads(const Access& access) const {
    constexpr int64_t kFewestBytes = 32 << 10;
    return tiling.preload != 0 && access.constant && access.by_term().stride != 0 &&
           access.innermost >= rank && access.elements * access.bytes >= kFewestBytes;
  }
  // Whether `access` is an operand of the dot product.
  bool Grouped(const Access& access) const {
    return grouped >= 0 && access.bytes <= 2 && access.motions[grouped].dimension >= 0;
  }
  // Whether a copy of `access` holds a wider type, which the tile would otherwise convert to.
  bool Widens(const Access& access) const;
  // The dimension along which a copy of `access` puts several elements side by side in each lane,
  // and how many; -1 if there is none.
  std::pair<int, int64_t> WordOf(const Access& access) const;

  Form form;
  Tiling tiling;
  int rank;
  int lanes;
  int depth = -1;    // The reduction's variable that is cut into blocks.
  int grouped = -1;  // The reduction's variable along which an instruction sums `terms` at once.
  int terms = 1;
  bool widens = false;
  using Sizes = absl::InlinedVector<int64_t, 12>;
  Sizes extents;
  Sizes block;
  Sizes tile;  // Along the reduction: what is unrolled or vectorised.
  int64_t tasks = 1;
  bool parallel;
};

}  // namespace hone::rules
