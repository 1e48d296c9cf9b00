// Which candidate to try next, and which to time again at the end.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "core/schedule/schedule.h"
#include "core/search/descent.h"
#include "core/search/terrain.h"

namespace hone::search {

struct Proposal {
  Point point;

  // Where it came from, for the search itself.
  int lineage = 0;
  std::optional<Move> move;
  double parent_seconds = 0;
};

// What trying a program showed.
struct Finding {
  int64_t record;                 // The caller's name for it.
  std::optional<double> seconds;  // None if it failed.
};

// Proposes the default, then suggested points, then the best starts. Every measured start founds a
// lineage. The leading lineages descend one parameter at a time and, once stuck, change several at
// once; now and then the other starts and random points found new ones. The same seed and findings
// give the same proposals.
class Search {
 public:
  Search(Terrain terrain, uint64_t seed);

  const Terrain& terrain() const { return terrain_; }

  // Before the first Next: a program that an earlier job measured in a comparable way. It is not
  // tried again, unless it is the default, and may lead a lineage or be a finalist.
  void Remember(const Point& point, const std::string& code_hash, const Finding& finding);

  // Before the first Next: a point that did well somewhere else.
  void Suggest(Point point);

  // A point that has not been proposed; none when the space has nothing new to give. Any number of
  // proposals may await their end, which is one call of Observe or Discard.
  std::optional<Proposal> Next();

  // Each is true once for each list of steps, or code. A proposal that fails either is discarded.
  bool IsNewSteps(absl::Span<const schedule::Step> steps);
  bool IsNewCode(const std::string& code_hash);

  void Observe(const Proposal& proposal, const Finding& finding);

  // The proposal was a duplicate or was refused.
  void Discard(const Proposal& proposal);

  // The records of at most `count` of the fastest programs. This search's own fastest is first,
  // since remembered times may be from a quieter hour.
  std::vector<int64_t> Finalists(int count) const;

 private:
  bool Visit(const Point& point);
  bool OneIn(int chances) { return random_() % chances == 0; }
  void Rank(const Finding& finding);
  void Advance(int lineage, const Point& point, double seconds);
  std::optional<Proposal> Found(Point point);
  std::optional<Proposal> Attempt();
  std::optional<Proposal> FromLeader();
  std::optional<Point> Scatter(const Point& origin, int changes, int draws);
  std::optional<Proposal> Sweep();

  Terrain terrain_;
  std::mt19937_64 random_;
  std::vector<int> free_parameters_;  // Those with a choice of values.
  double size_ = 1;                   // In points.

  std::deque<Point> openings_;  // Proposed before anything else.
  size_t next_start_ = 0;
  int64_t next_swept_ = 0;
  bool began_ = false;
  int barren_ = 0;  // Discards since the last new code.

  std::map<int, Descent> lineages_;
  int lineage_count_ = 0;
  Experience experience_;

  // Hashes, so that a long search of a wide space stays small.
  absl::flat_hash_set<size_t> seen_points_;
  absl::flat_hash_set<size_t> seen_steps_;
  absl::flat_hash_set<size_t> seen_code_;

  std::multimap<double, int64_t> fastest_;  // Seconds to record.
  std::optional<Finding> own_fastest_;
};

}  // namespace hone::search
