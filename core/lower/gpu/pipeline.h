// Computes a loop's shared tiles some iterations before they are read, into buffers that take
// turns. A plain copy is asynchronous. Any other tile waits in registers while the loop's body
// runs.
#pragma once

#include "core/lower/flatten.h"

namespace hone::lower {

// For a loop that is not pipelined, it changes nothing.
class Pipeline {
 public:
  Pipeline(const Context& context, int host, const PlannedLoop& loop);

  // Takes the code of a stage that starts the loop's body, if it can run ahead; else returns it.
  Block Take(int stage, Block code);

  // `loop`, which lacks the code that was taken, with that put back.
  Block Apply(Statement loop);

 private:
  bool CanRunAhead(int stage) const;

  const Context& context_;
  const PlannedLoop& loop_;
  int64_t depth_ = 0;
  std::vector<int> buffers_;
  Block whole_;   // For the first iterations, which have nothing to overlap with.
  Block before_;  // The rest of the body runs between these two.
  Block after_;
};

}  // namespace hone::lower
