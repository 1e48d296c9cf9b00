// The schedules of one cluster: the size of its bands, and a tiling for each of its groups.
#pragma once

#include <string>
#include <vector>

#include "core/rules/family.h"
#include "core/rules/part.h"

namespace hone::rules {

class ClusterSpace : public Part {
 public:
  // `program_bytes` is all the memory that one call touches.
  ClusterSpace(Cluster cluster, const target::Target& target, int threads, double program_bytes);

  std::vector<Parameter> Parameters(const std::string& prefix) const override;
  double Cycles(Values point) const override;
  std::vector<float> Features(Values point) const override;
  void Write(Values point, Recorder& recorder) const override;
  Point Best() const override;
  // They differ in the bands, a form or a staging.
  std::vector<Point> Alternatives(const Point& best) const override;

 private:
  // What one value of a point sets: a knob of a group, or with no group the size of the bands.
  struct Slot {
    int group;
    Knob knob;
  };

  int64_t BandOf(Values point) const { return cluster_.axes.empty() ? 0 : point[0]; }
  int64_t BandCount(int64_t band) const;
  Site SiteOf(int group, int64_t band) const;
  Geometry GeometryOf(int group, Values point) const;
  double GroupCycles(int group, Values point) const;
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
