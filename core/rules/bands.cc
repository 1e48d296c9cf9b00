#include "core/rules/bands.h"

#include <algorithm>

namespace hone::rules {
namespace {

// An operand that fewer bands or slices share counts as met for the first time in each.
constexpr int64_t kMinReuse = 3;

// The share of what a band touches that is still wanted at any one time.
constexpr double kLive = 0.8;
// Some of the next band's rows arrive early.
constexpr double kArriving = 1.5;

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
  const int64_t along_last = std::exchange(tasks_, 1);
  for (int axis : cluster.axes) {
    const int64_t count = axis == cluster.axes.back() ? along_last : extents[axis];
    tasks_ *= count;
    if ((cluster.groups[0].last().open & Bit(axis)) == 0) closed_tasks_ *= count;
  }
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
  double own_rows = 0;  // Of the inputs and the output, what no other band has.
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
    (first ? own_rows : sliced ? in_slice.made : band.made) += BytesMade(group, extents);
    for (const Access& read : group.main.reads) {
      if (read.nearby) continue;
      const double bytes = read.Footprint(extents) * (1 + group.siblings.size());
      if (moves(read, group.reaches.back().axis) && !ReadEarlier(group, read)) own_rows += bytes;
      if (along >= 0) in_slice.read += bytes;
      band.read += bytes * (along >= 0 && moves(read, along) ? slices : 1);
    }
  }
  footprint_ = kLive * (in_slice.made + band.made + kArriving * own_rows);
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
                              Slices(group) ? kLive * in_slice.made : footprint_);
    note_reads(group, group.main);
    for (const Group& sibling : group.siblings) note_reads(group, sibling.main);
  }
}

bool Bands::ReadEarlier(const Group& group, const Access& read) const {
  return std::any_of(
      &group + 1, cluster_.groups.data() + cluster_.groups.size(), [&](const Group& earlier) {
        return std::ranges::count(earlier.main.reads, read.tensor, &Access::tensor) > 0;
      });
}

double Bands::Reread(const Group& group) const {
  double bytes = 0;
  for (const Access& read : group.main.reads) {
    if (!group.reaches.empty() && read.alone && !read.nearby &&
        read.motions[group.reaches.back().axis].stride != 0 && ReadEarlier(group, read))
      bytes += read.Footprint(NewExtents(group));
  }
  return bytes;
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
