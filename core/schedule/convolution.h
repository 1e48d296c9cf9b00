// A sum, seen as a filter that slides over data: what Winograd's algorithm needs to know.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace hone::schedule {

// The stage's index along `axis` is position * phases + phase. There, tap r of the filter meets
// the data at position + r * dilation. Only a transposed convolution has several phases. A window
// of stride 2 is seen as one of stride 1, with half the taps and twice the channels.
struct Window {
  int axis;
  int tap;    // The reduction's variable.
  int phase;  // A variable after the stage's own.
  ir::Expr positions;
  int64_t taps;
  int64_t dilation = 1;
  int64_t phases = 1;
};

struct Convolution {
  // The two factors of a term. In `data`, a window's axis stands for position + r * dilation, and
  // past the last it is zero. In both, `feature` counts within its group.
  ir::Expr data;
  ir::Expr filter;
  std::vector<Window> windows;  // In the order of their axes.
  int channel;                  // The reduction's other variable.
  int feature;                  // The axis that moves the filter and not the data.
  int group;                    // A variable after the stage's own.
  int64_t channels;
  int64_t features;  // In each group.
  int64_t groups;
  std::vector<int> batch;  // The stage's other axes that have more than one element.
  bool squashed;           // IsSquashed.
};

// The error says why the algorithm does not apply to stage `id`.
absl::StatusOr<Convolution> FindConvolution(const ir::Program& program, int id);

}  // namespace hone::schedule
