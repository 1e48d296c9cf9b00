// The schedules of one cluster: its bands, and a tiling for each of its groups.
#pragma once

#include <string>
#include <vector>

#include "core/rules/bands.h"
#include "core/rules/family.h"
#include "core/rules/part.h"
#include "core/rules/traffic.h"

namespace hone::rules {

class ClusterSpace : public Part {
 public:
  ClusterSpace(Cluster cluster, const target::Target& target, int threads, const Memory& memory);

  // A group that takes little of the time has none: it keeps its best tiling.
  std::vector<Parameter> Parameters(const std::string& prefix) const override;
  bool Live(Values point, int parameter) const override;
  double Cycles(Values point) const override { return CyclesOf(Expand(point)); }
  void Write(Values point, Recorder& recorder) const override;
  Point Best() const override { return Project(best_); }
  // They differ in the bands, a form or a staging.
  std::vector<Point> Alternatives(const Point& best) const override;

 private:
  // A value for everything that may vary.
  struct Setting {
    Banding banding;
    std::vector<Tiling> tilings;
  };

  // What one value of a point sets: a knob of a group, or with no group a part of the banding.
  struct Slot {
    int group;
    Knob knob;
    int64_t Banding::* part = nullptr;

    int64_t& In(Setting& setting) const {
      return group < 0 ? setting.banding.*part : setting.tilings[group].*knob.field;
    }
  };

  void AddBandingSlots();
  Setting Expand(Values point) const;
  Point Project(Setting setting) const;
  // The slot that sets `field` of `group`, if there is one.
  const Slot* SlotOf(int group, int64_t Tiling::* field) const;

  // cluster_estimate.cc
  // Within a band, only a contraction is cut into blocks, and not one that the slices cut.
  bool TakesBlocks(int group, bool banded, int64_t slice) const;
  Geometry GeometryOf(int group, Tiling tiling, const Bands& bands,
                      std::vector<int64_t> extents) const;
  bool Fits(const Group& group, const Geometry& geometry, const Bands& bands) const;
  double GroupCycles(int group, const Tiling& tiling, const Bands& bands) const;
  double CyclesOf(const Setting& setting) const;

  // Improves the tiling of `group`, but for the slot `held`, while the estimate falls.
  double Descend(int group, Tiling& tiling, const Bands& bands, const Slot* held = nullptr) const;
  // Descends from several tilings, for each form unless that is `held`, and keeps the best.
  void Optimize(int group, Setting& setting, const Slot* held = nullptr) const;
  // `setting` with each tiling descended under `banding`.
  Setting Rebanded(Setting setting, const Banding& banding) const;
  // The best of `setting` rebanded with each value of `part` but 0.
  Setting Sweep(const Setting& setting, int64_t Banding::* part) const;
  void FindBest();

  Cluster cluster_;
  target::Target target_;
  int threads_;
  Memory memory_;
  std::vector<Family> families_;
  std::vector<Slot> slots_;
  Setting best_;
  std::vector<Setting> rivals_;  // The best with no bands, with bands, and with slices.
};

}  // namespace hone::rules
