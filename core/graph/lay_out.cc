#include <algorithm>
#include <optional>
#include <ranges>

#include "core/graph/passes.h"
#include "core/ir/sizes.h"
#include "core/ir/work.h"

namespace hone::graph {
namespace {

using ir::Expr;
using Variables = std::vector<std::vector<Digit>>;

// Fewer features would leave most of a vector empty.
constexpr int64_t kFewestFeatures = 8;

// The shaping under which `stage` reads the reduction in `read` at its own indices, so that it can
// finish the reduction's tiles.
std::optional<Shaping> AsEpilogue(const ir::Program& program, const ir::Stage& stage,
                                  const Expr& read) {
  const ir::Stage& reduction = program.stages[read->id];
  if (!reduction.reduction || Elements(reduction) != Elements(stage)) return std::nullopt;
  Shaping shaping(stage);
  Variables untaken = std::exchange(shaping.axes, {});
  for (int n = 0; n < reduction.rank(); ++n) {
    std::vector<Digit>& digits = shaping.axes.emplace_back();
    Expr extent = 1;
    ir::Linear rest(read[n]);
    while (!rest.terms.empty()) {
      const auto next = std::ranges::find_if(untaken, [&](const std::vector<Digit>& axis) {
        return ir::OpenStride(read[n], axis[0].variable) == extent;
      });
      if (next == untaken.end()) return std::nullopt;
      digits.insert(digits.begin(), next->front());
      untaken.erase(next);
      rest.Add(ir::Variable(digits[0].variable) * extent, -1);
      extent = Times(digits[0].extent, extent);
    }
    if (digits.empty() || rest.constant != 0 || reduction.axes[n].extent != extent)
      return std::nullopt;
  }
  if (!untaken.empty() || CountDivisions(Reshape(stage, shaping)) > CountDivisions(stage))
    return std::nullopt;
  return shaping;
}

// The read of the largest tensor, among those that are constant or among the others.
std::optional<Expr> LargestRead(const Rewriter& rewriter, const ir::Stage& stage, bool constant,
                                absl::FunctionRef<bool(const Expr&)> suits) {
  std::vector<Expr> reads = ir::Reads(stage);
  std::erase_if(reads, [&](const Expr& read) {
    return rewriter.constant(read->id) != constant || !suits(read);
  });
  if (reads.empty()) return std::nullopt;
  return std::ranges::max(reads, {}, [&](const Expr& read) {
    return ir::ElementCount(rewriter.program().stages[read->id]);
  });
}

// Puts `variables` in the order that they have in an operand that they all move, if there is one.
bool FollowOperand(const Rewriter& rewriter, const ir::Stage& stage, Variables& variables) {
  const std::optional<Expr> read = LargestRead(rewriter, stage, false, [&](const Expr& one) {
    return std::ranges::all_of(variables, [&](const std::vector<Digit>& digits) {
      return digits[0].extent != 0 && ir::Uses(one, digits[0].variable);
    });
  });
  if (!read) return false;
  const auto position = [&](const std::vector<Digit>& digits) {
    const auto moves = [&](const Expr& index) { return ir::Uses(index, digits[0].variable); };
    return std::pair(std::ranges::find_last_if((*read)->args, moves).begin(), digits[0].variable);
  };
  std::ranges::sort(variables, {}, position);
  return true;
}

void PutFeaturesLast(const Rewriter& rewriter, const ir::Stage& stage, Variables& axes) {
  const auto weights = LargestRead(rewriter, stage, true, [](const Expr&) { return true; });
  if (!weights || !ir::IsProduct(stage)) return;
  const auto features = [&](const std::vector<Digit>& digits) {
    // The phases of a transposed convolution move its weights too, but never alone.
    const bool moves = std::ranges::contains((*weights)->args, ir::Variable(digits[0].variable));
    return std::pair(moves ? ir::Largest(digits[0].extent) : 0, digits[0].variable);
  };
  const auto most = std::ranges::max_element(axes, {}, features);
  if (features(*most).first >= kFewestFeatures) std::rotate(most, most + 1, axes.end());
}

// Attention's heads go outside its batch, so that the batch and the length are neighbours, and can
// be one axis of rows for the product that follows.
void GatherOpenAxes(const Rewriter& rewriter, const ir::Stage& stage, Variables& axes) {
  const auto is_weight = [&](int id) { return rewriter.constant(id); };
  if (!ir::IsProduct(stage) || std::ranges::any_of(ir::Producers(stage), is_weight)) return;
  const auto is_closed = [](const std::vector<Digit>& digits) {
    return !ir::HasDimension(digits[0].extent);
  };
  // The last two are the rows and the columns of each product.
  if (axes.size() > 3 && !is_closed(axes.end()[-2]))
    std::stable_partition(axes.begin(), axes.end() - 2, is_closed);
}

Shaping ChooseLayout(const Rewriter& rewriter, const ir::Stage& stage, const Choices& choices) {
  Shaping shaping(stage);
  if (!stage.computed() || rewriter.IsConstant(stage)) return shaping;
  FollowOperand(rewriter, stage, shaping.terms);
  if (stage.role == ir::Role::kOutput) return shaping;
  if (!stage.reduction) {
    std::vector<Expr> reads = ir::Reads(stage);
    std::ranges::sort(reads, std::greater(), [](const Expr& read) { return read->id; });
    for (const Expr& read : reads) {
      if (auto aligned = AsEpilogue(rewriter.program(), stage, read)) return *std::move(aligned);
    }
  }
  if (FollowOperand(rewriter, stage, shaping.axes)) return shaping;
  GatherOpenAxes(rewriter, stage, shaping.axes);
  if (choices.features_last) PutFeaturesLast(rewriter, stage, shaping.axes);
  return shaping;
}

}  // namespace

Flow LayOut(Flow flow, const Choices& choices) {
  return Rewriter::Run(std::move(flow), [&](Rewriter& rewriter, int, const ir::Stage& stage) {
    rewriter.Keep(stage, ChooseLayout(rewriter, stage, choices));
  });
}

}  // namespace hone::graph
