// Random kernels under random schedules must give the interpreter's result.
//
// Each test is one batch of draws. `--gtest_repeat=N` moves on to fresh draws each time round, and
// `--gtest_random_seed=N` skips the first N rounds.
#include <cmath>
#include <random>

#include "core/rules/space.h"
#include "core/schedule/text.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"
#include "tests/compiler/random_kernel.h"
#include "tests/compiler/random_schedule.h"

namespace hone {
namespace {

constexpr int kBatches = 8;
constexpr int kDrawsPerBatch = 50;

// The default, the plain schedule, or any other point that the search could send.
absl::StatusOr<schedule::Schedule> FromFamilies(const ir::Program& program,
                                                const target::Target& target,
                                                std::mt19937_64& random) {
  const int threads = 1 + random() % 3;
  if (random() % 8 == 0) return rules::PlainSchedule(program, target, threads);
  const rules::Space space(program, target, {.threads = threads});
  rules::Point point = space.Default();
  for (size_t changes = random() % 4 * point.size() / 2; changes > 0; --changes) {
    rules::Point next = point;
    const size_t n = random() % point.size();
    next[n] = space.parameters()[n]
                  .values[random() % std::min<size_t>(space.parameters()[n].values.size(), 8)];
    if (std::isfinite(space.Estimate(next))) point = next;
  }
  return space.Build(point);
}

class Property : public testing::TestWithParam<int> {};

TEST_P(Property, AnyLegalScheduleGivesTheInterpretersResult) {
  static int rounds[kBatches] = {};
  const int batch = (GTEST_FLAG_GET(random_seed) + rounds[GetParam()]++) * kBatches + GetParam();
  for (int draw = batch * kDrawsPerBatch; draw < (batch + 1) * kDrawsPerBatch; ++draw) {
    std::mt19937_64 random(draw);
    const std::string source = RandomKernel(random);
    const ir::Program program = ProgramOf(source);
    const target::Target& target =
        RunnableTargets()[std::max(draw % 5 - 2, 0) % RunnableTargets().size()];
    SCOPED_TRACE(absl::StrCat("draw ", draw, " on ", target.name, "\n", source));

    const absl::StatusOr<schedule::Schedule> drawn = draw % 3 == 0
                                                         ? FromFamilies(program, target, random)
                                                         : RandomSchedule(program, target, random);
    EXPECT_TRUE(drawn.ok()) << drawn.status();
    if (!drawn.ok()) continue;
    // What runs has been through the text, so that is tested too.
    const std::string text = schedule::Print(*drawn);
    EXPECT_EQ(Discrepancy(ScheduleOf(program, text), target, draw), "") << text;
  }
}

INSTANTIATE_TEST_SUITE_P(Batch, Property, testing::Range(0, kBatches));

}  // namespace
}  // namespace hone
