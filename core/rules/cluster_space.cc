#include "core/rules/cluster_space.h"

#include <algorithm>
#include <cmath>

#include "core/rules/estimate.h"
#include "core/rules/steps.h"

namespace hone::rules {
namespace {

// A group with less than this share of its cluster's time is not searched.
constexpr double kLightGroup = 0.05;
// Nor are the other structures of one with less than this worth a trial each.
constexpr double kMinorGroup = 0.2;
constexpr int64_t kPreloadedTerms = 128;
constexpr int64_t kNarrowTile = 3;  // In registers.
// The sizes of a slice, in elements of the groups that it cuts.
constexpr int64_t kMinSlice = 12;
constexpr int64_t kMaxSlice = 1024;
// So few rows that a reduction over them stays in registers from slice to slice.
constexpr int64_t kRegisterBand = 4;

bool IsStructural(const Knob& knob) {
  return knob.field == &Tiling::form || knob.field == &Tiling::pack_columns ||
         knob.field == &Tiling::pad || knob.field == &Tiling::rows_outer ||
         knob.field == &Tiling::columns || knob.field == &Tiling::parallel;
}

std::vector<int64_t> Ascending(std::vector<int64_t> values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

// Whether a run of bands has anything to keep: rows that they overlap in, or an operand's copy.
bool GainsFromRuns(const Group& group) {
  const Reach& reach = group.reaches.back();
  return reach.overlaps() || std::ranges::any_of(group.main.reads, [&](const Access& read) {
           return group.main.reduces() && !read.constant && !read.nearby &&
                  read.motions[reach.axis].stride == 0;
         });
}

}  // namespace

ClusterSpace::ClusterSpace(Cluster cluster, const target::Target& target, int threads,
                           const Memory& memory)
    : cluster_(std::move(cluster)), target_(target), threads_(threads), memory_(memory) {
  if (!cluster_.axes.empty()) AddBandingSlots();
  for (int index = 0; index < cluster_.groups.size(); ++index) {
    const Group& group = cluster_.groups[index];
    std::optional<Family> contraction = Contraction(group, target);
    if (contraction) contraction->fixed.preload = memory.cold_constants;
    if (contraction && memory.one_layout) KeepToOneLayout(group.main, target, *contraction);
    Family& family =
        families_.emplace_back(contraction ? *std::move(contraction) : Fallback(group, target));
    best_.tilings.push_back(family.fixed);
    const Loops forms = Sequence(static_cast<int>(family.forms.size()));
    slots_.push_back({index, {"form", &Tiling::form, {forms.begin(), forms.end()}}});
    for (const Knob& knob : family.knobs) {
      if (knob.values.size() > 1 && (threads > 1 || knob.field != &Tiling::parallel))
        slots_.push_back({index, knob});
    }
  }
  FindBest();

  const Bands bands(cluster_, best_.banding);
  const double light = kLightGroup * CyclesOf(best_);
  std::erase_if(slots_, [&](const Slot& slot) {
    return slot.group > 0 && GroupCycles(slot.group, best_.tilings[slot.group], bands) < light;
  });
}

void ClusterSpace::AddBandingSlots() {
  const auto add = [&](const char* name, int64_t Banding::* part, std::vector<int64_t> values) {
    values.push_back(0);
    if (values.size() > 1) slots_.push_back({-1, {name, nullptr, Ascending(values)}, part});
  };
  const int64_t extent = cluster_.groups[0].last().extents[cluster_.axes.back()];
  std::vector<int64_t> bands = Ladder(extent);
  bands.back() = extent;
  for (int each : {1, 2, 4}) bands.push_back(ir::CeilDiv(extent, each * threads_));
  if (cluster_.sliced >= 0) bands.push_back(std::min(extent, kRegisterBand + 1));
  add("band", &Banding::band, bands);

  if (std::ranges::any_of(cluster_.groups, GainsFromRuns))
    add("runs", &Banding::runs, {1, threads_, 2 * threads_, 4 * threads_});

  if (cluster_.sliced < 0) return;
  int64_t scale = 1;
  for (const Group& group : cluster_.groups)
    scale = std::max(scale, group.slice ? group.slice->scale : 1);
  const int64_t terms = cluster_.groups[0].main.extents[cluster_.sliced];
  std::vector<int64_t> slices = Ladder(terms);
  std::erase_if(slices, [&](int64_t slice) {
    // Where one step is a whole block already, that is the slice.
    return scale >= kMinSlice
               ? slice > 1
               : slice >= terms || slice * scale < kMinSlice || slice * scale > kMaxSlice;
  });
  add("slice", &Banding::slice, slices);
}

std::vector<Parameter> ClusterSpace::Parameters(const std::string& prefix) const {
  std::vector<Parameter> parameters;
  parameters.reserve(slots_.size());
  for (const auto& [group, knob, part] : slots_) {
    parameters.push_back(
        {absl::StrCat(prefix, group < 0 ? "" : absl::StrCat(group, "."), knob.name), knob.values});
  }
  return parameters;
}

bool ClusterSpace::Live(Values point, int parameter) const {
  const auto& [group, knob, part] = slots_[parameter];
  const Banding banding = Expand(point).banding;
  if (banding.band == 0) return group >= 0 || part == &Banding::band;
  const bool divides = knob.field == &Tiling::row_blocks || knob.field == &Tiling::column_blocks ||
                       knob.field == &Tiling::depth_blocks;
  return knob.field != &Tiling::parallel && (!divides || TakesBlocks(group, true, banding.slice));
}

ClusterSpace::Setting ClusterSpace::Expand(Values point) const {
  Setting setting = best_;
  for (size_t n = 0; n < slots_.size(); ++n) slots_[n].In(setting) = point[n];
  return setting;
}

Point ClusterSpace::Project(Setting setting) const {
  Point point;
  for (const Slot& slot : slots_) point.push_back(slot.In(setting));
  return point;
}

const ClusterSpace::Slot* ClusterSpace::SlotOf(int group, int64_t Tiling::* field) const {
  const auto found = std::ranges::find_if(
      slots_, [&](const Slot& slot) { return slot.group == group && slot.knob.field == field; });
  return found == slots_.end() ? nullptr : &*found;
}

void ClusterSpace::Write(Values point, Recorder& recorder) const {
  const Setting setting = Expand(point);
  const Bands bands(cluster_, setting.banding);
  const auto [loops, run, band] = bands.Open(recorder, threads_);
  std::optional<schedule::Place> slice;
  for (int index = 0; index < cluster_.groups.size(); ++index) {
    const Group& group = cluster_.groups[index];
    const int stage = group.last().stage;
    const Geometry geometry =
        GeometryOf(index, setting.tilings[index], bands, bands.Extents(group));
    if (index == 0) {
      slice =
          WriteSteps(recorder, group, geometry, loops, {band, run, bands.slice() > 0}, threads_);
      continue;
    }
    const std::optional<schedule::Place> host = bands.Slices(group) ? slice : band;
    WriteSteps(recorder, group, geometry, Sequence(group.last().rank), {host, run}, threads_);
    recorder.ComputeAt(stage, host);
    if (!bands.Rolls(group)) continue;
    recorder.Apply(StepKind::kStoreAt, stage, run ? Point{run->stage, run->loop} : Point{});
    recorder.Apply(StepKind::kFoldStorage, stage, {group.last_axes[group.reaches.back().axis]});
  }
}

double ClusterSpace::Descend(int group, Tiling& tiling, const Bands& bands,
                             const Slot* held) const {
  double best = GroupCycles(group, tiling, bands);
  for (bool improved = true; improved;) {
    const double before = best;
    for (const Slot& slot : slots_) {
      if (slot.group != group || slot.knob.field == &Tiling::form || &slot == held) continue;
      int64_t& field = tiling.*slot.knob.field;
      for (int64_t value : slot.knob.values) {
        const int64_t kept = std::exchange(field, value);
        const double cycles = kept == value ? best : GroupCycles(group, tiling, bands);
        if (cycles < best) {
          best = cycles;
        } else {
          field = kept;
        }
      }
    }
    improved = best < before;
  }
  return best;
}

void ClusterSpace::Optimize(int group, Setting& setting, const Slot* held) const {
  const Bands bands(cluster_, setting.banding);
  const Tiling given = setting.tilings[group];
  const auto free = [&](int64_t Tiling::* field) {
    const Slot* slot = SlotOf(group, field);
    return slot == held ? nullptr : slot;
  };
  const auto values_of = [&](int64_t Tiling::* field) {
    return free(field) == nullptr ? std::vector<int64_t>{0} : free(field)->knob.values;
  };
  double least = HUGE_VAL;
  const auto start_from = [&](int64_t form, int64_t columns) {
    Tiling start = given;
    const auto set = [&](int64_t Tiling::* field, int64_t value) {
      if (const Slot* slot = free(field))
        start.*field = std::clamp(value, slot->knob.values.front(), slot->knob.values.back());
    };
    set(&Tiling::form, form);
    set(&Tiling::columns, columns);
    for (auto field : {&Tiling::rows, &Tiling::unroll, &Tiling::parallel}) set(field, 1);
    set(&Tiling::pack_columns, kForEachBlock);
    // A wide tile needs blocks, or else waits long for its first weights.
    if (const Slot* depth = free(&Tiling::depth_blocks); depth != nullptr && given.preload != 0) {
      const int64_t blocks =
          std::max<int64_t>(cluster_.groups[group].main.terms / kPreloadedTerms, 1);
      start.depth_blocks = *std::prev(std::ranges::upper_bound(depth->knob.values, blocks));
    }
    if (!cluster_.groups[group].main.reduces()) set(&Tiling::rows_outer, 1);
    const double cycles = Descend(group, start, bands, held);
    if (cycles < least) {
      least = cycles;
      setting.tilings[group] = start;
    }
  };
  // Rows and columns trade against each other, so a descent rarely leaves the shape it starts in.
  // Only the best form tries the broad shapes. Narrow ones mislead where weights come from memory.
  for (int64_t columns : values_of(&Tiling::columns)) {
    if (columns > kNarrowTile + (given.preload != 0 ? 1 : 0)) {
      start_from(setting.tilings[group].form, columns);
      continue;
    }
    for (int64_t form : values_of(&Tiling::form)) start_from(form, columns);
  }
}

ClusterSpace::Setting ClusterSpace::Rebanded(Setting setting, const Banding& banding) const {
  setting.banding = banding;
  const Bands bands(cluster_, banding);
  for (int group = 0; group < cluster_.groups.size(); ++group)
    Descend(group, setting.tilings[group], bands);
  return setting;
}

ClusterSpace::Setting ClusterSpace::Sweep(const Setting& setting, int64_t Banding::* part) const {
  const auto slot = std::ranges::find(slots_, part, &Slot::part);
  if (slot == slots_.end()) return setting;
  std::optional<Setting> best;
  double least = HUGE_VAL;
  for (Banding banding = setting.banding; int64_t value : slot->knob.values) {
    if (value == 0 && part != &Banding::runs) continue;
    banding.*part = value;
    Setting next = Rebanded(setting, banding);
    const double cycles = CyclesOf(next);
    if (best && cycles >= least) continue;
    best = std::move(next);
    least = cycles;
  }
  return *best;
}

void ClusterSpace::FindBest() {
  const auto optimized = [&](Setting setting) {
    for (int group = 0; group < cluster_.groups.size(); ++group) Optimize(group, setting);
    return setting;
  };
  const auto refined = [&](const Setting& setting) {
    return Sweep(Sweep(optimized(setting), &Banding::runs), &Banding::band);
  };
  for (const Slot& slot : slots_) slot.In(best_) = slot.knob.values[0];
  best_ = optimized(best_);
  if (cluster_.axes.empty()) return;
  rivals_ = {best_,
             refined(Sweep(Sweep(Sweep(best_, &Banding::band), &Banding::runs), &Banding::band))};
  if (const auto slice = std::ranges::find(slots_, &Banding::slice, &Slot::part);
      slice != slots_.end()) {
    // Slices of a broad band, which reuses its operands; and of one that is a tile of registers.
    const std::vector<int64_t>& bands = slots_[0].knob.values;
    const Setting whole = rivals_.back();
    for (int64_t band : {12 * kRegisterBand, kRegisterBand}) {
      Setting start = whole;
      start.banding.band = *std::prev(std::ranges::upper_bound(bands, band));
      start.banding.slice = slice->knob.values[slice->knob.values.size() / 2];
      Optimize(0, start);
      rivals_.push_back(refined(Sweep(start, &Banding::slice)));
    }
  }
  best_ = std::ranges::min(rivals_, {}, [&](const Setting& rival) { return CyclesOf(rival); });
}

std::vector<Point> ClusterSpace::Alternatives(const Point& best) const {
  std::vector<Point> points;
  for (const Setting& rival : rivals_) {
    if (Project(rival) != best) points.push_back(Project(rival));
  }
  const Setting given = Expand(best);
  const Bands bands(cluster_, given.banding);
  const double cycles = CyclesOf(given);
  const auto matters = [&](const Slot& slot) {
    return slot.group < 0 ||
           (IsStructural(slot.knob) &&
            GroupCycles(slot.group, given.tilings[slot.group], bands) >= kMinorGroup * cycles);
  };
  for (int n = 0; n < slots_.size(); ++n) {
    const Slot& slot = slots_[n];
    if (!matters(slot) || !Live(best, n)) continue;
    for (int64_t value : slot.knob.values) {
      if (value == best[n]) continue;
      Setting setting = given;
      slot.In(setting) = value;
      if (CyclesOf(setting) == cycles) continue;  // It has no effect here.
      if (slot.group >= 0) Optimize(slot.group, setting, &slot);
      points.push_back(Project(slot.group >= 0 ? setting : Rebanded(setting, setting.banding)));
    }
  }
  return points;
}

}  // namespace hone::rules
