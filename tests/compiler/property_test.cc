// Random kernels under random schedules must give the interpreter's result.
//
// Each test is one batch of draws. `--gtest_repeat=N` moves on to fresh draws each time round, and
// `--gtest_random_seed=N` skips the first N rounds.
#include <cmath>
#include <random>
#include <set>

#include "absl/strings/str_join.h"
#include "core/rules/space.h"
#include "core/schedule/syntax.h"
#include "core/schedule/text.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"
#include "tests/compiler/random_chain.h"
#include "tests/compiler/random_convolution.h"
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
  const std::vector<rules::Point> starts = space.Starts();
  rules::Point point = starts[random() % 2 * (random() % starts.size())];
  for (size_t changes = random() % 4 * point.size() / 2; changes > 0; --changes) {
    rules::Point next = point;
    const size_t n = random() % point.size();
    next[n] = space.parameters()[n]
                  .values[random() % std::min<size_t>(space.parameters()[n].values.size(), 8)];
    if (std::isfinite(space.Estimate(next))) point = next;
  }
  return space.Build(point);
}

struct Draw {
  explicit Draw(int number)
      : random(number),
        source(number % 7 == 0    ? RandomConvolution(random)
               : number % 11 == 0 ? RandomChain(random)
                                  : RandomKernel(random)),
        program(ProgramOf(source)),
        target(RunnableTargets()[std::max(number % 5 - 2, 0) % RunnableTargets().size()]),
        from_families(number % 3 == 0 ||
                      ((number % 7 == 0 || number % 11 == 0) && number % 3 == 1)),
        schedule(from_families ? FromFamilies(program, target, random)
                               : RandomSchedule(program, target, random)) {}

  std::mt19937_64 random;
  std::string source;
  ir::Program program;
  target::Target target;
  bool from_families;
  absl::StatusOr<schedule::Schedule> schedule;
};

class Property : public testing::TestWithParam<int> {};

TEST_P(Property, AnyLegalScheduleGivesTheInterpretersResult) {
  static int rounds[kBatches] = {};
  const int batch = (GTEST_FLAG_GET(random_seed) + rounds[GetParam()]++) * kBatches + GetParam();
  for (int number = batch * kDrawsPerBatch; number < (batch + 1) * kDrawsPerBatch; ++number) {
    const Draw draw(number);
    SCOPED_TRACE(absl::StrCat("draw ", number, " on ", draw.target.name, "\n", draw.source));
    EXPECT_TRUE(draw.schedule.ok()) << draw.schedule.status();
    if (!draw.schedule.ok()) continue;
    // What runs has been through the text, so that is tested too.
    const std::string text = schedule::Print(*draw.schedule);
    EXPECT_EQ(Discrepancy(ScheduleOf(draw.program, text), draw.target, number), "") << text;
  }
}

TEST(Draws, UseEveryStep) {
  std::set<std::string> unused;
  for (const schedule::Syntax& syntax : schedule::kSyntax) unused.insert(syntax.name);
  for (int number = 0; number < 5 * kBatches * kDrawsPerBatch && !unused.empty(); ++number) {
    const Draw draw(number);
    for (const schedule::Step& step : draw.schedule.value().steps())
      unused.erase(schedule::SyntaxOf(step.kind).name);
  }
  EXPECT_EQ(absl::StrJoin(unused, " "), "");
}

INSTANTIATE_TEST_SUITE_P(Batch, Property, testing::Range(0, kBatches));

}  // namespace
}  // namespace hone
