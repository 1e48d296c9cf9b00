// What a cluster's setting comes to: each group's geometry, whether it fits the bands, and its
// time.
#include <algorithm>
#include <limits>
#include <numeric>

#include "core/rules/cluster_space.h"
#include "core/rules/estimate.h"
#include "core/rules/steps.h"

namespace hone::rules {
namespace {

// A copy that one thread makes for itself, against one that the threads make for each other.
constexpr double kPrivateCopy = 0.5;
// Cycles for each byte that a group passes on through the second cache.
constexpr double kSpill = 1.0 / 16;
// The share of a reduction's time that is left when it runs behind its terms' arithmetic.
constexpr double kOverlapped = 0.3;
// Going along several long rows of memory at once is this much slower than to one after another.
constexpr double kInterleavedRows = 1.3;
constexpr int64_t kLongRowBytes = 1024;
constexpr int64_t kMaxTestedCopies = 48;  // More are slow to compile.

bool InterleavesLongRows(const Pattern& pattern, const Geometry& geometry) {
  const Form& form = geometry.form;
  const int along = geometry.vector();
  const auto streams = [&](const Access& access) {
    return !access.nearby && geometry.Moves(access, form.row) &&
           access.motions[along].stride == 1 &&
           geometry.extents[along] * access.bytes >= kLongRowBytes;
  };
  if (geometry.TileAlong(form.row) == 1) return false;
  return pattern.reduces()
             ? geometry.tiling.packs == 0 && std::ranges::any_of(pattern.reads, streams)
             : streams(pattern.write);
}

bool IsCold(const Group& group, int tensor, const Memory& memory) {
  const auto read = std::ranges::find(group.main.reads, tensor, &Access::tensor);
  return memory.cold_constants && read != group.main.reads.end() && read->constant;
}

// A tile of sums that sticks out of its band has the groups before it make those rows too. The
// tile's own group is charged for them.
double Overshoot(const Group& group, const Geometry& geometry, const Bands& bands) {
  const Reach& reach = group.reaches.back();
  const int64_t rows = geometry.extents[reach.axis];
  const int64_t tile = geometry.tile[reach.axis];
  if (!group.epilogue || reach.overlaps() || bands.Aligned(group, reach.axis, tile) ||
      std::ranges::none_of(group.main.reads, &Access::nearby))
    return 1;
  return static_cast<double>(ir::RoundUp(rows, tile)) / rows;
}

}  // namespace

bool ClusterSpace::TakesBlocks(int group, bool banded, int64_t slice) const {
  return !banded || (families_[group].fixed.packs != 0 && (group > 0 || slice == 0));
}

Geometry ClusterSpace::GeometryOf(int group, Tiling tiling, const Bands& bands,
                                  std::vector<int64_t> extents) const {
  const bool hosts_slices = group == 0 && bands.slice() > 0;
  if (!TakesBlocks(group, bands.banded(), bands.slice()))
    tiling.row_blocks = tiling.column_blocks = tiling.depth_blocks = 1;
  const Group& own = cluster_.groups[group];
  const Form& form = families_[group].forms[tiling.form];
  if (bands.Rolls(own) && form.row >= 0)
    tiling.rows = std::min(tiling.rows, bands.NewExtents(own)[form.row]);
  const Site site{std::move(extents), bands.banded() ? 1 : threads_, bands.banded()};
  Geometry geometry(own, form, tiling, site, target_);
  if (hosts_slices) {
    geometry.depth = cluster_.sliced;
    geometry.block[geometry.depth] = bands.slice();
    geometry.tile[geometry.depth] = std::min(geometry.tile[geometry.depth], bands.slice());
  }
  return geometry;
}

bool ClusterSpace::Fits(const Group& group, const Geometry& geometry, const Bands& bands) const {
  if (!bands.banded()) return true;
  // Each task would compute the slices again, and a float sum may add only so many.
  if (&group == cluster_.groups.data() && bands.slice() > 0 &&
      (geometry.tasks > 1 || geometry.DepthBlocks() > schedule::kMaxChain))
    return false;
  // A vector cannot run round a ring, nor from one packed panel into the next.
  const int axis = group.reaches.back().axis;
  const int vector = geometry.vector();
  if (vector - geometry.form.merged <= axis && axis <= vector &&
      std::ranges::any_of(cluster_.groups, [&](const Group& each) { return bands.Rolls(each); }))
    return false;
  // Where bands overlap, the height of a tile at their edge is known only at run time, so each copy
  // of its statement gets a test.
  if (group.reaches.back().overlaps() && geometry.tile[axis] > 1 &&
      std::accumulate(geometry.tile.begin(), geometry.tile.end(), int64_t{1}, std::multiplies()) >
          kMaxTestedCopies * geometry.lanes)
    return false;
  return std::ranges::all_of(group.main.reads, [&](const Access& read) {
    const auto [staging, variable] = geometry.PackingOf(read);
    // Rows that the band has just made, and that no tile shares, gain nothing from a copy.
    if (staging != kInPlace && variable >= 0 && read.nearby &&
        geometry.TileAlong(geometry.form.row) == 1)
      return false;
    return staging == kInPlace || bands.Aligned(group, variable, geometry.TileAlong(variable));
  });
}

double ClusterSpace::GroupCycles(int group, const Tiling& tiling, const Bands& bands) const {
  const Group& own = cluster_.groups[group];
  Geometry geometry = GeometryOf(group, tiling, bands, bands.NewExtents(own));
  if (!Fits(own, geometry, bands)) return std::numeric_limits<double>::infinity();
  const bool in_registers = group == 0 && bands.slice() > 0 &&
                            std::equal(geometry.tile.begin(), geometry.tile.begin() + own.main.rank,
                                       geometry.extents.begin());
  const bool overlapped =
      in_registers && UnrollsSlice(geometry) &&
      geometry.TileAlong(geometry.form.row) * geometry.tiling.width * 2 < target_.vector_registers;
  if (in_registers) {
    // One tile covers the band, so it stays in registers from the first slice to the last.
    geometry.block = geometry.extents;
    geometry.depth = -1;
  }

  double passed = 0;  // Within bands, what the groups pass to each other takes no room.
  for (const Group& inner : absl::MakeSpan(cluster_.groups).subspan(1)) {
    passed += static_cast<double>(inner.last().write.elements) * inner.last().write.bytes;
  }
  const auto distance = [&](int tensor) {
    if (!bands.banded() && IsCold(own, tensor, memory_)) return kUncached;
    return bands.Distance(tensor).value_or((memory_.bytes - (bands.banded() ? passed : 0)) /
                                           threads_);
  };
  Cost cost = Estimate(own, geometry, threads_, target_, distance);
  for (const Group& sibling : own.siblings) {
    const Cost more = Estimate(sibling, geometry, threads_, target_, distance);
    cost = {cost.cycles + more.cycles, cost.shared_work + more.shared_work};
  }

  // Terms that come straight from the registers of a tile are folded while the next one starts.
  if (overlapped) cost.cycles *= kOverlapped;

  if (bands.banded() && InterleavesLongRows(own.main, geometry)) cost.cycles *= kInterleavedRows;
  if (bands.banded()) cost.cycles *= Overshoot(own, geometry, bands);
  if (const double far = CyclesPerByte(bands.banded() ? bands.footprint() : memory_.bytes, target_);
      far > 0)
    cost.cycles += (kSpill / 2 + far) * bands.Reread(own) / (geometry.parallel ? threads_ : 1);
  if (group > 0) {
    const double bytes = BytesMade(own, bands.NewExtents(own));
    if (!bands.banded() && threads_ > 1) {
      cost.shared_work += kHandOver * bytes;
    } else if (const double far = CyclesPerByte(distance(own.last().stage), target_); far > 0) {
      cost.cycles += (kSpill + far) * bytes;
    }
  }

  // Every thread fetches all the weights, in its first band.
  for (const Access& read : own.main.reads) {
    if (bands.banded() && IsCold(own, read.tensor, memory_))
      cost.cycles += kUnhidden * CyclesPerByte(kUncached, target_) * read.elements * read.bytes *
                     threads_ / (bands.Repeats(own) * bands.tasks());
  }

  double task = cost.cycles * bands.Repeats(own);
  double copies = cost.shared_work / threads_;
  if (bands.runs() > 0)
    task += std::exchange(copies, 0) * threads_ * kPrivateCopy * bands.runs() / bands.tasks();
  if (threads_ == 1 || bands.tasks() == 1) return task * bands.tasks() + copies;
  // The groups share one parallel loop, and the first pays for it.
  return Shared(task, bands.tasks(), threads_) + copies +
         Ragged(task, bands.tasks(), bands.closed_tasks(), cluster_.groups[0].last().fill,
                threads_) -
         (group == 0 ? 0 : Shared(0, bands.tasks(), threads_));
}

double ClusterSpace::CyclesOf(const Setting& setting) const {
  const Bands bands(cluster_, setting.banding);
  double cycles = 0;
  for (int group = 0; group < cluster_.groups.size(); ++group)
    cycles += GroupCycles(group, setting.tilings[group], bands);
  return cycles;
}

}  // namespace hone::rules
