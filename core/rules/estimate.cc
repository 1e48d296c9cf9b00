#include "core/rules/estimate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace hone::rules {
namespace {

using target::kCacheLine;
using Sizes = Geometry::Sizes;

// A core, roughly: what it starts in one cycle, and what some things cost in cycles.
constexpr double kArithmeticPerCycle = 2;
constexpr double kLoadsPerCycle = 2;
constexpr double kInstructionsPerCycle = 3.7;
constexpr double kLoopInstructions = 3;
constexpr double kLoopEntry = 6;
constexpr double kTask = 30;
constexpr double kFork = 1500;

constexpr double kMostScatter = 8;
constexpr int64_t kWayBytes = 4096;  // Addresses this far apart share a set of the first cache.

// More instructions than this in one tile are slow to compile, and overflow the decoded cache.
constexpr double kMaxTileInstructions = 1500;
constexpr int64_t kMaxCopies = 512;

class Estimator {
 public:
  Estimator(const Group& group, const Geometry& geometry, const target::Target& target,
            Distance distance)
      : group_(group),
        main_(group.main),
        g_(geometry),
        form_(geometry.form),
        target_(target),
        distance_(distance) {
    for (int variable = main_.rank; variable < g_.extents.size(); ++variable) {
      if (variable != form_.along) unroll_ *= g_.tile[variable];
      const double steps = std::ceil(static_cast<double>(g_.block[variable]) / g_.tile[variable]);
      if (steps > 1) entries_ = std::exchange(steps_, steps_ * steps);
    }
    if (g_.depth >= 0)
      depth_blocks_ = static_cast<double>(g_.extents[g_.depth]) / g_.block[g_.depth];
    FindLevels();
  }

  Cost Run(int threads) const {
    const double rows = g_.TileAlong(form_.row);
    const double registers = rows * Columns(g_.TileAlong(form_.column)) * Width();
    const double instructions = Step(rows, g_.TileAlong(form_.column)).instructions;
    if (registers * unroll_ > kMaxCopies ||
        (instructions > kMaxTileInstructions && registers * unroll_ > 1))
      return {std::numeric_limits<double>::infinity(), 0};

    double blocks = depth_blocks_;  // Counting one at an edge for the part that it has.
    for (int axis = 0; axis < main_.rank; ++axis)
      blocks *= static_cast<double>(g_.extents[axis]) / g_.block[axis];
    const double arithmetic = Tiles();
    double traffic = 0;
    double shared = 0;
    for (const Access& read : main_.reads)
      traffic += blocks * Fetching(read) + Staging(read, blocks, shared);
    traffic += Writing();
    // Prefetchers hide much of the smaller of the two. Smaller code wins a tie.
    double total =
        std::max(arithmetic, traffic) + 0.4 * std::min(arithmetic, traffic) + kLoopEntry * g_.tasks;
    total *= 1 + 5e-5 * instructions + (g_.tiling.prefetch > 0 ? 0.005 : 0);
    if (!g_.parallel) return {total, shared};
    // Blocks at the edges are short, so the others are longer than the mean.
    const double uneven = g_.tasks * depth_blocks_ / blocks;
    return {Shared(total / g_.tasks * (g_.tasks <= 4 * threads ? uneven : 1), g_.tasks, threads),
            shared};
  }

 private:
  struct Work {
    double cycles;
    double instructions;  // In the code, those that rarely run included.
  };

  double Columns(double elements) const {
    return form_.along < 0 ? std::ceil(elements / g_.lanes) : elements;
  }
  double Width() const {
    return std::ceil(static_cast<double>(g_.TileAlong(form_.along)) / g_.lanes);
  }

  bool Moves(const Access& access, int variable) const {
    return variable >= 0 && !access.motions[variable].StillWithin(g_.tile[variable]);
  }

  // The loads or stores for one vector of `access`.
  double PerVector(const Access& access, int variable, double lanes) const {
    const std::optional<int64_t> stride = access.motions[variable].stride;
    if (stride == 1 || access.motions[variable].StillWithin(g_.lanes)) return 1;
    if (!stride) return 4 * lanes;
    return std::abs(*stride) <= 4 ? 1.5 * std::abs(*stride) + 0.5 : 2 * lanes;
  }

  // Whether more of a tile's rows fall in one set of the first cache than it has ways.
  bool RowsCollide(const Access& access, double rows) const {
    const int64_t step = access.motions[form_.row].stride.value_or(1) * access.bytes;
    return main_.reduces() && rows * std::gcd(step, kWayBytes) >= target_.l1_bytes;
  }

  // Whether a window moves the vectors along a row, so that they often span two cache lines.
  bool Straddles(const Access& access) const {
    return form_.along < 0 && Moves(access, form_.column) &&
           std::any_of(
               access.motions.begin() + main_.rank, access.motions.end(),
               [&](const Motion& motion) { return motion.stride.value_or(0) % g_.lanes != 0; });
  }

  // Whether a tile reads whole squares across the grain, which shuffles can turn round.
  bool Transposes(const Access& access) const {
    return form_.along < 0 && form_.row >= 0 && access.motions[form_.row].stride == 1 &&
           g_.tile[form_.row] >= g_.lanes;
  }

  // One turn of the innermost loop, on a tile of this size.
  Work Step(double rows, double elements) const {
    const double columns = Columns(elements);
    const double width = Width();
    const auto copies = [&](bool by_row, bool by_column, bool along) {
      return (by_row ? rows : 1) * (by_column ? columns : 1) * (along ? width : 1);
    };
    double arithmetic = 0;
    for (const auto& [weight, variables] : main_.operations) {
      arithmetic += weight * copies(variables & Bit(form_.row), variables & Bit(form_.column),
                                    variables & Bit(form_.along));
    }
    double loads = 0;
    double rare = 0;
    double overhead = kLoopInstructions;
    for (const Access& read : main_.reads) {
      const bool packed = g_.PackingOf(read).first != kInPlace;
      double each = 1;
      if (g_.vector() >= 0 && !(packed && g_.PackingOf(read).second == g_.vector())) {
        each = PerVector(read, g_.vector(), std::min<double>(g_.lanes, g_.tile[g_.vector()]));
        if (Transposes(read)) each = std::min(each, 4.0);
        if (!packed && Straddles(read)) each += 1;
      }
      const double count =
          copies(Moves(read, form_.row), Moves(read, form_.column), Moves(read, form_.along));
      if (read.guarded && g_.PaddingOf(read) == kInPlace) {
        // At a border the load is masked: by an instruction, or else by a branch for each lane.
        const double masking = target::HasMaskedLoads(target_.isa, read.bytes) ? 2 : 3 * g_.lanes;
        each *= 1 + BorderShare() * masking;
        rare += count * masking;
      }
      if (!packed && Moves(read, form_.row) && RowsCollide(read, rows)) each *= 2;
      loads += each * count;
      // An uneven index takes arithmetic of its own, unless unrolling makes it a constant.
      if (main_.reduces() && !read.motions.back().stride && unroll_ < read.motions.back().period)
        overhead += 2 * unroll_ + 2;
    }
    const double accumulators = main_.reduces() ? rows * columns * width * main_.components : 0;
    double spare = rows > 1 && columns > 1 ? std::min(rows, columns) + 1 : 1;
    if (SlidesAlongRows()) spare = rows + columns;
    const double spilled = std::max(
        accumulators + spare + (main_.operations.size() > 1) - target_.vector_registers, 0.0);
    loads += 4 * spilled;
    const double instructions = (arithmetic + loads) * unroll_ + overhead;
    const double busy =
        std::max({arithmetic / kArithmeticPerCycle, loads / kLoadsPerCycle, main_.latency}) *
        unroll_;

    // With hardly a register to spare, LLVM spills as it overlaps unrolled terms.
    const bool tight = accumulators + spare > 0.94 * target_.vector_registers;
    // Nothing runs at its limit while something else is near its own.
    const double slack =
        0.05 * overhead + unroll_ * (0.12 * (loads / kLoadsPerCycle + main_.latency) + spilled +
                                     (tight ? unroll_ > 1 ? 0.5 : 0.1 : 0));
    return {std::max(busy, instructions / kInstructionsPerCycle) + slack,
            instructions + rare * unroll_};
  }

  // Whether one row reads what another read for an earlier unrolled term, as in a window. LLVM then
  // keeps the value in a register, and spills others for it.
  bool SlidesAlongRows() const {
    for (const Access& read : main_.reads) {
      for (int variable = main_.rank; variable < g_.tile.size() && Moves(read, form_.row);
           ++variable) {
        const std::vector<double>& by_row = read.motions[form_.row].slopes;
        const std::vector<double>& by_term = read.motions[variable].slopes;
        if (g_.tile[variable] > 1 &&
            std::inner_product(by_row.begin(), by_row.end(), by_term.begin(), 0.0) > 0)
          return true;
      }
    }
    return false;
  }

  // The part of the tiles that touch an edge of the tensor.
  double BorderShare() const {
    double share = 0;
    for (int axis : {form_.row, form_.column}) {
      if (axis >= 0) share += 2.0 * g_.tile[axis] / g_.extents[axis];
    }
    return std::min(share, 1.0);
  }

  // What follows a tile's terms: sums across lanes, the epilogue, stores.
  double Finish(double rows, double elements) const {
    const double registers = rows * Columns(elements);
    if (form_.along >= 0) return 12 + registers * (Width() + 4) * main_.components;
    if (form_.column < 0) return 2;
    const Pattern& last = group_.last();
    const int column = group_.last_axes[form_.column];
    const bool ragged = std::fmod(elements, g_.lanes) != 0;
    double each = PerVector(last.write, column, std::min<double>(elements, g_.lanes)) * 0.7;
    if (group_.epilogue && form_.row >= 0 &&
        last.write.motions[group_.last_axes[form_.row]].stride == 1)
      each = std::min(each, 9.0);
    if (group_.epilogue) {
      for (const Operation& operation : last.operations)
        each += operation.weight / kArithmeticPerCycle / depth_blocks_;
    }
    if (!main_.reduces()) return registers * (each - 0.5) + (ragged ? 2 * rows : 0);
    return 8 + registers * (each + (g_.depth >= 0 ? 3 : 0)) + (ragged ? 3 * rows : 0);
  }

  // The cycles of all tiles, those at the edges with their own size.
  double Tiles() const {
    double others = depth_blocks_;
    for (int axis = 0; axis < main_.rank; ++axis) {
      if (axis != form_.row && axis != form_.column) others *= g_.extents[axis];
    }
    const auto pieces = [&](int axis) {
      const int64_t extent = axis < 0 ? 1 : g_.extents[axis];
      const int64_t size = g_.TileAlong(axis);
      return std::array<std::pair<double, double>, 2>{
          {{size, extent / size}, {extent % size, extent % size != 0}}};
    };
    double cycles = 0;
    for (const auto& [rows, down] : pieces(form_.row)) {
      for (const auto& [elements, across] : pieces(form_.column)) {
        if (down * across > 0)
          cycles += down * across *
                    (steps_ * Step(rows, elements).cycles + entries_ * kLoopEntry +
                     Finish(rows, elements));
      }
    }
    return others * cycles;
  }

  // Cycles for each byte that comes from wherever a core keeps `bytes`.
  double PerByte(double bytes) const {
    if (bytes <= 0.75 * target_.l1_bytes) return 0;
    if (bytes <= 0.7 * target_.l2_bytes) return 1.0 / 100;
    return bytes <= std::min(target_.l3_bytes / 4, int64_t{12} << 20) ? 1.0 / 16 : 1.0 / 6;
  }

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
        const int64_t stride = std::abs(access.motions[variable].stride.value_or(1));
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

  double CountIn(const Sizes& outer, const Sizes& inner) const {
    double count = 1;
    for (int axis = 0; axis < main_.rank; ++axis)
      count *= static_cast<double>(outer[axis]) / inner[axis];
    return count;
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
    const double by_sweeps = read.Footprint(sweep) * CountIn(g_.block, sweep);
    const double by_tiles = read.Footprint(tile) * CountIn(g_.block, tile);
    // Short runs cost little where arithmetic reuses each value many times, as it does a broadcast.
    const bool broadcast = main_.reduces() && form_.along < 0 && !Moves(read, form_.column);
    const double scatter = packed ? 1
                                  : Scatter(read, broadcast         ? g_.block
                                                  : main_.reduces() ? tile
                                                                    : sweep);
    // Rows a large power of two apart fall in the same few sets of each cache.
    const int64_t step =
        main_.reduces() ? std::abs(read.motions.back().stride.value_or(0)) * read.bytes : 0;
    const double crowding = packed || step <= kCacheLine
                                ? 1
                                : std::max<double>(std::gcd(step, kWayBytes) * read.bytes /
                                                       read.Footprint(TermOf(tile)) / read.bytes,
                                                   1);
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

  Sizes TermOf(Sizes box) const {
    std::fill(box.begin() + main_.rank, box.end(), 1);
    return box;
  }

  // The cycles of copying `read` inside the tasks. A whole copy is added to `shared` instead.
  double Staging(const Access& read, double blocks, double& shared) const {
    auto [staging, variable] = g_.PackingOf(read);
    if (g_.PaddingOf(read) != kInPlace) staging = g_.PaddingOf(read);
    if (staging == kInPlace || read.constant) return 0;
    const bool contiguous = variable < 0 || read.motions[variable].stride == 1;
    const double per_element =
        (variable < 0                    ? 5
         : contiguous                    ? 1.5
         : g_.tile[variable] >= g_.lanes ? 4
                                         : 10) /
        (variable < 0 ? g_.lanes : std::min<double>(g_.lanes, g_.tile[variable]));
    if (staging == kWhole) {
      const double bytes = static_cast<double>(read.elements) * read.bytes;
      // Each thread then reads what the others wrote.
      shared += 2 * kFork + read.elements * per_element +
                2 * bytes * std::max(PerByte(bytes + distance_(read.tensor)), 1.0 / 16);
      return 0;
    }
    const bool outermost = (variable == form_.row) == (g_.tiling.rows_outer != 0);
    const Sizes& tile = tile_.box;
    const double bytes = staging == kForEachPanel && !outermost
                             ? read.Footprint(tile) * CountIn(g_.block, tile)
                             : read.Footprint(g_.block);
    return blocks * (kTask + bytes / read.bytes * per_element +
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
        2 * (depth_blocks_ - 1) * PerByte(main_.write.Footprint(g_.block) + Footprint(g_.block));
    return bytes * (FromAfar(last.stage) + revisits) *
           std::min(Scatter(last.write, sweep), kMostScatter);
  }

  const Group& group_;
  const Pattern& main_;
  const Geometry& g_;
  const Form& form_;
  const target::Target& target_;
  Distance distance_;
  struct Level {
    Sizes box;
    double bytes = 0;  // Of all operands.
  };
  Level sweep_;
  Level tile_;
  double unroll_ = 1;
  double steps_ = 1;    // Turns of the innermost loop, for one tile and one block of the reduction.
  double entries_ = 0;  // How often that loop starts.
  double depth_blocks_ = 1;
};

}  // namespace

Cost Estimate(const Group& group, const Geometry& geometry, int threads,
              const target::Target& target, Distance distance) {
  return Estimator(group, geometry, target, distance).Run(threads);
}

double Shared(double each, double tasks, int threads) {
  // A few tasks for each thread let the others make up for one that is held up.
  return kFork + std::ceil(tasks / threads) * each + 0.01 * each +
         kTask * std::min<double>(tasks / threads, 32);
}

}  // namespace hone::rules
