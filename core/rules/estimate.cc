#include "core/rules/estimate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace hone::rules {
namespace {

// A core, roughly: what it starts in one cycle, and what some things cost in cycles.
constexpr double kArithmeticPerCycle = 2;
constexpr double kLoadsPerCycle = 2;
constexpr double kInstructionsPerCycle = 3.7;
constexpr double kLoopInstructions = 3;
constexpr double kLoopEntry = 6;
constexpr double kTask = 30;
constexpr double kFork = 1500;
constexpr double kLoneChain = 0.25;  // What a maths function loses when it is not interleaved.

// More instructions than this in one tile are slow to compile, and overflow the decoded cache.
constexpr double kMaxTileInstructions = 1500;
constexpr int64_t kMaxCopies = 512;
constexpr int64_t kManyOutputs = 8;
constexpr double kWidestOpenTile = 4;  // In registers.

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
    if (form_.along < 0) unroll_ = std::ceil(unroll_ / g_.terms);
  }

  Cost Run(int threads) const {
    const double rows = g_.TileAlong(form_.row);
    const double registers = rows * Columns(g_.TileAlong(form_.column)) * Width();
    const double instructions = Step(rows, g_.TileAlong(form_.column)).instructions;
    if (registers * unroll_ * g_.terms > kMaxCopies ||
        (instructions > kMaxTileInstructions && registers * unroll_ > 1))
      return {std::numeric_limits<double>::infinity(), 0};

    const double arithmetic = Tiles();
    const auto [traffic, copying, copies, copied, start] =
        EstimateTraffic(group_, g_, target_, distance_);
    // A whole copy is a parallel loop of its own.
    const double shared = copied + 2 * kFork * copies + start * threads;
    // Prefetchers hide much of the smaller of the two. Smaller code wins a tie.
    double total = std::max(arithmetic, traffic) + 0.4 * std::min(arithmetic, traffic) + copying +
                   kLoopEntry * g_.tasks;
    total *= 1 + 5e-5 * instructions + (g_.tiling.prefetch > 0 ? 0.005 : 0) -
             (g_.tiling.stream != 0 ? 0.2 : 0);
    if (!g_.parallel) return {total, shared};
    // Blocks at the edges are short, so the others are longer than the mean.
    const double uneven = g_.tasks * g_.DepthBlocks() / g_.Blocks();
    return {Shared(total / g_.tasks * (g_.tasks <= 4 * threads ? uneven : 1), g_.tasks, threads) +
                Ragged(total / g_.tasks, g_.tasks, ClosedTasks(), main_.fill, threads),
            shared};
  }

 private:
  struct Work {
    double cycles;
    double instructions;  // In the code, those that rarely run included.
  };

  // How many tasks there are at the least, whatever the open sizes.
  int64_t ClosedTasks() const {
    int64_t tasks = 1;
    for (int axis = 0; axis < main_.rank; ++axis) {
      if ((main_.open & Bit(axis)) == 0) tasks *= ir::CeilDiv(g_.extents[axis], g_.block[axis]);
    }
    return tasks;
  }

  double Columns(double elements) const {
    return form_.along < 0 ? std::ceil(elements / g_.lanes) : elements;
  }
  double Width() const {
    return std::ceil(static_cast<double>(g_.TileAlong(form_.along)) / (g_.lanes * g_.terms));
  }

  // The loads or stores for one vector of `access`.
  double PerVector(const Access& access, int variable, double lanes) const {
    const std::optional<int64_t> stride = access.motions[variable].stride;
    if (stride == 1 || access.motions[variable].StillWithin(g_.lanes)) return 1;
    if (!stride) return 4 * lanes;
    return std::abs(*stride) <= target::kMaxShuffledStride ? 1.5 * std::abs(*stride) + 0.5
                                                           : 2 * lanes;
  }

  // Whether more of a tile's rows fall in one set of the first cache than it has ways.
  bool RowsCollide(const Access& access, double rows) const {
    const int64_t step = access.motions[form_.row].stride.value_or(1) * access.bytes;
    return main_.reduces() && rows * std::gcd(step, kWayBytes) >= target_.l1_bytes;
  }

  // Whether a window moves the vectors along a row, so that they often span two cache lines.
  bool Straddles(const Access& access) const {
    return form_.along < 0 && g_.Moves(access, form_.column) &&
           std::any_of(
               access.motions.begin() + main_.rank, access.motions.end(),
               [&](const Motion& motion) { return motion.stride.value_or(0) % g_.lanes != 0; });
  }

  // Whether a tile reads whole squares across the grain, which shuffles can turn round.
  bool Transposes(const Access& access) const {
    return form_.along < 0 && form_.row >= 0 && access.motions[form_.row].stride == 1 &&
           access.motions[form_.column].stride && g_.tile[form_.row] >= g_.lanes;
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
    if (g_.grouped >= 0) arithmetic = (g_.widens ? 1.1 : 1) * copies(true, true, true);
    double loads = 0;
    double rare = 0;
    double held = 0;
    double overhead = kLoopInstructions;
    for (const Access& read : main_.reads) {
      const bool packed = g_.PackingOf(read).first != kInPlace;
      double each = 1;
      if (packed && g_.PhasesOf(read) > 1) {
        each += Straddles(read);
      } else if (g_.vector() >= 0 && !(packed && g_.PackingOf(read).second == g_.vector())) {
        each = PerVector(read, g_.vector(), std::min<double>(g_.lanes, g_.tile[g_.vector()]));
        if (Transposes(read)) each = std::min(each, 4.0);
        if (!packed && Straddles(read)) each += 1;
      }
      // In place, a lane's terms may have to be widened, or else gathered and put side by side.
      if (!packed && g_.Grouped(read)) {
        const bool together = read.motions[g_.grouped].stride == 1 &&
                              (form_.along >= 0 || !g_.Moves(read, form_.column));
        each *= together ? 1 + 2 * g_.Widens(read) : 3 * g_.terms;
      } else if (!packed && g_.Widens(read)) {
        arithmetic += 2 * copies(g_.Moves(read, form_.row), false, false);
      }
      const double count = copies(g_.Moves(read, form_.row), g_.Moves(read, form_.column),
                                  g_.Moves(read, form_.along));
      if (read.guarded && g_.PaddingOf(read) == kInPlace) {
        // At a border the load is masked: by an instruction, or else by a branch for each lane.
        double masking = target::HasMaskedLoads(target_.isa, read.bytes) ? 2 : 3 * g_.lanes;
        // Where the whole window is unrolled, each border's masks are constants.
        if (steps_ == 1) masking /= 6;
        if (!g_.Moves(read, g_.vector())) masking = std::min(masking, 0.5);
        each *= 1 + BorderShare() * masking;
        rare += count * masking;
      }
      if (!packed && g_.Moves(read, form_.row) && RowsCollide(read, rows)) each *= 2;
      loads += each * count;
      // What serves several unrolled terms is kept in registers meanwhile.
      if (main_.reduces() && unroll_ > 1 && read.by_term().period > unroll_) held += count;
      // An uneven index takes arithmetic of its own, unless unrolling makes it a constant.
      if (main_.reduces() && !read.by_term().stride && unroll_ < read.by_term().period)
        overhead += 2 * unroll_ + 2;
    }
    const double accumulators = main_.reduces() ? rows * columns * width * main_.components : 0;
    double spare = rows > 1 && columns > 1 ? std::min(rows, columns) + 1 : 1;
    if (SlidesAlongRows()) spare = rows + columns;
    spare += 3.5 * held;
    const double spilled =
        std::max(accumulators + spare + (main_.operations.size() > 1) +
                     (g_.widens ? unroll_ > 2 ? 4 : 1 : 0) - target_.vector_registers,
                 0.0);
    loads += 4 * spilled;
    const double instructions = (arithmetic + loads) * unroll_ + overhead;
    const double busy =
        std::max({arithmetic / kArithmeticPerCycle, loads / kLoadsPerCycle, main_.latency}) *
        unroll_;

    // With hardly a register to spare, LLVM spills as it overlaps unrolled terms.
    // A term of several operations needs more, since their first ones are all started early.
    const bool crowded = main_.operations.size() > 1 && g_.grouped < 0 && unroll_ > 1 && rows > 1 &&
                         columns > 1 && 2 * accumulators >= target_.vector_registers;
    // A wide tile along an open axis has too many sizes for each to get code of its own.
    const bool wide = main_.reduces() && (main_.open & Bit(form_.column)) != 0 && form_.along < 0 &&
                      rows > 1 && columns > kWidestOpenTile;
    const bool tight = crowded || wide || accumulators + spare > 0.94 * target_.vector_registers;
    // Nothing runs at its limit while something else is near its own.
    // Loads also queue behind the misses of what is preloaded, and a product that could keep the
    // multipliers full pays for every other instruction once its core has a second thread. With few
    // registers, a tile with fewer loads has too few rows to share them.
    const bool roomy = target_.vector_registers > 16;
    const bool full = roomy && IsPlainProduct();
    const bool queues = full || (roomy && g_.tiling.preload != 0);
    const double load_cycles = loads / kLoadsPerCycle * (queues ? 2.5 : 1);
    const double slack = (full ? 0.15 : 0.05) * overhead +
                         unroll_ * (0.12 * (load_cycles + main_.latency) + spilled +
                                    (tight ? unroll_ > 1 ? 0.5 : 0.1 : 0));
    return {std::max(busy, instructions / kInstructionsPerCycle) + slack,
            instructions + rare * unroll_};
  }

  // Whether a term is one multiply-add, and each of its factors serves many outputs.
  bool IsPlainProduct() const {
    const auto is_shared = [&](const Access& read) {
      int64_t outputs = 1;
      for (int axis = 0; axis < main_.rank; ++axis)
        outputs *= read.motions[axis].stride == 0 ? main_.extents[axis] : 1;
      return outputs >= kManyOutputs;
    };
    return main_.reduces() && main_.operations.size() == 1 && !main_.factors &&
           std::ranges::all_of(main_.reads, is_shared);
  }

  // Whether one row reads what another read for an earlier unrolled term, as in a window. LLVM then
  // keeps the value in a register, and spills others for it.
  bool SlidesAlongRows() const {
    for (const Access& read : main_.reads) {
      for (int variable = main_.rank; variable < g_.tile.size() && g_.Moves(read, form_.row);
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
    if (form_.along >= 0) {
      const double together = form_.column >= 0 ? elements : rows;
      return 12 + registers * (Width() + 1.5 + 2.5 / together) * main_.components;
    }
    if (form_.column < 0) return 2;
    const Pattern& last = group_.last();
    const int column = group_.last_axes[form_.column];
    const bool ragged = std::fmod(elements, g_.lanes) != 0;
    double each = PerVector(last.write, column, std::min<double>(elements, g_.lanes));
    each *= each > 2 * target::kMaxShuffledStride ? 1.5 : 0.7;
    if (group_.epilogue && form_.row >= 0 &&
        last.write.motions[group_.last_axes[form_.row]].stride == 1)
      each = std::min(each, 9.0);
    if (group_.epilogue) {
      for (const Operation& operation : last.operations)
        each += operation.weight / kArithmeticPerCycle / g_.DepthBlocks();
    }
    if (!main_.reduces()) return registers * (each - 0.5) + (ragged ? 2 * rows : 0);
    return 8 + registers * (each + (g_.depth >= 0 ? 3 : 0)) + (ragged ? 3 * rows : 0);
  }

  // The sizes of the tiles along `axis`, which may be -1, and how many there are of each. An open
  // axis has the mean of a few lengths, each repeated to make up the largest.
  absl::InlinedVector<std::pair<double, double>, 5> Pieces(int axis) const {
    const int64_t extent = axis < 0 ? 1 : g_.extents[axis];
    const int64_t size = g_.TileAlong(axis);
    if (size == 1 || main_.least[axis] >= extent)
      return {{size, extent / size}, {extent % size, extent % size != 0}};
    const int64_t least = main_.least[axis];
    const int64_t width = extent - least;
    const std::array lengths = {least + width / 11, least + width * 2 / 7, least + width * 3 / 5,
                                extent};
    // A vector of several interleaved registers is faster, but an open tail runs all of them.
    const int most = axis == g_.vector() ? main_.interleaved : 1;
    const int64_t registers = size % g_.lanes == 0 ? std::gcd<int64_t>(size / g_.lanes, most) : 1;
    const int64_t grain = registers > 1 ? registers * g_.lanes : 1;
    const double waiting = 1 + kLoneChain * (1.0 / registers - 1.0 / most);
    absl::InlinedVector<std::pair<double, double>, 5> pieces = {{size, 0}};
    for (const int64_t length : lengths) {
      const double weight = waiting * extent / length / lengths.size();
      pieces[0].second += weight * ir::FloorDiv(length, size);
      if (length % size != 0)
        pieces.emplace_back(ir::CeilDiv(length % size, grain) * grain, weight);
    }
    return pieces;
  }

  // The cycles of all tiles, those at the edges with their own size.
  double Tiles() const {
    double others = g_.DepthBlocks();
    for (int axis = 0; axis < main_.rank; ++axis) {
      if (axis != form_.row && axis != form_.column) others *= g_.extents[axis];
    }
    double cycles = 0;
    for (const auto& [rows, down] : Pieces(form_.row)) {
      for (const auto& [elements, across] : Pieces(form_.column)) {
        if (down * across > 0)
          cycles += down * across *
                    (steps_ * Step(rows, elements).cycles + entries_ * kLoopEntry +
                     Finish(rows, elements));
      }
    }
    return others * cycles;
  }

  const Group& group_;
  const Pattern& main_;
  const Geometry& g_;
  const Form& form_;
  const target::Target& target_;
  Distance distance_;
  double unroll_ = 1;
  double steps_ = 1;    // Turns of the innermost loop, for one tile and one block of the reduction.
  double entries_ = 0;  // How often that loop starts.
};

}  // namespace

Cost Estimate(const Group& group, const Geometry& geometry, int threads,
              const target::Target& target, Distance distance) {
  return Estimator(group, geometry, target, distance).Run(threads);
}

double Ragged(double each, int64_t tasks, int64_t closed, double fill, int threads) {
  return tasks == closed || closed % threads == 0 ? 0 : 0.5 * each / fill;
}

double Shared(double each, double tasks, int threads) {
  // A few tasks for each thread let the others make up for one that is held up.
  return kFork + std::ceil(tasks / threads) * each + 0.01 * each +
         kTask * std::min<double>(tasks / threads, 32);
}

}  // namespace hone::rules
