// Which candidate to try next, and which to time again at the end.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "core/schedule/schedule.h"
#include "core/search/moves.h"
#include "core/search/ranker.h"
#include "core/search/terrain.h"

namespace hone::search {

// What trying a program showed.
struct Finding {
  int64_t record;                 // The caller's name for the program.
  std::optional<double> seconds;  // None if it failed.
  int64_t batch;                  // The same for those that were timed within moments.
};

// Proposes the default, then suggested points, then the best start of each variant and the best
// starts of all. From there on it lists points around the leaders, and proposes those that the
// ranker expects most from, in turn with the other starts. The same seed and findings give the same
// proposals.
class Search {
 public:
  Search(Terrain terrain, uint64_t seed);

  const Terrain& terrain() const { return terrain_; }

  // Before the first Next, the newest first: a program that an earlier job measured in a comparable
  // way. It is not tried again, unless it is the default, and may be a leader or a finalist.
  void Remember(const Point& point, const std::string& code_hash, const Finding& finding);

  // Before the first Next: a point that did well somewhere else.
  void Suggest(Point point);

  // A point that has not been proposed; none when the space has nothing new to give.
  std::optional<Point> Next();

  // Each is true once for each list of steps, or code.
  bool IsNewSteps(absl::Span<const schedule::Step> steps);
  bool IsNewCode(const std::string& code_hash);

  // A program may be observed again. Batches are compared best if they have one in common.
  void Observe(const Point& point, const Finding& finding);

  // The records of the programs that are most likely the fastest, the likeliest first.
  std::vector<int64_t> Ranking();

  // At most `count` of those. The second is the one with the least time, whatever the ranker says.
  std::vector<int64_t> Finalists(int count);

 private:
  struct Trial {
    Point point;
    Finding finding;
    std::optional<Site> site;  // Set by Learn.
  };

  struct Listed {
    Point point;
    double gain;
    double estimate_ratio;     // To the first leader's.
    std::optional<Move> move;  // If that alone made it from a leader.
    bool idle;                 // Whether that move left the estimate as it was.
  };

  Site SiteOf(const Point& point) const { return {terrain_, point, width_}; }
  size_t Identity(const Point& point) const;
  bool Visit(const Point& point) { return seen_points_.insert(Identity(point)).second; }
  std::optional<Point> Leap(const Point& leader);
  void Open();
  std::optional<int> TakeListed();
  void Forget();
  void Learn();
  std::vector<const Trial*> Leaders() const;
  void List(Point point, Site site, std::optional<Move> move, bool idle);
  void List(const Point& point);
  void ListAround(const Point& leader, size_t moves);
  void ListMixtures(const Point& leader);
  void ListCandidates();
  std::optional<Point> Sweep();

  Terrain terrain_;
  std::mt19937_64 random_;
  int width_;        // The default's free parameters.
  double size_ = 1;  // In points.

  std::deque<Point> openings_;  // Proposed before anything else.
  int64_t turn_ = 0;
  size_t next_start_ = 0;
  int64_t next_swept_ = 0;
  bool began_ = false;
  int barren_ = 0;  // Proposals since the last new code.

  std::set<Move> tried_moves_;
  std::map<Move, size_t> idle_moves_;  // With the point that each led to, until that is observed.
  std::deque<Trial> trials_;           // The oldest first.

  // These are dropped whenever there is more to learn.
  std::optional<Ranker> ranker_;
  std::vector<const Trial*> ranking_;  // One for each right program.
  std::optional<Shortlist> shortlist_;
  std::vector<Listed> listed_;
  absl::flat_hash_set<size_t> listed_points_;

  // Hashes, so that a long search of a wide space stays small.
  absl::flat_hash_set<size_t> seen_points_;
  absl::flat_hash_set<size_t> seen_steps_;
  absl::flat_hash_set<size_t> seen_code_;
};

}  // namespace hone::search
