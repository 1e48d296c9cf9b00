// Learns from a job's measurements where the estimate is wrong, and what is worth measuring next.
//
// The model is a Gaussian process over the logarithm of the time: a multiple of the estimate's,
// plus a correction that is alike for points with like parameters, plus a level for each batch,
// since a shared machine's speed changes from one second to the next.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/search/terrain.h"

namespace hone::search {

// A point as the ranker sees it.
struct Site {
  // `width` is how many parameters a typical point of the terrain has to choose.
  Site(const Terrain& terrain, const Point& point, int width);

  // From 1 for the same point towards 0.
  double Likeness(const Site& other) const;

  std::vector<uint8_t> positions;  // Of each parameter's value within its range.
  double log_estimate;             // Infinite for a point that makes no sense.
  int width;
};

struct Sample {
  Site site;
  std::optional<double> seconds;  // None if it failed.
  int64_t batch;                  // The same for those that were timed within moments.
};

class Ranker {
 public:
  // Takes time as the cube of their number. Their estimates must be finite.
  explicit Ranker(std::vector<Sample> samples);

  // The logarithm of the time to expect, but for a constant.
  double Predict(const Site& site) const;

 private:
  friend class Shortlist;

  double Covariance(const Site& a, const Site& b) const;
  std::vector<double> Whiten(std::vector<double> values) const;

  std::vector<Sample> samples_;
  double origin_ = 0;                        // The fastest's log_estimate.
  std::vector<std::vector<double>> factor_;  // Cholesky's, by columns, each from its diagonal.
  std::vector<double> residuals_;            // Whitened.
  std::vector<double> weights_;
  double scale_ = 1;  // How much more the times vary than was assumed.
};

// Points that compete to be measured, by how much each can be expected to gain on a leader.
class Shortlist {
 public:
  // `ranker` must outlive it.
  Shortlist(const Ranker& ranker, Site leader);

  const Site& leader() const { return leader_; }

  // Before the first Take. Returns the site's expected gain.
  double Add(Site site);

  // The most promising site that is left, among the `preferred` if any are. Each goes by the number
  // of Adds before its own. Those like it lose promise, since its time will say much about theirs.
  std::optional<int> Take(absl::FunctionRef<bool(int)> preferred);

 private:
  // Of the site's logarithmic time less the leader's.
  struct Entry {
    int number;
    Site site;
    double mean;
    double variance;
    double with_leader;             // The prior covariance of the two times.
    std::vector<double> explained;  // Its covariance with all that is known, whitened.
  };

  double Gain(const Entry& entry) const;

  const Ranker& ranker_;
  Site leader_;
  std::vector<double> leader_covariances_;
  std::vector<Entry> entries_;
};

}  // namespace hone::search
