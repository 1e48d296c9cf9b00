#include "core/rules/traffic.h"

#include <algorithm>
#include <numeric>

namespace hone::rules {
namespace {

using target::kCacheLine;
using Sizes = Geometry::Sizes;

constexpr double kCopyStart = 30;  // In cycles.
constexpr double kMostScatter = 8;
// Short runs of stores cost this many times what short runs of loads do.
constexpr double kScatteredStore = 2;

class TrafficEstimator {
 public:
  TrafficEstimator(const Group& group, const Geometry& geometry, const target::Target& target,
                   Distance distance)
      : group_(group),
        main_(group.main),
        g_(geometry),
        form_(geometry.form),
        target_(target),
        distance_(distance) {
    FindLevels();
  }

  Traffic Run() const {
    Traffic traffic{.cycles = Writing()};
    for (const Access& read : main_.reads) {
      traffic.cycles += g_.Blocks() * Fetching(read);
      AddCopy(read, traffic);
      // Nothing comes before a thread's first piece to fetch it.
      if (g_.Preloads(read))
        traffic.start_cycles +=
            FromAfar(read.tensor) * read.Footprint(SweepsReuse(read) ? sweep_.box : g_.block);
    }
    return traffic;
  }

 private:
  double PerByte(double bytes) const { return CyclesPerByte(bytes, target_); }

  // What a tile has just used is fetched again behind its arithmetic; a first touch is not.
  double FromAfar(int tensor) const {
    const double cycles = PerByte(distance_(tensor));
    return cycles == 0 ? 0 : std::max(cycles, 1.0 / 40);
  }

  // How much dearer `access` is for touching memory in short runs, as it does within `box`.
  double Scatter(const Access& access, const Sizes& box) const {
    int64_t run = 1;
    for (bool grew = true; std::exchange(grew, false);) {
      for (int variable = 0; variable < box.size(); ++variable) {
        const Motion& motion = access.motions[variable];
        const int64_t stride = std::abs(motion.stride.value_or(motion.Leaps(0) ? 0 : 1));
        if (stride == 0 || stride > run + 2 || stride * box[variable] <= run) continue;
        run = stride * box[variable];
        grew = true;
      }
    }
    return run >= access.elements ? 1 : 1 + 2.0 * kCacheLine / (run * access.bytes);
  }

  // The sizes of one turn of the block's outer loop, and of one tile, over the block's terms.
  void FindLevels() {
    Sizes tile = g_.block;
    std::copy_n(g_.tile.begin(), main_.rank, tile.begin());
    Sizes sweep = g_.block;
    const bool by_rows = g_.tiling.rows_outer != 0;
    for (int axis :
         {by_rows ? form_.outer_row : form_.outer_column, by_rows ? form_.row : form_.column}) {
      if (axis >= 0) sweep[axis] = g_.tile[axis];
    }
    sweep_ = {sweep, Footprint(sweep)};
    tile_ = {tile, Footprint(tile)};
  }

  // The bytes of `read` that all the boxes of size `inner` in a block touch. A short one at the
  // edge still takes all of an operand that does not move that way.
  double InEach(const Access& read, const Sizes& inner) const {
    double bytes = read.Footprint(inner);
    for (int axis = 0; axis < main_.rank; ++axis) {
      const double count = static_cast<double>(g_.block[axis]) / inner[axis];
      bytes *= read.motions[axis].stride == 0 ? std::ceil(count) : count;
    }
    return bytes;
  }

  double Footprint(const Sizes& box) const {
    double bytes = 0;
    for (const Access& read : main_.reads) bytes += read.Footprint(box) / (read.alone ? 1 : 2);
    return bytes;
  }

  // Bringing `read` to the tiles of one block: once from afar, then again for each sweep of the
  // inner loop and for each tile, from as near as it has stayed.
  double Fetching(const Access& read) const {
    const Sizes& sweep = sweep_.box;
    const Sizes& tile = tile_.box;
    const auto staging = g_.PackingOf(read).first;
    const bool packed = staging != kInPlace;
    const double once = read.Footprint(g_.block);
    const double by_sweeps = InEach(read, sweep);
    const double by_tiles = InEach(read, tile);
    // Short runs cost little where arithmetic reuses each value many times, as it does a broadcast.
    const bool broadcast = main_.reduces() && form_.along < 0 && !g_.Moves(read, form_.column);
    const Sizes& run = main_.reduces() ? (broadcast ? g_.block : tile) : sweep;
    // With no sums to wait for, many loads are under way at once.
    const double scatter = packed ? 1 : 1 + (Scatter(read, run) - 1) / (main_.reduces() ? 1 : 4);
    // Rows a large power of two apart fall in the same few sets of each cache.
    const int64_t step =
        main_.reduces() ? std::abs(read.by_term().stride.value_or(0)) * read.bytes : 0;
    double crowding = 1;
    if (!packed && step > kCacheLine)
      crowding = std::max(std::gcd(step, kWayBytes) / read.Footprint(TermOf(tile)), 1.0);
    const double far = FromAfar(read.tensor);
    const bool nearby = staging == kForEachBlock || staging == kForEachPanel;
    const double first =
        far * once * (nearby ? Scatter(read, staging == kForEachPanel ? tile : g_.block) : scatter);
    const double again =
        (by_sweeps - once) * std::min(PerByte(sweep_.bytes * crowding),
                                      packed ? 1 : std::max(far, 0.01) * crowding) +
        (by_tiles - by_sweeps) * PerByte(tile_.bytes * crowding);
    return (first + again * scatter) / (read.alone ? 1 : 3);
  }

  bool SweepsReuse(const Access& read) const {
    return read.Footprint(sweep_.box) == read.Footprint(tile_.box);
  }

  Sizes TermOf(Sizes box) const {
    std::fill(box.begin() + main_.rank, box.end(), 1);
    return box;
  }

  // Packing or padding `read`.
  void AddCopy(const Access& read, Traffic& traffic) const {
    auto [staging, variable] = g_.PackingOf(read);
    if (g_.PaddingOf(read) != kInPlace) staging = g_.PaddingOf(read);
    if (staging == kInPlace || read.constant) return;
    // A padded copy has a border in each row, and a packed one may have to transpose.
    const double lanes = variable < 0 ? g_.lanes : std::min<double>(g_.lanes, g_.tile[variable]);
    double per_vector = 3;
    if (variable >= 0)
      per_vector = read.motions[variable].stride == 1 ? 1.5 : lanes == g_.lanes ? 4 : 10;
    if (variable < 0 && g_.Widens(read) && read.by_term().stride == 1) per_vector = 1;
    const double per_element = per_vector / lanes;
    if (staging == kWhole) {
      const double bytes = static_cast<double>(read.elements) * read.bytes;
      // Each thread then reads what the others wrote.
      ++traffic.whole_copies;
      traffic.whole_copy_cycles +=
          read.elements * per_element +
          2 * bytes * std::max(PerByte(bytes + distance_(read.tensor)), 1.0 / 16);
      return;
    }
    const bool outermost = (variable == form_.row) == (g_.tiling.rows_outer != 0);
    const Sizes& tile = tile_.box;
    const double bytes =
        staging == kForEachPanel && !outermost ? InEach(read, tile) : read.Footprint(g_.block);
    traffic.copy_cycles +=
        g_.Blocks() * (kCopyStart +
                       bytes / read.bytes * per_element *
                           (read.guarded ? std::min(Scatter(read, g_.block), 3.0) : 1) +
                       bytes * PerByte(read.Footprint(staging == kForEachPanel ? tile : g_.block)));
  }

  double Writing() const {
    const Pattern& last = group_.last();
    Sizes whole(last.extents.size(), 1);
    Sizes sweep = whole;
    const Sizes& own = sweep_.box;
    for (int axis = 0; axis < main_.rank; ++axis) {
      if (group_.last_axes[axis] < 0) continue;
      whole[group_.last_axes[axis]] = g_.extents[axis];
      sweep[group_.last_axes[axis]] = own[axis];
    }
    const double bytes = last.write.Footprint(whole);
    const double revisits =
        2 * (g_.DepthBlocks() - 1) * PerByte(main_.write.Footprint(g_.block) + Footprint(g_.block));
    return bytes * (FromAfar(last.stage) + revisits) *
           std::min(1 + kScatteredStore * (Scatter(last.write, sweep) - 1), kMostScatter);
  }

  struct Level {
    Sizes box;
    double bytes = 0;  // Of all operands.
  };

  const Group& group_;
  const Pattern& main_;
  const Geometry& g_;
  const Form& form_;
  const target::Target& target_;
  Distance distance_;
  Level sweep_;
  Level tile_;
};

}  // namespace

int64_t BytesKeptInLastCache(const target::Target& target) {
  return std::min(target.l3_bytes / 4, int64_t{12} << 20);
}

double CyclesPerByte(double bytes, const target::Target& target) {
  if (bytes <= 0.75 * target.l1_bytes) return 0;
  if (bytes >= kUncached) return 1.0 / 4;
  if (bytes <= 0.7 * target.l2_bytes) return 1.0 / 100;
  return bytes <= BytesKeptInLastCache(target) ? 1.0 / 16 : 1.0 / 6;
}

Traffic EstimateTraffic(const Group& group, const Geometry& geometry, const target::Target& target,
                        Distance distance) {
  return TrafficEstimator(group, geometry, target, distance).Run();
}

}  // namespace hone::rules
