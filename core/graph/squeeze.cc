#include "core/graph/passes.h"

namespace hone::graph {

Flow Squeeze(Flow flow) {
  return Rewriter::Run(std::move(flow), [](Rewriter& rewriter, int, const ir::Stage& stage) {
    const auto is_single = [](const std::vector<Digit>& digits) { return digits[0].extent == 1; };
    Shaping shaping(stage);
    std::erase_if(shaping.axes, is_single);
    // Only a reduction has several components.
    if (stage.types.size() == 1) std::erase_if(shaping.terms, is_single);
    rewriter.Keep(stage, shaping);
  });
}

}  // namespace hone::graph
