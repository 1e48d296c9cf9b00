#include "core/search/search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <set>

#include "core/search/pace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hone::search {
namespace {

using ::testing::ElementsAre;

// Each parameter takes 0 to `values` - 1. The default is all zeros, and the estimate knows nothing.
Terrain Grid(int parameters, int values) {
  Terrain terrain{.starts = {Point(parameters)},
                  .estimate = [](const Point&) { return 1.0; },
                  .live = [](const Point&, int) { return true; }};
  for (int n = 0; n < parameters; ++n) {
    terrain.parameters.push_back({"p" + std::to_string(n), std::vector<int64_t>(values)});
    std::vector<int64_t>& list = terrain.parameters.back().values;
    std::iota(list.begin(), list.end(), 0);
  }
  return terrain;
}

// Least, at 1, where parameter n is n % 4.
double Bowl(const Point& point) {
  double seconds = 1;
  for (int n = 0; n < point.size(); ++n) seconds *= 1 + 0.1 * std::abs(point[n] - n % 4);
  return seconds;
}

// Tries points in batches of 8, each with the leader as its yardstick, and returns them. A record
// is a position in the result.
std::vector<Point> Drive(
    Search& search, int trials, const std::function<std::optional<double>(const Point&)>& measure,
    const std::function<void()>& before_batch = [] {}) {
  std::vector<Point> tried;
  for (bool more = true; more && tried.size() < trials;) {
    const int64_t batch = tried.size();
    while (more && tried.size() < batch + (batch == 0 ? 1 : 8)) {
      const std::optional<Point> point = search.Next();
      more = point.has_value();
      if (!more) break;
      tried.push_back(*point);
      search.IsNewCode(search.terrain().Print(*point));
    }
    before_batch();
    const std::vector<int64_t> ranking = search.Ranking();
    const auto leader =
        std::ranges::find_if(ranking, [&](int64_t record) { return record < batch; });
    if (leader != ranking.end()) {
      search.Observe(tried[*leader], {*leader, measure(tried[*leader]), batch});
    }
    for (int64_t record = batch; record < tried.size(); ++record) {
      search.Observe(tried[record], {record, measure(tried[record]), batch});
    }
  }
  return tried;
}

// Parameter 0 chooses a variant, and each variant has `each` of the others.
Terrain Variants(int variants, int each, int values) {
  Terrain terrain = Grid(1 + variants * each, values);
  terrain.parameters[0].values.resize(variants);
  terrain.live = [each](const Point& point, int n) { return n == 0 || (n - 1) / each == point[0]; };
  for (int variant = 1; variant < variants; ++variant) {
    terrain.starts.emplace_back(terrain.starts[0].size())[0] = variant;
  }
  return terrain;
}

TEST(Search, ASpaceOfOnePointEndsAtOnce) {
  for (const int parameters : {0, 3}) {
    Search search(Grid(parameters, 1), 0);
    EXPECT_THAT(Drive(search, 100, Bowl), ElementsAre(Point(parameters)));
  }
}

TEST(Search, TriesTheDefaultThenSuggestionsThenStarts) {
  Terrain terrain = Grid(2, 9);
  terrain.starts = {{0, 0}, {4, 4}, {8, 8}};
  Search search(terrain, 0);
  search.Suggest({7, 1});
  search.Suggest({0, 0});
  std::vector<Point> tried = Drive(search, 4, Bowl);
  tried.resize(4);
  EXPECT_THAT(tried, ElementsAre(Point{0, 0}, Point{7, 1}, Point{4, 4}, Point{8, 8}));
}

TEST(Search, TriesEverySensiblePointOfASmallSpaceOnce) {
  Terrain terrain = Grid(4, 4);
  terrain.estimate = [](const Point& point) {
    return point[0] == 3 ? std::numeric_limits<double>::infinity() : 1 + 10.0 * point[1];
  };
  Search search(terrain, 1);
  const std::vector<Point> tried = Drive(search, 1000, Bowl);
  EXPECT_EQ(tried.size(), 3 * 4 * 4 * 4);
  EXPECT_EQ(std::set(tried.begin(), tried.end()).size(), tried.size());
}

TEST(Search, GivesUpOnAHugeSpaceThatHoldsFewPrograms) {
  Search search(Grid(30, 4), 1);
  int programs = 0;
  int proposals = 0;
  while (const std::optional<Point> point = search.Next()) {
    ASSERT_LT(++proposals, 10000);
    if (search.IsNewCode(std::to_string((*point)[0] * 4 + (*point)[1]))) {
      search.Observe(*point, {++programs, Bowl({(*point)[0], (*point)[1]}), 0});
    }
  }
  EXPECT_EQ(programs, 16);
}

TEST(Search, NeverVariesAParameterThatHasNoEffect) {
  Search search(Variants(2, 2, 3), 0);
  EXPECT_EQ(Drive(search, 1000, Bowl).size(), 2 * 3 * 3);
}

TEST(Search, TriesEachVariantEarlyHoweverPoorItsEstimate) {
  Terrain terrain = Variants(2, 8, 4);
  terrain.estimate = [](const Point& point) { return 1.0 + 9 * point[0]; };
  for (int n = 1; n <= 8; ++n) {
    terrain.starts.insert(terrain.starts.begin() + 1, terrain.starts[0])->at(n) = 1;
  }
  Search search(terrain, 0);
  EXPECT_THAT(Drive(search, 9, Bowl), testing::Contains(terrain.starts.back()));
}

TEST(Search, FindsTheFewParametersThatMatterAmongManyThoughTheEstimateIsWrong) {
  const auto measure = [](const Point& point) {
    return Bowl({0, point[11], point[22], point[33]});
  };
  Terrain terrain = Grid(40, 4);
  terrain.estimate = [](const Point& point) {
    return 1 + 0.05 * (point[11] + point[22] + point[33]);
  };
  for (uint64_t seed = 0; seed < 3; ++seed) {
    Search search(terrain, seed);
    const std::vector<Point> tried = Drive(search, 150, measure);
    EXPECT_LT(measure(tried[search.Finalists(1).at(0)]), 1.25) << "the default takes 1.72";
  }
}

TEST(Search, ASlowSpellDoesNotHideTheBest) {
  int batches = 0;
  Search search(Grid(6, 4), 0);
  const std::vector<Point> tried = Drive(
      search, 90, [&](const Point& point) { return Bowl(point) * (batches > 2 ? 3 : 1); },
      [&] { ++batches; });
  EXPECT_EQ(Bowl(tried[search.Finalists(1).at(0)]), 1);
}

TEST(Search, FindsTheBestOfAMillionPointsInAHundredOrSoTrials) {
  for (uint64_t seed = 0; seed < 5; ++seed) {
    Search search(Grid(10, 4), seed);
    const std::vector<Point> tried = Drive(search, 120, Bowl);
    EXPECT_EQ(Bowl(tried[search.Finalists(1).at(0)]), 1) << "seed " << seed;
  }
}

TEST(Search, EscapesAValleyThatNoSingleChangeLeaves) {
  const auto measure = [](const Point& point) {
    return point[0] == 1 && point[1] == 1 ? 0.5 : 1 + std::reduce(point.begin(), point.end());
  };
  Search search(Grid(8, 4), 3);
  const std::vector<Point> tried = Drive(search, 300, measure);
  EXPECT_EQ(measure(tried[search.Finalists(1).at(0)]), 0.5);
}

TEST(Search, UnderNoiseAFinalistIsNearlyTheBest) {
  for (uint64_t seed = 0; seed < 5; ++seed) {
    std::mt19937_64 random(seed);
    // A few percent of jitter, and a neighbour that doubles one time in six.
    const auto noisy = [&](const Point& point) {
      return Bowl(point) * (0.95 + (random() % 100) * 0.001) * (random() % 6 == 0 ? 2 : 1);
    };
    Search search(Grid(10, 4), seed);
    const std::vector<Point> tried = Drive(search, 200, noisy);
    double best = Bowl(tried[0]);
    for (const int64_t record : search.Finalists(6)) best = std::min(best, Bowl(tried[record]));
    EXPECT_LT(best, 1.15) << "seed " << seed << "; the default takes " << Bowl(tried[0]);
  }
}

TEST(Search, GoesOnAfterFailuresAndNeverMakesOneAFinalist) {
  Search search(Grid(4, 4), 0);
  const std::vector<Point> tried = Drive(search, 60, [](const Point& point) {
    return point[0] == 0 ? std::nullopt : std::optional(Bowl(point));
  });
  ASSERT_EQ(search.Finalists(5).size(), 5);
  for (const int64_t record : search.Finalists(5)) EXPECT_NE(tried[record][0], 0);
}

TEST(Search, ASeedDecidesTheProposals) {
  const auto run = [](uint64_t seed) {
    Search search(Grid(6, 5), seed);
    return Drive(search, 40, Bowl);
  };
  EXPECT_EQ(run(7), run(7));
  EXPECT_NE(run(7), run(8));
}

TEST(Search, ResumesFromWhatItRemembersWithoutRepeatingIt) {
  const Point known = {0, 1, 2, 3, 0, 1, 2, 2};
  Search search(Grid(8, 4), 0);
  search.Remember(Point(8), "default", {1000, Bowl(Point(8)), -1});
  search.Remember(known, "known", {1001, Bowl(known), -1});
  EXPECT_FALSE(search.IsNewCode("known"));
  const std::vector<Point> tried = Drive(search, 80, Bowl);
  EXPECT_EQ(tried[0], Point(8));
  EXPECT_LT(Bowl(tried[1]), Bowl(tried[0]));
  EXPECT_EQ(std::ranges::count(tried, known), 0);
  EXPECT_EQ(Bowl(tried[search.Finalists(1).at(0)]), 1);
  EXPECT_THAT(search.Ranking(), testing::Contains(1001));
}

TEST(Search, KnowsStepsThatItHasSeen) {
  Search search(Grid(1, 2), 0);
  const schedule::Step split{schedule::StepKind::kSplit, 2, {0, 8}};
  const schedule::Step other{schedule::StepKind::kSplit, 2, {0, 4}};
  EXPECT_TRUE(search.IsNewSteps({split, other}));
  EXPECT_TRUE(search.IsNewSteps({other, split}));
  EXPECT_FALSE(search.IsNewSteps({split, other}));
}

TEST(Search, EstimatesFewPointsOfASpaceWithThousandsOfParameters) {
  Terrain terrain = Grid(3000, 4);
  int estimates = 0;
  terrain.estimate = [&](const Point&) { return ++estimates, 1.0; };
  Search search(terrain, 0);
  const size_t trials = Drive(search, 30, Bowl).size();
  EXPECT_GE(trials, 30);
  EXPECT_LT(estimates, 3 * 3000);
}

TEST(Terrain, APrintedPointIsFoundAgainEvenInAChangedSpace) {
  Terrain terrain = Grid(3, 5);
  EXPECT_EQ(terrain.Print({4, 0, 2}), "p0=4,p1=0,p2=2");
  EXPECT_EQ(terrain.Nearest("p0=4,p1=0,p2=2"), (Point{4, 0, 2}));
  terrain.starts = {{1, 1, 1}};
  EXPECT_EQ(terrain.Nearest("gone=3,p2=64,p0=junk"), (Point{1, 1, 4}));
}

TEST(Terrain, OverlapIsTheShareOfParametersInCommon) {
  const Terrain terrain = Grid(3, 5);
  EXPECT_EQ(terrain.Overlap("p0=9,p1=9,p2=9"), 1);
  EXPECT_EQ(terrain.Overlap("p0=1,p1=1,other=1"), 0.5);
  EXPECT_EQ(terrain.Overlap(""), 0);
}

TEST(Pace, KeepsTheBudgetForShortAndLongKernels) {
  for (const double call : {25e-6, 50e-3}) {
    for (const double budget : {1.0, 10.0}) {
      const double trial = 0.015 + 3 * call;
      const double setup = 2 * call;
      Pace pace({.budget_seconds = budget}, 2);
      double elapsed = 0;
      while (const int size = pace.NextBatch(elapsed).size) {
        pace.Observe({size, size * trial, elapsed == 0 ? setup : 0, 0}, call, call);
        elapsed += size * trial;
      }
      const Pace::Final final = pace.PlanFinal(elapsed, /*use_up=*/true);
      EXPECT_NEAR(elapsed + final.allowance, budget, 0.05 * budget);
      EXPECT_GT(final.allowance, setup + (final.finalists + 1) * 3 * call);
      if (call < budget / 100) {
        EXPECT_GT(elapsed, 0.7 * budget);
      }
    }
  }
}

TEST(Pace, AGpusBatchesFillItsBuildersAndKeepTheBudget) {
  const Pace::GpuCosts costs = {.builders = 15, .build_seconds = 1.5, .check_seconds = 0.05};
  for (const double budget : {10.0, 30.0}) {
    Pace pace({.budget_seconds = budget}, 132);
    double elapsed = 0;
    std::vector<int> sizes;
    for (Pace::Batch batch; (batch = pace.NextBatch(elapsed)).size > 0;) {
      sizes.push_back(batch.size);
      const double waves = std::ceil(1.0 * batch.size / costs.builders);
      const double seconds = std::min(waves * costs.build_seconds + costs.check_seconds,
                                      batch.allowance.value_or(budget));
      pace.Observe({batch.size, seconds, 0, 0, costs}, 1e-3, 1e-3);
      elapsed += seconds;
    }
    EXPECT_GE(sizes.at(1), 2 * costs.builders);
    EXPECT_GT(elapsed, 0.6 * budget);
    EXPECT_GT(pace.PlanFinal(elapsed, /*use_up=*/true).allowance, costs.build_seconds);
  }
}

TEST(Pace, TrialsThatTakeSecondsToLoadLeaveTimeForTheFinalTiming) {
  const Pace::GpuCosts costs = {.builders = 2, .build_seconds = 0.05, .check_seconds = 2};
  Pace pace({.budget_seconds = 30}, 2);
  double elapsed = 0;
  while (const int size = pace.NextBatch(elapsed).size) {
    EXPECT_LE(size, 4);
    pace.Observe({size, size * costs.check_seconds, 0, 0, costs}, 1e-3, 1e-3);
    elapsed += size * costs.check_seconds;
  }
  EXPECT_GT(elapsed, 15);
  EXPECT_GE(pace.PlanFinal(elapsed, /*use_up=*/true).allowance, 4 * costs.check_seconds);
}

TEST(Pace, ATinyBudgetStillTriesTheDefault) {
  Pace pace({.budget_seconds = 1e-3}, 2);
  EXPECT_EQ(pace.NextBatch(0).size, 1);
  pace.Observe({1, 0.02, 0.01, 0}, 1e-5, 1e-5);
  EXPECT_EQ(pace.NextBatch(0.02).size, 0);
  EXPECT_FALSE(pace.PlanFinal(0.02, /*use_up=*/true).fits);
}

TEST(Pace, ALimitOnTrialsAloneIsMetExactlyHoweverLongTheyTake) {
  Pace pace({.trials = 37}, 4);
  int trials = 0;
  while (const int size = pace.NextBatch(100.0 * trials).size) {
    pace.Observe({size, 100.0 * size, 0, 0}, 1, 1);
    trials += size;
  }
  EXPECT_EQ(trials, 37);
  EXPECT_TRUE(pace.OutOfTrials());
}

}  // namespace
}  // namespace hone::search
