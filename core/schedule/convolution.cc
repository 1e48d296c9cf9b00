#include "core/schedule/convolution.h"

#include <algorithm>
#include <optional>

#include "core/ir/sizes.h"
#include "core/schedule/leaps.h"
#include "core/schedule/rewrites.h"
#include "core/schedule/schedule.h"

namespace hone::schedule {
namespace {

using ir::Expr;
using ir::Op;
using ir::Variable;

constexpr size_t kMaxWindows = 3;
constexpr int64_t kMaxTaps = 7;
constexpr int64_t kMaxPhases = 4;
constexpr int64_t kMaxStride = 4;
constexpr int64_t kMaxDilation = 1 << 12;
// The extent that a position is given, so that nothing is concluded from its true one.
constexpr int64_t kFar = int64_t{1} << 40;

// How many steps of the variable `unit` move some index of `data` as far as one step of `variable`
// does; 0 if that is no whole number.
int64_t StepsOf(const Expr& data, int variable, int unit) {
  int64_t found = 0;
  ir::Visit(data, [&](const Expr& node) {
    if (node->op != Op::kRead) return;
    for (const Expr& index : node->args) {
      const int64_t step = ir::Stride(index, variable).value_or(0);
      const int64_t each = ir::Stride(index, unit).value_or(0);
      if (step != 0 && each != 0 && ir::FloorMod(step, each) == 0) found = ir::FloorDiv(step, each);
    }
  });
  return found >= -kMaxDilation && found <= kMaxDilation ? found : 0;
}

class Finder {
 public:
  Finder(const ir::Stage& stage, const Expr& data, const Expr& filter)
      : stage_(stage), facts_(ir::FactsOf(stage)), next_variable_(stage.variable_count()) {
    found_.data = facts_.Simplify(data);
    found_.filter = facts_.Simplify(filter);
    for (int variable = 0; variable < stage.variable_count(); ++variable) {
      if (ExtentOf(variable) > 1) (variable < stage.rank() ? axes_ : terms_).push_back(variable);
    }
  }

  std::optional<Convolution> Run() && {
    for (int axis : std::vector(axes_)) {
      if (found_.windows.size() < kMaxWindows && TakeWindow(axis)) std::erase(axes_, axis);
    }
    if (found_.windows.empty() || terms_.size() != 1) return std::nullopt;
    found_.channel = terms_[0];
    JoinChannels();
    found_.batch = axes_;
    std::ranges::sort(axes_, {}, [&](int axis) { return std::pair(-ExtentOf(axis), axis); });
    if (std::ranges::none_of(axes_, [&](int axis) { return !IsOpen(axis) && TakeFeature(axis); }))
      return std::nullopt;
    std::erase(found_.batch, found_.feature);
    return std::move(found_);
  }

 private:
  int64_t ExtentOf(int variable) const { return ir::Largest(stage_.axis(variable).extent); }
  bool IsOpen(int axis) const { return ir::HasDimension(stage_.axes[axis].extent); }

  bool TakeWindow(int axis) {
    const Expr& extent = stage_.axes[axis].extent;
    for (int64_t phases = 1; phases <= kMaxPhases; ++phases) {
      if (!ir::Facts().Proves(ir::Equal(extent % phases, 0))) continue;
      for (int tap : terms_) {
        if (!TakeWindow({.axis = axis,
                         .tap = tap,
                         .phase = next_variable_,
                         .positions = ir::PiecesOf(extent, phases),
                         .taps = ExtentOf(tap),
                         .phases = phases}))
          continue;
        next_variable_ += 2;
        std::erase(terms_, tap);
        return true;
      }
    }
    return false;
  }

  bool TakeWindow(Window window) {
    ir::Facts facts = facts_;
    facts.Bind(window.axis, kFar);
    facts.Bind(window.phase, window.phases);
    const Expr position = Variable(window.axis);
    const Expr tap = Variable(window.tap);
    Expr data = found_.data;
    Expr filter = found_.filter;
    const auto replace = [&](int variable, const Expr& value) {
      for (Expr* factor : {&data, &filter})
        *factor = facts.Simplify(ir::Substitute(*factor, variable, value));
    };
    replace(window.axis, position * window.phases + Variable(window.phase));
    const int64_t stride = std::max<int64_t>(StepsOf(data, window.axis, window.tap), 1);
    const int64_t taps = std::exchange(window.taps, ir::CeilDiv(window.taps, stride));
    if (stride > kMaxStride || window.taps < 2 || window.taps > kMaxTaps) return false;
    const Expr offset = Variable(window.phase + 1);
    facts.Bind(offset->id, stride);
    replace(window.tap, tap * stride + offset);

    const int64_t dilation = StepsOf(data, window.tap, window.axis);
    window.dilation = std::abs(dilation);
    // With fewer positions, some of the data between the taps would never be read.
    if (dilation == 0 || facts.Bounds(window.positions).min < window.dilation ||
        (stride > 1 && dilation != 1))
      return false;
    if (dilation < 0) replace(window.tap, (window.taps - 1) - tap);
    if (ir::Uses(filter, window.axis)) return false;
    replace(window.axis, position - tap * window.dilation);
    if (ir::Uses(data, window.tap)) return false;

    // The last tile may overhang, and so may the last tap of a strided window.
    const Expr zero = ir::Zero(data->type);
    const Expr reach = (window.positions - 1) * stride + (taps - 1) * window.dilation;
    found_.data = ir::Select(ir::LessEqual(position * stride + offset, reach), data, zero);
    found_.filter = ir::Select(ir::Less(tap * stride + offset, taps), filter, zero);
    found_.windows.push_back(window);
    offsets_.emplace_back(offset->id, stride);
    facts_ = std::move(facts);
    return true;
  }

  // Makes the channel count the strides' offsets too, in the order that they have in the data.
  void JoinChannels() {
    const bool innermost = ir::Contains(found_.data, [&](const Expr& node) {
      return node->op == Op::kRead && !node->args.empty() &&
             ir::Uses(node->args.back(), found_.channel);
    });
    offsets_.emplace(innermost ? offsets_.end() : offsets_.begin(), found_.channel,
                     ExtentOf(found_.channel));
    std::vector<Expr> values = ir::Variables(0, next_variable_);
    found_.channels = 1;
    for (auto digit = offsets_.rbegin(); digit != offsets_.rend(); ++digit) {
      values[digit->first] = Variable(found_.channel) / found_.channels % digit->second;
      found_.channels *= digit->second;
    }
    facts_.Bind(found_.channel, found_.channels);
    for (Expr* factor : {&found_.data, &found_.filter}) *factor = ir::Substitute(*factor, values);
  }

  bool TakeFeature(int axis) {
    int64_t features = ExtentOf(axis);
    ir::Visit(found_.data, [&](const Expr& node) {
      if (node->op == Op::kDiv && node[0] == Variable(axis))
        features = ir::AsInteger(node[1]).value_or(0);
    });
    if (features < 2 || ExtentOf(axis) % features != 0) return false;
    const int group = next_variable_;
    ir::Facts facts = facts_;
    facts.Bind(group, ExtentOf(axis) / features);
    facts.Assume(ir::Less(Variable(axis), features));
    const auto grouped = [&](const Expr& factor) {
      return facts.Simplify(
          ir::Substitute(factor, axis, Variable(group) * features + Variable(axis)));
    };
    if (ir::Uses(grouped(found_.data), axis)) return false;
    found_.data = grouped(found_.data);
    found_.filter = grouped(found_.filter);
    found_.feature = axis;
    found_.group = group;
    found_.features = features;
    found_.groups = ExtentOf(axis) / features;
    return true;
  }

  const ir::Stage& stage_;
  ir::Facts facts_;
  int next_variable_;
  std::vector<int> axes_;  // The long axes and reduction's variables that have no part yet.
  std::vector<int> terms_;
  std::vector<std::pair<int, int64_t>> offsets_;  // Within each stride: a variable and its extent.
  Convolution found_{};
};

}  // namespace

absl::StatusOr<Convolution> FindConvolution(const ir::Program& program, int id) {
  const ir::Stage& stage = program.stages[id];
  const auto refuse = [&](const std::string& reason) {
    return Refusal("`", stage.name, "` cannot use Winograd's algorithm: ", reason);
  };
  const Expr& term = stage.values[0];
  if (!stage.reduction || !ir::IsFloatSum(*stage.reduction) || term->op != Op::kMul)
    return refuse("it is not a floating-point sum of products");
  if (ir::HasCheck(term)) return refuse("it checks an index at run time");
  for (int variable = 0; variable < stage.variable_count(); ++variable) {
    const Expr& given = stage.axis(variable).extent;
    const int64_t extent =
        variable < stage.rank() ? ir::Largest(given) : ir::AsInteger(given).value_or(0);
    if (extent < 1 || extent > kFar / kMaxDilation) return refuse("its extents are not fixed");
  }
  for (int side : {0, 1}) {
    std::optional<Convolution> found = Finder(stage, term[side], term[1 - side]).Run();
    if (!found) continue;
    // A plain sum of whole numbers, or of zeros, is exact in any order. Winograd's is not.
    if (ReachesLeap(program, id, [&](const Expr& node) { return node == term; }))
      return refuse(absl::StrCat("it ", kFeedsLeap));
    found->squashed = IsSquashed(program, id);
    return *std::move(found);
  }
  return refuse(
      "that takes one to three windows of 2 to 7 taps for each step of their stride, a sum over "
      "channels, and an axis that moves the filter alone");
}

}  // namespace hone::schedule
