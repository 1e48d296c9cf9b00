// The stages of a cluster as one block sees them, when it takes a band of rows through them all.
#pragma once

#include <optional>

#include "core/rules/gpu/product_tile.h"

namespace hone::rules {

struct BandMember {
  Pattern stage;
  int row;                     // Its axis that runs down the band.
  std::vector<int64_t> sizes;  // Of each variable within a block; the row's is left at 1.
  Loops free;                  // Its other axes that have several steps there.
  bool sliced = false;         // It is computed anew for each slice.
  bool inlined = false;        // It has one element for each row, and readers work that out.
  std::optional<MatrixProduct> product;  // That it is the last stage of.

  int64_t width() const;  // Its elements in one row.
};

// A tensor from outside that several members read element by element.
struct BandInput {
  int tensor;
  std::vector<int64_t> readers;
  int row;
  Loops free;
  int64_t width;
  int bytes;
};

struct Band {
  // None unless each stage reads just its own rows of those before it.
  static std::optional<Band> Of(const ir::Program& program, const Cluster& cluster,
                                const target::Target& target);

  std::vector<BandMember> members;  // Readers first. The first is stored, and has the blocks.
  std::vector<BandInput> inputs;
  double others = 1;  // The steps of the cluster's other axes, each of which has its own blocks.
  int sliced_stage = -1;  // Whose reduction has the others computed a slice at a time, if any.
  int64_t slices = 1;
  bool has_products = false;
};

}  // namespace hone::rules
