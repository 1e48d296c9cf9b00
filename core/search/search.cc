#include "core/search/search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <utility>

#include "absl/hash/hash.h"

namespace hone::search {
namespace {

// Tried whatever the ranker thinks: this many of the best starts, and of the variants.
constexpr size_t kOpeningStarts = 4;
constexpr size_t kOpeningVariants = 8;

// After those, one proposal in kStartPeriod is a start, if its estimate is within kPromisingStart
// of the default's.
constexpr int kStartPeriod = 4;
constexpr double kPromisingStart = 2;

// Every single move gets a try in its turn, if its estimate is within this of the leader's.
constexpr double kPromisingMove = 1.6;

// The ranker learns from the latest trials and the fastest of the others.
constexpr size_t kLatestKept = 144;
constexpr size_t kFastestKept = 48;

// A leader is the best of the programs that are no more than kLeaderLikeness like a better one.
constexpr size_t kLeaders = 3;
constexpr double kLeaderLikeness = 0.75;

// What is listed around the first leader. Each later one gets half as many as the one before.
constexpr size_t kMoves = 256;
constexpr size_t kStarts = 32;
// The most promising changes to the first leader are also listed in mixtures.
constexpr size_t kMixedChanges = 16;
constexpr int kMixtures = 64;

// Where the ranker expects less than this share of the time from its choice, every other proposal
// is all but random: it cannot foresee changes that gain together and lose apart.
constexpr double kLeastGain = 0.003;
constexpr int kLeapDraws = 2;

// A space of up to kSmallSpace points is searched to its last. A larger one may hold few distinct
// programs, and is given up after kBarrenLimit proposals in a row bring no new code. Random changes
// go one further for every kBarrenWorry of those.
constexpr double kSmallSpace = 4096;
constexpr int kBarrenLimit = 1500;
constexpr int kBarrenWorry = 50;

// Once nothing new is listed, what is left is found by counting through the space, this far.
constexpr double kSweepLimit = 1 << 16;

}  // namespace

Search::Search(Terrain terrain, uint64_t seed)
    : terrain_(std::move(terrain)),
      random_(seed),
      width_(std::max<int>(FreeParameters(terrain_, terrain_.starts.front()).size(), 1)) {
  for (const rules::Parameter& parameter : terrain_.parameters) size_ *= parameter.values.size();
}

void Search::Remember(const Point& point, const std::string& code_hash, const Finding& finding) {
  Visit(point);
  IsNewCode(code_hash);
  trials_.push_front({point, finding});
  if (trials_.size() > 8 * kLatestKept) Forget();
}

void Search::Suggest(Point point) { openings_.push_back(std::move(point)); }

size_t Search::Identity(const Point& point) const {
  size_t hash = 0;
  for (const int parameter : FreeParameters(terrain_, point)) {
    hash = absl::HashOf(hash, parameter, point[parameter]);
  }
  return hash;
}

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

std::optional<Point> Search::Next() {
  if (!std::exchange(began_, true)) {
    Open();
    Visit(terrain_.starts.front());
    return terrain_.starts.front();
  }
  if (++barren_ > kBarrenLimit && size_ > kSmallSpace) return std::nullopt;
  while (!openings_.empty()) {
    Point point = std::move(openings_.front());
    openings_.pop_front();
    if (std::isfinite(terrain_.estimate(point)) && Visit(point)) return point;
  }
  // The ranker cannot tell how wrong the estimate is about a structure that it has not met.
  const std::vector<Point>& starts = terrain_.starts;
  const bool starts_turn = ++turn_ % kStartPeriod == 0;
  while (starts_turn && next_start_ < starts.size()) {
    const Point& start = starts[next_start_++];
    if (terrain_.estimate(start) > kPromisingStart * terrain_.estimate(starts.front())) continue;
    if (Visit(start)) return start;
  }
  std::optional<int> taken = TakeListed();
  if (!taken) {
    ListCandidates();
    taken = TakeListed();
  }
  if (!taken) return Sweep();
  const Listed& listed = listed_[*taken];
  if (listed.gain < kLeastGain && !ranking_.empty() && random_() % 2 == 0) {
    if (std::optional<Point> point = Leap(ranking_.front()->point)) return point;
  }
  if (listed.move) tried_moves_.insert(*listed.move);
  if (listed.idle) idle_moves_[*listed.move] = Identity(listed.point);
  Visit(listed.point);
  return listed.point;
}

// Every other one is a single move that has not been tried, whose effect is plain to see.
std::optional<int> Search::TakeListed() {
  const auto preferred = [&](int n) {
    const Listed& listed = listed_[n];
    return turn_ % 2 == 1 && listed.move && !tried_moves_.contains(*listed.move) &&
           listed.estimate_ratio < kPromisingMove;
  };
  while (shortlist_) {
    const std::optional<int> taken = shortlist_->Take(preferred);
    if (!taken || !seen_points_.contains(Identity(listed_[*taken].point))) return taken;
  }
  return std::nullopt;
}

// Of a few random points near `leader`, the new one that the ranker predicts is fastest.
std::optional<Point> Search::Leap(const Point& leader) {
  const std::vector<int> free = FreeParameters(terrain_, leader);
  std::optional<Point> best;
  double least = std::numeric_limits<double>::infinity();
  for (int draw = 0; draw < kLeapDraws; ++draw) {
    Point point = Scatter(terrain_, leader, free, 2 + random_() % 2, random_);
    const Site site = SiteOf(point);
    if (!std::isfinite(site.log_estimate) || seen_points_.contains(Identity(point))) continue;
    const double predicted = ranker_->Predict(site);
    if (predicted >= least) continue;
    least = predicted;
    best = std::move(point);
  }
  if (best) Visit(*best);
  return best;
}

void Search::Open() {
  std::set<std::vector<int>> variants;  // Each is known by the parameters that it has.
  for (size_t n = 0; n < terrain_.starts.size(); ++n) {
    const Point& start = terrain_.starts[n];
    const bool new_variant = variants.size() < kOpeningVariants &&
                             variants.insert(FreeParameters(terrain_, start)).second;
    if (new_variant || n < kOpeningStarts) openings_.push_back(start);
  }
}

void Search::Observe(const Point& point, const Finding& finding) {
  shortlist_.reset();
  ranker_.reset();
  ranking_.clear();
  const size_t identity = Identity(point);
  std::erase_if(idle_moves_, [&](const auto& entry) { return entry.second == identity; });
  trials_.push_back({point, finding});
}

void Search::Forget() {
  if (trials_.size() <= kLatestKept + kFastestKept) return;
  const auto latest = trials_.end() - kLatestKept;
  std::ranges::sort(trials_.begin(), latest, {}, [](const Trial& trial) {
    return trial.finding.seconds.value_or(std::numeric_limits<double>::infinity());
  });
  trials_.erase(trials_.begin() + kFastestKept, latest);
}

void Search::Learn() {
  if (ranker_) return;
  Forget();
  std::vector<Sample> samples;
  for (auto& [point, finding, site] : trials_) {
    if (!site) site = SiteOf(point);
    // The space may have changed since a remembered point was its own.
    if (!std::isfinite(site->log_estimate)) continue;
    samples.push_back({*site, finding.seconds, finding.batch});
  }
  ranker_.emplace(std::move(samples));

  std::vector<std::pair<double, const Trial*>> predicted;
  absl::flat_hash_set<int64_t> records;
  for (const Trial& trial : trials_) {
    if (trial.finding.seconds && std::isfinite(trial.site->log_estimate) &&
        records.insert(trial.finding.record).second) {
      predicted.emplace_back(ranker_->Predict(*trial.site), &trial);
    }
  }
  std::ranges::sort(predicted, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [time, trial] : predicted) ranking_.push_back(trial);
}

std::vector<const Search::Trial*> Search::Leaders() const {
  std::vector<const Trial*> leaders;
  for (const Trial* trial : ranking_) {
    const auto is_like = [&](const Trial* leader) {
      return leader->site->Likeness(*trial->site) > kLeaderLikeness;
    };
    if (leaders.size() < kLeaders && std::ranges::none_of(leaders, is_like)) {
      leaders.push_back(trial);
    }
  }
  return leaders;
}

void Search::List(Point point, Site site, std::optional<Move> move, bool idle) {
  const size_t identity = Identity(point);
  if (!std::isfinite(site.log_estimate) || seen_points_.contains(identity) ||
      !listed_points_.insert(identity).second) {
    return;
  }
  const double ratio = std::exp(site.log_estimate - shortlist_->leader().log_estimate);
  listed_.push_back({std::move(point), shortlist_->Add(std::move(site)), ratio, move, idle});
}

void Search::List(const Point& point) { List(point, SiteOf(point), std::nullopt, false); }

// Values that give one estimate mostly give one program too, so one stands for them all. A move
// that leaves the estimate as it is is tried only alone, and never again once it gave no new
// program.
void Search::ListAround(const Point& leader, size_t moves) {
  const double here = SiteOf(leader).log_estimate;
  std::set<std::pair<int, double>> estimates;
  std::set<int> telling;  // The parameters that move the estimate.
  for (const Move& move : DrawMoves(terrain_, leader, moves, random_)) {
    Point point = leader;
    point[move.parameter] = move.value;
    Site site = SiteOf(point);
    const bool idle = site.log_estimate == here;
    if (!idle) telling.insert(move.parameter);
    if ((idle && idle_moves_.contains(move)) ||
        !estimates.emplace(move.parameter, site.log_estimate).second) {
      continue;
    }
    List(std::move(point), std::move(site), move, idle);
  }
  const std::vector<int> free = telling.empty() || barren_ >= kBarrenWorry
                                    ? FreeParameters(terrain_, leader)
                                    : std::vector(telling.begin(), telling.end());
  for (size_t n = 0; n < moves / 2; ++n) {
    List(Scatter(terrain_, leader, free, 2 + barren_ / kBarrenWorry, random_));
  }
}

// Mixes the most promising of what is listed, which must all be around `leader`.
void Search::ListMixtures(const Point& leader) {
  std::vector<Listed> changes;
  std::ranges::copy_if(listed_, std::back_inserter(changes),
                       [](const Listed& listed) { return !listed.idle; });
  std::ranges::sort(changes, std::greater(), &Listed::gain);
  changes.resize(std::min(changes.size(), kMixedChanges));
  for (int n = 0; changes.size() > 1 && n < kMixtures; ++n) {
    Point mixture = leader;
    for (int parts = 2 + n % 2; parts > 0; --parts) {
      mixture = Transplant(std::move(mixture), leader, changes[random_() % changes.size()].point);
    }
    List(mixture);
  }
}

void Search::ListCandidates() {
  Learn();
  const std::vector<Point>& starts = terrain_.starts;
  const std::vector<const Trial*> leaders = Leaders();
  const Point& first = leaders.empty() ? starts.front() : leaders.front()->point;
  shortlist_.emplace(*ranker_, SiteOf(first));
  listed_.clear();
  listed_points_.clear();
  ListAround(first, kMoves);
  ListMixtures(first);
  for (size_t rank = 1; rank < leaders.size(); ++rank) {
    ListAround(leaders[rank]->point, kMoves >> rank);
    List(Transplant(first, starts.front(), leaders[rank]->point));
  }
  for (size_t n = 0; n < std::min(kStarts, starts.size()); ++n) {
    const Point& start = starts[starts.size() <= kStarts ? n : random_() % starts.size()];
    List(start);
    List(Transplant(first, starts.front(), start));
  }
}

std::optional<Point> Search::Sweep() {
  while (next_swept_ < std::min(size_, kSweepLimit)) {
    Point point;
    int64_t digits = next_swept_++;
    for (const auto& [name, values] : terrain_.parameters) {
      point.push_back(values[digits % values.size()]);
      digits /= values.size();
    }
    if (Visit(point) && std::isfinite(terrain_.estimate(point))) return point;
  }
  return std::nullopt;
}

std::vector<int64_t> Search::Ranking() {
  Learn();
  std::vector<int64_t> records;
  records.reserve(ranking_.size());
  for (const Trial* trial : ranking_) records.push_back(trial->finding.record);
  return records;
}

std::vector<int64_t> Search::Finalists(int count) {
  std::vector<int64_t> records = Ranking();
  const Finding* fastest = nullptr;
  for (const auto& [point, finding, site] : trials_) {
    if (finding.seconds && (!fastest || finding.seconds < fastest->seconds)) fastest = &finding;
  }
  if (fastest && !records.empty() && records.front() != fastest->record) {
    std::erase(records, fastest->record);
    records.insert(records.begin() + 1, fastest->record);
  }
  if (records.size() > count) records.resize(count);
  return records;
}

}  // namespace hone::search
