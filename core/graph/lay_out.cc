#include <algorithm>
#include <optional>
#include <ranges>

#include "core/graph/passes.h"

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
  if (!reduction.reduction || ir::ElementCount(reduction) != ir::ElementCount(stage))
    return std::nullopt;
  Shaping shaping(stage);
  const Variables whole = std::exchange(shaping.axes, {});
  std::vector<bool> taken(stage.rank());
  for (int n = 0; n < reduction.rank(); ++n) {
    ir::Linear index(read[n]);
    std::ranges::sort(index.terms, {}, &ir::Linear::Term::coefficient);
    std::vector<Digit>& digits = shaping.axes.emplace_back();
    int64_t extent = 1;
    for (const auto& [atom, coefficient] : index.terms) {
      if (atom->op != ir::Op::kVariable || coefficient != extent || taken[atom->id])
        return std::nullopt;
      taken[atom->id] = true;
      digits.insert(digits.begin(), whole[atom->id][0]);
      extent *= digits[0].extent;
    }
    if (digits.empty() || index.constant != 0 || reduction.axes[n].extent != extent)
      return std::nullopt;
  }
  if (CountDivisions(Reshape(stage, shaping)) > CountDivisions(stage)) return std::nullopt;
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
      return digits[0].extent > 0 && ir::Uses(one, digits[0].variable);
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
  if (!weights || !IsProduct(stage)) return;
  const auto features = [&](const std::vector<Digit>& digits) {
    // The phases of a transposed convolution move its weights too, but never alone.
    const bool moves = std::ranges::contains((*weights)->args, ir::Variable(digits[0].variable));
    return std::pair(moves ? digits[0].extent : 0, digits[0].variable);
  };
  const auto most = std::ranges::max_element(axes, {}, features);
  if (features(*most).first >= kFewestFeatures) std::rotate(most, most + 1, axes.end());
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
  if (!FollowOperand(rewriter, stage, shaping.axes) && choices.features_last)
    PutFeaturesLast(rewriter, stage, shaping.axes);
  return shaping;
}

}  // namespace

Flow LayOut(Flow flow, const Choices& choices) {
  return Rewriter::Run(std::move(flow), [&](Rewriter& rewriter, int, const ir::Stage& stage) {
    rewriter.Keep(stage, ChooseLayout(rewriter, stage, choices));
  });
}

}  // namespace hone::graph
