#include "core/rules/bands.h"

#include <algorithm>

namespace hone::rules {
namespace {

// An operand that fewer bands or slices share counts as met for the first time in each.
constexpr int64_t kMinReuse = 3;

// The share of what a band makes that is still wanted at any one time.
constexpr double kLive = 0.9;

}  // namespace

double BytesMade(const Group& group, absl::Span<const int64_t> extents) {
  return group.main.write.Footprint(extents) / group.main.write.bytes * group.last().write.bytes;
}

Bands::Bands(const Cluster& cluster, const Banding& banding)
    : cluster_(cluster), banding_(banding.band > 0 ? banding : Banding{}) {
  if (!banded()) return;
  const std::vector<int64_t>& extents = cluster.groups[0].last().extents;
  extent_ = extents[cluster.axes.back()];
  tasks_ = ir::CeilDiv(extent_, banding.band);
  if (banding.runs > 0) {
    per_run_ = ir::CeilDiv(tasks_, banding.runs);
    tasks_ = banding_.runs = ir::CeilDiv(tasks_, per_run_);
  }
  for (int axis : cluster.axes) tasks_ *= axis == cluster.axes.back() ? 1 : extents[axis];
  FindDistances();
}

bool Bands::Rolls(const Group& group) const {
  if (per_run_ == 1 || Slices(group) || !group.reaches.back().overlaps()) return false;
  const int axis = group.last_axes[group.reaches.back().axis];
  return axis >= 0 && axis + 1 < group.last().rank;
}

std::vector<int64_t> Bands::Extents(const Group& group) const {
  std::vector<int64_t> extents = group.main.extents;
  const auto narrow = [&](const Reach& reach, int64_t steps) {
    extents[reach.axis] = std::min(extents[reach.axis], reach.scale * (steps - 1) + 1 + reach.halo);
  };
  for (size_t n = 0; banded() && n < group.reaches.size(); ++n)
    narrow(group.reaches[n], n + 1 == group.reaches.size() ? banding_.band : 1);
  if (Slices(group)) narrow(*group.slice, slice());
  return extents;
}

std::vector<int64_t> Bands::NewExtents(const Group& group) const {
  std::vector<int64_t> extents = Extents(group);
  if (Rolls(group)) {
    const Reach& reach = group.reaches.back();
    extents[reach.axis] = std::min(extents[reach.axis], reach.scale * banding_.band);
  }
  return extents;
}

double Bands::Repeats(const Group& group) const {
  if (!banded()) return 1;
  double repeats = std::min<double>(per_run_, static_cast<double>(extent_) / banding_.band);
  if (Rolls(group)) {
    const Reach& reach = group.reaches.back();
    repeats += (reach.halo + 1.0 - reach.scale) / (reach.scale * banding_.band);
  }
  if (!Slices(group)) return repeats;
  return repeats * cluster_.groups[0].main.extents[cluster_.sliced] / slice();
}

bool Bands::Aligned(const Group& group, int variable, int64_t size) const {
  const auto cuts_tiles = [&](const Reach& reach, int64_t steps) {
    return reach.axis == variable && reach.scale * steps < group.main.extents[variable] &&
           (reach.overlaps() || reach.scale * steps % size != 0);
  };
  return !(banded() && cuts_tiles(group.reaches.back(), banding_.band)) &&
         !(Slices(group) && cuts_tiles(*group.slice, slice()));
}

void Bands::FindDistances() {
  struct Touched {
    double made = 0;
    double read = 0;
  };
  Touched band;
  Touched in_slice;
  const double slices =
      slice() > 0 ? ir::CeilDiv(cluster_.groups[0].main.extents[cluster_.sliced], slice()) : 1;
  const auto moves = [](const Access& read, int variable) {
    return read.motions[variable].stride != 0;
  };
  for (const Group& group : cluster_.groups) {
    std::vector<int64_t> extents = Extents(group);
    const bool first = &group == cluster_.groups.data();
    const bool sliced = Slices(group);
    if (first && slice() > 0) extents[cluster_.sliced] = slice();
    const int along = sliced ? group.slice->axis : first && slice() > 0 ? cluster_.sliced : -1;
    if (!first) (sliced ? in_slice : band).made += BytesMade(group, extents);
    for (const Access& read : group.main.reads) {
      if (read.nearby) continue;
      const double bytes = read.Footprint(extents) * (1 + group.siblings.size());
      if (along >= 0) in_slice.read += bytes;
      band.read += bytes * (along >= 0 && moves(read, along) ? slices : 1);
    }
  }
  const auto note_reads = [&](const Group& group, const Pattern& pattern) {
    for (const Access& read : pattern.reads) {
      if (read.nearby) continue;
      if (Slices(group) && slices >= kMinReuse && !moves(read, group.slice->axis)) {
        distances_.emplace_back(read.tensor, in_slice.made + in_slice.read);
      } else if (extent_ >= kMinReuse * banding_.band && !moves(read, group.reaches.back().axis)) {
        distances_.emplace_back(read.tensor, band.made + in_slice.made + band.read);
      }
    }
  };
  for (const Group& group : cluster_.groups) {
    if (&group != cluster_.groups.data())
      distances_.emplace_back(group.last().stage,
                              kLive * (in_slice.made + (Slices(group) ? 0 : band.made)));
    note_reads(group, group.main);
    for (const Group& sibling : group.siblings) note_reads(group, sibling.main);
  }
}

std::optional<double> Bands::Distance(int tensor) const {
  const auto found = std::ranges::find(distances_, tensor, &std::pair<int, double>::first);
  return found == distances_.end() ? std::nullopt : std::optional(found->second);
}

Bands::Opened Bands::Open(Recorder& recorder, int threads) const {
  const Pattern& last = cluster_.groups[0].last();
  Opened opened{Sequence(last.rank)};
  if (!banded()) return opened;
  Loops outer;
  for (int axis : cluster_.axes) {
    std::tie(outer.emplace_back(), opened.loops[axis]) = recorder.Split(
        last.stage, axis, last.extents[axis], axis == cluster_.axes.back() ? banding_.band : 1);
  }
  int within = kNoLoop;
  std::tie(outer.back(), within) =
      recorder.Split(last.stage, outer.back(), ir::CeilDiv(extent_, banding_.band), per_run_);
  recorder.Reorder(last.stage, outer + Loops{within} + opened.loops);
  int task = recorder.Fuse(last.stage, outer);
  if (threads > 1) task = ShareOut(recorder, last.stage, task, tasks_, threads);
  if (task != kNoLoop) opened.band = {last.stage, task};
  if (runs() > 0) opened.run = opened.band;
  if (within != kNoLoop) opened.band = {last.stage, within};
  return opened;
}

}  // namespace hone::rules
