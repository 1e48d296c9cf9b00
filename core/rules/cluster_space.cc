#include "core/rules/cluster_space.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/rules/estimate.h"
#include "core/rules/steps.h"

namespace hone::rules {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool IsStructural(const Knob& knob) {
  return knob.field == &Tiling::form || knob.field == &Tiling::pack_columns ||
         knob.field == &Tiling::pad || knob.field == &Tiling::rows_outer ||
         knob.field == &Tiling::columns || knob.field == &Tiling::parallel;
}

}  // namespace

ClusterSpace::ClusterSpace(Cluster cluster, const target::Target& target, int threads,
                           double program_bytes)
    : cluster_(std::move(cluster)),
      target_(target),
      threads_(threads),
      program_bytes_(program_bytes) {
  if (!cluster_.axes.empty()) {
    const int64_t extent = cluster_.groups[0].last().extents[cluster_.axes.back()];
    Knob band{"band", nullptr, Ladder(extent)};
    band.values.back() = extent;
    band.values.insert(band.values.begin(), 0);  // No bands: each group runs whole.
    slots_.push_back({-1, std::move(band)});
  }
  for (int index = 0; index < cluster_.groups.size(); ++index) {
    const Group& group = cluster_.groups[index];
    std::optional<Family> contraction = Contraction(group, target);
    Family& family =
        families_.emplace_back(contraction ? *std::move(contraction) : Fallback(group, target));
    Knob form{"form", &Tiling::form, std::vector<int64_t>(family.forms.size())};
    std::iota(form.values.begin(), form.values.end(), 0);
    slots_.push_back({index, std::move(form)});
    for (const Knob& knob : family.knobs) {
      if (knob.values.size() > 1 && (threads > 1 || knob.field != &Tiling::parallel))
        slots_.push_back({index, knob});
    }
  }
}

std::vector<Parameter> ClusterSpace::Parameters(const std::string& prefix) const {
  std::vector<Parameter> parameters;
  parameters.reserve(slots_.size());
  for (const auto& [group, knob] : slots_) {
    parameters.push_back(
        {absl::StrCat(prefix, group < 0 ? "" : absl::StrCat(group, "."), knob.name), knob.values});
  }
  return parameters;
}

int64_t ClusterSpace::BandCount(int64_t band) const {
  int64_t count = 1;
  for (int axis : cluster_.axes)
    count *= ir::CeilDiv(cluster_.groups[0].last().extents[axis],
                         axis == cluster_.axes.back() ? band : 1);
  return count;
}

Site ClusterSpace::SiteOf(int group, int64_t band) const {
  const Group& own = cluster_.groups[group];
  Site site{own.main.extents, band == 0 ? threads_ : 1, band != 0};
  for (size_t n = 0; band != 0 && n < own.reaches.size(); ++n) {
    const auto [axis, scale, halo] = own.reaches[n];
    const int64_t size = n + 1 == own.reaches.size() ? band : 1;
    site.extents[axis] = std::min(own.main.extents[axis], scale * (size - 1) + 1 + halo);
  }
  return site;
}

Geometry ClusterSpace::GeometryOf(int group, Values point) const {
  Tiling tiling = families_[group].fixed;
  for (size_t n = 0; n < slots_.size(); ++n) {
    if (slots_[n].group == group) tiling.*slots_[n].knob.field = point[n];
  }
  return {cluster_.groups[group], families_[group].forms[tiling.form], tiling,
          SiteOf(group, BandOf(point)), target_};
}

double ClusterSpace::GroupCycles(int group, Values point) const {
  const int64_t band = BandOf(point);
  const double bands = band == 0 ? 1 : BandCount(band);
  double passed = 0;  // The bytes that the groups pass to each other.
  for (const Group& inner : absl::MakeSpan(cluster_.groups).subspan(1)) {
    passed += static_cast<double>(inner.last().write.elements) * inner.last().write.bytes;
  }
  const auto distance = [&](int tensor) {
    const auto makes = [&](const Group& inner) { return inner.last().stage == tensor; };
    const bool inside = std::any_of(cluster_.groups.begin() + 1, cluster_.groups.end(), makes);
    return band != 0 && inside ? passed / bands
                               : (program_bytes_ - (band != 0 ? passed : 0)) / threads_;
  };
  const Cost cost =
      Estimate(cluster_.groups[group], GeometryOf(group, point), threads_, target_, distance);
  const double own = band == 0 || threads_ == 1 || bands == 1
                         ? bands * cost.cycles
                         : Shared(cost.cycles, bands, threads_);
  return own + cost.shared_work / threads_;
}

double ClusterSpace::Cycles(Values point) const {
  double cycles = 0;
  for (int group = 0; group < cluster_.groups.size(); ++group) cycles += GroupCycles(group, point);
  return cycles;
}

std::vector<float> ClusterSpace::Features(Values point) const {
  const int longest = std::ranges::max(Sequence(static_cast<int>(cluster_.groups.size())), {},
                                       [&](int group) { return GroupCycles(group, point); });
  return FeaturesOf(cluster_.groups[longest], GeometryOf(longest, point));
}

void ClusterSpace::Write(Values point, Recorder& recorder) const {
  const int64_t band = BandOf(point);
  std::optional<schedule::Place> host;
  for (int index = 0; index < cluster_.groups.size(); ++index) {
    const Group& group = cluster_.groups[index];
    const Pattern& last = group.last();
    Loops loops = Sequence(last.rank);
    if (index == 0 && band != 0) {
      std::vector<int> outer;
      for (int axis : cluster_.axes) {
        std::tie(outer.emplace_back(), loops[axis]) = recorder.Split(
            last.stage, axis, last.extents[axis], axis == cluster_.axes.back() ? band : 1);
      }
      std::vector<int> order = outer;
      order.insert(order.end(), loops.begin(), loops.end());
      recorder.Reorder(last.stage, order);
      int loop = recorder.Fuse(last.stage, outer);
      if (threads_ > 1) loop = ShareOut(recorder, last.stage, loop, BandCount(band), threads_);
      if (loop != kNoLoop) host = {last.stage, loop};
    }
    WriteSteps(recorder, group, GeometryOf(index, point), std::move(loops), host, threads_);
    if (index > 0) recorder.ComputeAt(last.stage, host);
  }
}

double ClusterSpace::Descend(int group, Point& point, absl::Span<const int> held) const {
  double best = GroupCycles(group, point);
  const auto is_free = [&](int n) {
    return n < slots_.size() && slots_[n].group == group && slots_[n].knob.field != &Tiling::form &&
           std::ranges::count(held, n) == 0;
  };
  const auto attempt = [&](int n, int64_t value) {
    const int64_t before = std::exchange(point[n], value);
    const double cycles = before == value ? best : GroupCycles(group, point);
    if (cycles < best) {
      best = cycles;
    } else {
      point[n] = before;
    }
  };
  for (bool improved = true; improved;) {
    const double before = best;
    for (int n = 0; n < slots_.size(); ++n) {
      if (!is_free(n)) continue;
      for (int64_t value : slots_[n].knob.values) attempt(n, value);
    }
    improved = best < before;
  }
  return best;
}

void ClusterSpace::Optimize(int group, Point& point, std::vector<int> held) const {
  const auto slot_of = [&](int64_t Tiling::* field) {
    const auto found = std::ranges::find_if(
        slots_, [&](const Slot& slot) { return slot.group == group && slot.knob.field == field; });
    const int n = static_cast<int>(found - slots_.begin());
    return found == slots_.end() || std::ranges::count(held, n) > 0 ? -1 : n;
  };
  const auto values_of = [&](int slot) {
    return slot < 0 ? std::vector<int64_t>{0} : slots_[slot].knob.values;
  };
  const int form = slot_of(&Tiling::form);
  const int columns = slot_of(&Tiling::columns);
  Point best = point;
  double least = kInfinity;
  for (int64_t form_value : values_of(form)) {
    // Rows and columns trade against each other, so a descent rarely leaves the shape it starts in.
    for (int64_t columns_value : values_of(columns)) {
      if (columns_value > 4) break;
      Point start = point;
      const auto set = [&](int slot, int64_t value) {
        if (slot >= 0)
          start[slot] =
              std::clamp(value, slots_[slot].knob.values.front(), slots_[slot].knob.values.back());
      };
      set(form, form_value);
      set(columns, columns_value);
      for (auto field : {&Tiling::rows, &Tiling::unroll, &Tiling::parallel}) set(slot_of(field), 1);
      set(slot_of(&Tiling::pack_columns), kForEachBlock);
      const double cycles = Descend(group, start, held);
      if (cycles < least) {
        least = cycles;
        best = std::move(start);
      }
    }
  }
  point = std::move(best);
}

Point ClusterSpace::Best() const {
  Point point;
  for (const Slot& slot : slots_) point.push_back(slot.knob.values[0]);
  for (int group = 0; group < cluster_.groups.size(); ++group) Optimize(group, point, {});
  if (cluster_.axes.empty()) return point;
  Point best = point;
  for (int64_t band : slots_[0].knob.values) {
    Point banded = point;
    banded[0] = band;
    for (int group = 0; group < cluster_.groups.size(); ++group) Descend(group, banded, {});
    if (Cycles(banded) < Cycles(best)) best = std::move(banded);
  }
  for (int group = 0; best[0] != 0 && group < cluster_.groups.size(); ++group)
    Optimize(group, best, {});
  return best;
}

std::vector<Point> ClusterSpace::Alternatives(const Point& best) const {
  std::vector<Point> points;
  for (int n = 0; n < slots_.size(); ++n) {
    const auto& [group, knob] = slots_[n];
    if (group >= 0 && !IsStructural(knob)) continue;
    for (int64_t value : knob.values) {
      if (value == best[n]) continue;
      Point& point = points.emplace_back(best);
      point[n] = value;
      if (group >= 0) Optimize(group, point, {n});
      for (int each = 0; group < 0 && each < cluster_.groups.size(); ++each)
        Descend(each, point, {});
    }
  }
  return points;
}

}  // namespace hone::rules
