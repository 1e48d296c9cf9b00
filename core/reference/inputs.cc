#include "core/reference/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/reference/checker.h"
#include "core/reference/evaluator.h"
#include "core/reference/input_uses.h"
#include "core/reference/sample.h"

namespace hone::reference {
namespace {

using ir::Op;
using ir::Type;

// In expression nodes.
constexpr int64_t kProbeWork = 1'000'000;
constexpr int64_t kMaxProbeWork = 100'000'000;

// SplitMix64: the standard engines are several times slower.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t operator()() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

 private:
  uint64_t state_;
};

// Values to draw. The sizes of floats keep away from zero, so that quotients stay moderate.
struct Style {
  bool negative;
  double least;
  double most;
  int64_t largest_integer = std::numeric_limits<int64_t>::max();
};

// Its integers are 0 and 1, whose sums and offsets are nearly always valid as indices.
constexpr Style kLikeMasks = {false, 1.0 / 16, 1, 1};

// In order of preference: each later one tells less, and is valid for more programs.
constexpr auto kStyles = std::to_array<Style>({
    {true, 1.0 / 16, 1},
    {false, 1.0 / 16, 1},
    {false, 1, 2},
    {false, 1.0 / 64, 0.25, 3},
    kLikeMasks,
    {false, 1.0 / 1024, 1.0 / 64, 0},
});

// So that a long product neither vanishes nor overflows.
constexpr Style kNearOne = {true, 15.0 / 16, 17.0 / 16};

void DrawFloats(Tensor& tensor, const Style& style, Random& random) {
  const int64_t count = tensor.view().size();
  for (int64_t offset = 0; offset < count; ++offset) {
    const uint64_t bits = random();
    const double size = style.least + (style.most - style.least) * 0x1p-53 *
                                          static_cast<double>(static_cast<int64_t>(bits >> 11));
    Store(tensor, offset, ir::FromReal(size) | static_cast<int64_t>((bits & style.negative) << 63));
  }
}

void DrawInRange(Tensor& tensor, ir::Interval range, bool ascending, Random& random) {
  const int64_t count = tensor.view().size();
  const auto draw = [&] {
    return range.min + static_cast<int64_t>(random() % (range.max - range.min + 1));
  };
  std::vector<int64_t> sorted(ascending ? count : 0);
  std::ranges::generate(sorted, draw);
  std::ranges::sort(sorted);
  for (int64_t offset = 0; offset < count; ++offset)
    Store(tensor, offset, ascending ? sorted[offset] : draw());
}

void DrawIntegers(Tensor& tensor, const InputUse& use, const Style& style, Random& random) {
  const Type type = tensor.type;
  if (use.range || type == Type::kBool || !style.negative) {
    ir::Interval range = use.range.value_or(ir::Interval{0, type == Type::kBool ? 1 : 127});
    range.max = range.min + std::min(range.max - range.min, style.largest_integer);
    return DrawInRange(tensor, range, use.ascending, random);
  }
  if (use.bits || Bytes(type) == 1) {
    for (size_t at = 0; at < tensor.bytes.size(); at += sizeof(uint64_t)) {
      const uint64_t bits = random();
      std::memcpy(&tensor.bytes[at], &bits, std::min(sizeof(bits), tensor.bytes.size() - at));
    }
    return;
  }
  // 4 to 16 bits wide: small values meet each other and the indices, and large ones tell apart.
  const int64_t count = tensor.view().size();
  for (int64_t offset = 0; offset < count; ++offset) {
    const uint64_t bits = random();
    const uint64_t shift = 48 + 4 * (bits % 4);
    Store(
        tensor, offset,
        IsSigned(type) ? static_cast<int64_t>(bits) >> shift : static_cast<int64_t>(bits >> shift));
  }
}

bool MayGiveNaN(const ir::Program& program) {
  bool found = false;
  for (const ir::Stage& stage : program.stages) {
    ForEachExpr(stage, [&](const ir::Expr& expr) {
      found = found || Contains(expr, [](const ir::Expr& node) {
                return node->op == Op::kLog || node->op == Op::kSqrt || node->op == Op::kPow;
              });
    });
  }
  return found;
}

// The share of the outputs that is NaN, or 2 if the call fails.
double Badness(const ir::Program& program, absl::Span<const Tensor> inputs) {
  Evaluator evaluator(program, Views(inputs), kMaxProbeWork);
  // A sample could miss the one bad index.
  if (!program.checks.empty() && Checker::IsSmall(program) && !evaluator.Outputs().ok()) return 2;
  const std::vector<int> outputs = OutputIds(program);
  double share = 0;
  for (int id : outputs) {
    const auto samples = Sample(evaluator, program, id, 0, kProbeWork);
    if (absl::IsResourceExhausted(samples.status())) break;
    if (!samples.ok()) return 2;
    if (!IsFloat(program.stages[id].types[0])) continue;
    const auto nans = std::ranges::count_if(
        *samples, [](const Sampled& sample) { return std::isnan(ir::ToReal(sample.value)); });
    share += static_cast<double>(nans) / static_cast<double>(samples->size() * outputs.size());
  }
  return share;
}

}  // namespace

std::vector<Tensor> MakeInputs(const ir::Program& program, uint64_t seed,
                               std::map<std::string, Tensor> supplied) {
  const std::vector<int> ids = InputIds(program);
  std::vector<Tensor> inputs;
  std::vector<size_t> drawn;
  for (int id : ids) {
    const auto given = supplied.find(program.stages[id].name);
    if (given == supplied.end()) drawn.push_back(inputs.size());
    inputs.push_back(given == supplied.end() ? Zeros(program.stages[id])
                                             : std::move(given->second));
  }
  if (drawn.empty()) return inputs;

  const std::vector<InputUse> uses = FindInputUses(program);
  const auto draw = [&](const Style& style) {
    Random random(Random{seed}());
    for (size_t n : drawn) {
      if (IsFloat(inputs[n].type)) {
        DrawFloats(inputs[n], style, random);
      } else {
        DrawIntegers(inputs[n], uses[ids[n]], style, random);
      }
    }
  };
  std::array styles = kStyles;
  if (std::ranges::any_of(program.stages, [](const ir::Stage& stage) {
        return stage.reduction && stage.reduction->combiner[0]->op == Op::kMul &&
               IsFloat(stage.types[0]);
      }))
    styles[0] = kNearOne;

  // A model's weights are not at hand.
  const auto is_input = [](const ir::Stage& stage) {
    return stage.role <= ir::Role::kConstantInput;
  };
  const bool complete = std::ranges::count_if(program.stages, is_input) == ids.size();
  if (!complete && !program.checks.empty()) {
    draw(kLikeMasks);
    return inputs;
  }
  const bool probe = complete && (!program.checks.empty() || MayGiveNaN(program)) &&
                     CheckFit(program, ids, Views(inputs)).ok();
  std::array<double, kStyles.size()> badness;
  for (size_t n = 0; n < styles.size(); ++n) {
    draw(styles[n]);
    badness[n] = probe ? Badness(program, inputs) : 0;
    if (badness[n] == 0) return inputs;
  }
  // A few NaNs are a smaller loss than inputs that tell little apart.
  const double enough = std::ranges::min(badness) + 0.25;
  draw(styles[std::ranges::find_if(badness, [&](double bad) { return bad <= enough; }) -
              badness.begin()]);
  return inputs;
}

}  // namespace hone::reference
