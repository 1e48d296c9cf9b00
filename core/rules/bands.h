// How a cluster is cut up, so that what its groups pass to each other stays in cache:
//
//   for each run             in parallel; operands that all its bands share are copied here
//     for each band
//       the groups that are not sliced
//       for each slice of the first group's reduction
//         the sliced groups, then the first group's terms
#pragma once

#include <optional>
#include <vector>

#include "core/rules/fusion.h"
#include "core/rules/recorder.h"

namespace hone::rules {

// The parameters of a cluster as a whole.
struct Banding {
  int64_t band = 0;   // Steps of the cluster's last axis. With 0, each group runs whole.
  int64_t runs = 0;   // Along that axis. With 0, each band stands alone.
  int64_t slice = 0;  // Steps of the cluster's sliced variable. With 0, it stays whole.
};

// What `group` writes while its main stage's variables cover `extents`.
double BytesMade(const Group& group, absl::Span<const int64_t> extents);

// The sizes that a banding comes to.
class Bands {
 public:
  Bands(const Cluster& cluster, const Banding& banding);

  bool banded() const { return banding_.band > 0; }
  int64_t slice() const { return banding_.slice; }
  // How many runs there are along the last axis, or 0.
  int64_t runs() const { return banding_.runs; }
  // What threads can share: the runs, or else the bands.
  int64_t tasks() const { return tasks_; }
  int64_t closed_tasks() const { return closed_tasks_; }  // Along the axes that are not open.

  bool Slices(const Group& group) const { return slice() > 0 && group.slice; }
  // Whether each band keeps the rows that the one before it made, in a ring.
  bool Rolls(const Group& group) const;

  // The extents of the main stage's variables, each time that `group` runs.
  std::vector<int64_t> Extents(const Group& group) const;
  // The same, less what it keeps from the band before.
  std::vector<int64_t> NewExtents(const Group& group) const;
  // How many times `group` covers its new extents in one task.
  double Repeats(const Group& group) const;
  // Whether each of `group`'s pieces starts at a multiple of `size` along `variable`.
  bool Aligned(const Group& group, int variable, int64_t size) const;

  // The bytes that a core touches between two uses of `tensor`, if a band makes it or reads it
  // again and again.
  std::optional<double> Distance(int tensor) const;

  // What a band holds of its own rows: of the inputs, the output and what lies between.
  double footprint() const { return footprint_; }
  // The bytes of the inputs' rows that `group` reads, in one band, after another group has.
  double Reread(const Group& group) const;

  struct Opened {
    Loops loops;  // What is left of each axis of the cluster's last stage.
    std::optional<schedule::Place> run;
    std::optional<schedule::Place> band;
  };
  // Writes the loops over runs and bands.
  Opened Open(Recorder& recorder, int threads) const;

 private:
  void FindDistances();
  bool ReadEarlier(const Group& group, const Access& read) const;

  const Cluster& cluster_;
  Banding banding_;
  int64_t extent_ = 1;   // Of the last axis.
  int64_t per_run_ = 1;  // Bands.
  int64_t tasks_ = 1;
  int64_t closed_tasks_ = 1;
  double footprint_ = 0;
  std::vector<std::pair<int, double>> distances_;
};

}  // namespace hone::rules
