// The schedules of one cluster: the size of its bands, and a tiling for each of its groups.
#pragma once

#include <string>
#include <vector>

#include "core/rules/family.h"
#include "core/rules/recorder.h"
#include "core/rules/space.h"

namespace hone::rules {

class ClusterSpace {
 public:
  // `program_bytes` is all the memory that one call touches.
  ClusterSpace(Cluster cluster, const target::Target& target, int threads, double program_bytes);

  // Their names start with `prefix`.
  std::vector<Parameter> Parameters(const std::string& prefix) const;
  size_t size() const { return slots_.size(); }
  bool constant() const { return cluster_.constant; }

  double Cycles(absl::Span<const int64_t> point) const;
  void Write(absl::Span<const int64_t> point, Recorder& recorder) const;

  // The point with the best estimate.
  Point Best() const;
  // The best points that differ from `best` in structure: the bands, a form or a staging.
  std::vector<Point> Alternatives(const Point& best) const;

 private:
  // What one value of a point sets: a knob of a group, or with no group the size of the bands.
  struct Slot {
    int group;
    Knob knob;
  };

  int64_t BandOf(absl::Span<const int64_t> point) const {
    return cluster_.axes.empty() ? 0 : point[0];
  }
  int64_t BandCount(int64_t band) const;
  Site SiteOf(int group, int64_t band) const;
  Geometry GeometryOf(int group, absl::Span<const int64_t> point) const;
  double GroupCycles(int group, absl::Span<const int64_t> point) const;
  // Improves the slots of `group`, but for those `held`, while the estimate falls.
  double Descend(int group, Point& point, absl::Span<const int> held) const;
  // Descends from several points, for each form unless that is `held`, and keeps the best.
  void Optimize(int group, Point& point, std::vector<int> held) const;

  Cluster cluster_;
  target::Target target_;
  int threads_;
  double program_bytes_;
  std::vector<Family> families_;
  std::vector<Slot> slots_;
};

}  // namespace hone::rules
