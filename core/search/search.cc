#include "core/search/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/hash/hash.h"

namespace hone::search {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Starts that are tried before any descent. After those, one proposal in kStartOdds is a start
// while their estimates are within kPromisingStart of the default's; then one in kRestartOdds is a
// start or a random point.
constexpr size_t kOpeningStarts = 8;
constexpr int kStartOdds = 4;
constexpr double kPromisingStart = 2;
constexpr int kRestartOdds = 12;

// The best few lineages lead, if they are within kLeaderRatio of the best.
constexpr size_t kLeaders = 4;
constexpr double kLeaderRatio = 1.5;
constexpr size_t kLineagesKept = 12;
constexpr size_t kFastestKept = 16;

// A space of up to kSmallSpace points is searched to its last. A larger one may hold few distinct
// programs, and is given up after kBarrenLimit discards in a row. From kBarrenWorry on, random
// moves go further and ignore the estimate.
constexpr double kSmallSpace = 4096;
constexpr int kBarrenLimit = 1500;
constexpr int kBarrenWorry = 50;

// Once this many attempts in a row meet only known or senseless points, what is left is found by
// counting through the space, as far as kSweepLimit.
constexpr int kAttempts = 200;
constexpr double kSweepLimit = 1 << 16;

// The Experience of a move that gave a failed program.
constexpr double kFailureRatio = 4;

}  // namespace

Search::Search(Terrain terrain, uint64_t seed) : terrain_(std::move(terrain)), random_(seed) {
  for (int n = 0; n < terrain_.parameters.size(); ++n) {
    const size_t choices = terrain_.parameters[n].values.size();
    size_ *= choices;
    if (choices > 1) free_parameters_.push_back(n);
  }
}

void Search::Remember(const Point& point, const std::string& code_hash, const Finding& finding) {
  Visit(point);
  if (!IsNewCode(code_hash) || !finding.seconds) return;
  Rank(finding);
  Advance(++lineage_count_, point, *finding.seconds);
}

void Search::Suggest(Point point) { openings_.push_back(std::move(point)); }

bool Search::Visit(const Point& point) { return seen_points_.insert(absl::HashOf(point)).second; }

bool Search::IsNewSteps(absl::Span<const schedule::Step> steps) {
  size_t hash = 0;
  for (const schedule::Step& step : steps) {
    hash = absl::HashOf(hash, step.kind, step.stage, step.args);
  }
  return seen_steps_.insert(hash).second;
}

bool Search::IsNewCode(const std::string& code_hash) {
  const bool is_new = seen_code_.insert(absl::HashOf(code_hash)).second;
  if (is_new) barren_ = 0;
  return is_new;
}

std::optional<Proposal> Search::Next() {
  if (!std::exchange(began_, true)) {
    Visit(terrain_.starts.front());
    next_start_ = std::min(kOpeningStarts, terrain_.starts.size());
    openings_.insert(openings_.end(), terrain_.starts.begin(),
                     terrain_.starts.begin() + next_start_);
    return Proposal{.point = terrain_.starts.front(), .lineage = ++lineage_count_};
  }
  while (!openings_.empty()) {
    std::optional<Proposal> proposal = Found(std::move(openings_.front()));
    openings_.pop_front();
    if (proposal) return proposal;
  }
  if (free_parameters_.empty() || (size_ > kSmallSpace && barren_ >= kBarrenLimit)) {
    return std::nullopt;
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (std::optional<Proposal> proposal = Attempt()) return proposal;
  }
  return Sweep();
}

// The first proposal of a new lineage, unless the point is known or senseless.
std::optional<Proposal> Search::Found(Point point) {
  if (!std::isfinite(terrain_.estimate(point)) || !Visit(point)) return std::nullopt;
  return Proposal{.point = std::move(point), .lineage = ++lineage_count_};
}

std::optional<Proposal> Search::Attempt() {
  const std::vector<Point>& starts = terrain_.starts;
  const bool starts_left = next_start_ < starts.size();
  const bool promising = starts_left && terrain_.estimate(starts[next_start_]) <=
                                            kPromisingStart * terrain_.estimate(starts.front());
  if (!lineages_.empty() && !OneIn(promising ? kStartOdds : kRestartOdds)) return FromLeader();
  if (starts_left) return Found(starts[next_start_++]);
  const Point& origin = starts[random_() % starts.size()];
  std::optional<Point> point = Scatter(origin, 1 + random_() % free_parameters_.size(), 12);
  return point ? Found(*std::move(point)) : std::nullopt;
}

std::optional<Proposal> Search::FromLeader() {
  std::vector<std::pair<double, int>> ranking;
  ranking.reserve(lineages_.size());
  for (const auto& [id, descent] : lineages_) ranking.emplace_back(descent.seconds(), id);
  std::ranges::sort(ranking);
  size_t rank = 0;  // Each is half as likely as the one before.
  while (rank + 1 < std::min(kLeaders, ranking.size()) &&
         ranking[rank + 1].first <= kLeaderRatio * ranking[0].first && OneIn(2)) {
    ++rank;
  }
  const int lineage = ranking[rank].second;
  Descent& descent = lineages_.at(lineage);

  while (const std::optional<Move> move = descent.Next(terrain_, experience_, random_)) {
    Point point = descent.point();
    point[move->parameter] = move->to;
    if (Visit(point)) return Proposal{std::move(point), lineage, move, descent.seconds()};
  }
  int changes = 2 + barren_ / kBarrenWorry;
  while (OneIn(3)) ++changes;
  std::optional<Point> point = Scatter(descent.point(), changes, 3);
  if (!point) return std::nullopt;
  Visit(*point);
  return Proposal{.point = *std::move(point), .lineage = lineage};
}

// Of several unvisited points that differ from `origin` in up to `changes` parameters, the one
// whose estimate is best.
std::optional<Point> Search::Scatter(const Point& origin, int changes, int draws) {
  if (barren_ >= kBarrenWorry) draws = 1;
  std::optional<Point> best;
  double best_estimate = kInfinity;
  for (int draw = 0; draw < draws; ++draw) {
    Point point = origin;
    for (int change = 0; change < changes; ++change) {
      const int parameter = free_parameters_[random_() % free_parameters_.size()];
      const std::vector<int64_t>& values = terrain_.parameters[parameter].values;
      const int count = values.size();
      const int current = terrain_.IndexOf(parameter, origin[parameter]);
      int index = current + (OneIn(2) ? 1 : -1);
      if (index < 0 || index >= count || OneIn(3)) {
        index = (current + 1 + random_() % (count - 1)) % count;
      }
      point[parameter] = values[index];
    }
    if (seen_points_.contains(absl::HashOf(point))) continue;
    if (const double estimate = terrain_.estimate(point); estimate < best_estimate) {
      best_estimate = estimate;
      best = std::move(point);
    }
  }
  return best;
}

std::optional<Proposal> Search::Sweep() {
  while (next_swept_ < std::min(size_, kSweepLimit)) {
    Point point = terrain_.starts.front();
    int64_t digits = next_swept_++;
    for (const int parameter : free_parameters_) {
      const std::vector<int64_t>& values = terrain_.parameters[parameter].values;
      point[parameter] = values[digits % values.size()];
      digits /= values.size();
    }
    if (std::optional<Proposal> proposal = Found(std::move(point))) return proposal;
  }
  return std::nullopt;
}

void Search::Observe(const Proposal& proposal, const Finding& finding) {
  if (proposal.move) {
    experience_[*proposal.move] =
        finding.seconds ? *finding.seconds / proposal.parent_seconds : kFailureRatio;
  }
  if (!finding.seconds) return;
  Rank(finding);
  if (!own_fastest_ || finding.seconds < own_fastest_->seconds) own_fastest_ = finding;
  Advance(proposal.lineage, proposal.point, *finding.seconds);
}

void Search::Discard(const Proposal& proposal) {
  ++barren_;
  if (proposal.move) experience_[*proposal.move] = 1;
}

void Search::Rank(const Finding& finding) {
  fastest_.emplace(*finding.seconds, finding.record);
  if (fastest_.size() > kFastestKept) fastest_.erase(std::prev(fastest_.end()));
}

void Search::Advance(int lineage, const Point& point, double seconds) {
  const auto known = lineages_.find(lineage);
  if (known != lineages_.end() && known->second.seconds() <= seconds) return;
  lineages_.insert_or_assign(lineage, Descent(point, seconds));
  if (lineages_.size() > kLineagesKept) {
    lineages_.erase(std::ranges::max_element(
        lineages_, {}, [](const auto& entry) { return entry.second.seconds(); }));
  }
}

std::vector<int64_t> Search::Finalists(int count) const {
  std::vector<int64_t> records;
  if (own_fastest_) records.push_back(own_fastest_->record);
  for (const auto& [seconds, record] : fastest_) {
    if (std::ranges::find(records, record) == records.end()) records.push_back(record);
  }
  if (records.size() > count) records.resize(count);
  return records;
}

}  // namespace hone::search
