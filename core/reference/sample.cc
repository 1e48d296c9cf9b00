#include "core/reference/sample.h"

#include <algorithm>
#include <random>

#include "core/status/macros.h"

namespace hone::reference {
namespace {

constexpr int kMaxSamples = 1024;

int64_t DrawOffset(absl::Span<const int64_t> shape, int turn, std::mt19937_64& random) {
  const size_t edge = random() % std::max<size_t>(shape.size(), 1);
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t extent = shape[axis];
    int64_t step = 0;  // From one end.
    if (turn % 4 >= 2) {
      step = static_cast<int64_t>(random() % extent);
    } else if (axis == edge && turn % 8 != 0) {
      // Tails lie near the ends.
      step =
          static_cast<int64_t>(random() % (turn % 4 == 0 ? extent : std::min<int64_t>(extent, 32)));
    }
    offset = offset * extent + (random() % 2 == 0 ? step : extent - 1 - step);
  }
  return offset;
}

}  // namespace

absl::StatusOr<std::vector<Sampled>> Sample(Evaluator& evaluator, const ir::Program& program,
                                            int stage, uint64_t seed, int64_t work) {
  const std::vector<int64_t> shape = Shape(program.stages[stage]);
  const int64_t count = ElementCount(program.stages[stage]);
  const int64_t start = evaluator.work();
  std::mt19937_64 random(seed);
  std::vector<Sampled> samples;
  for (int turn = 0; turn < 2 || (turn < kMaxSamples && evaluator.work() - start < work); ++turn) {
    const int64_t offset = turn == 0 ? count - 1 : turn == 1 ? 0 : DrawOffset(shape, turn, random);
    HONE_ASSIGN_OR_RETURN(const ir::Scalar value, evaluator.Element(stage, offset));
    samples.push_back({offset, value});
  }
  return samples;
}

}  // namespace hone::reference
