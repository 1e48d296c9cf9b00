// The family in which a block takes a band of rows through all of a cluster. A row's elements are
// dealt out to its lanes in the same way in every stage, so most of them stay in registers.
#include <algorithm>
#include <bit>

#include "core/rules/gpu/band.h"
#include "core/rules/gpu/family.h"

namespace hone::rules {
namespace {

using schedule::Level;
using schedule::Place;

// The instructions that unrolling may make of one stage.
constexpr double kMaxUnrolled = 4096;
constexpr int64_t kMaxEach = 128;
// Spare bytes after a row in shared memory.
constexpr int64_t kSpare = 32;

struct BandTiling {
  int64_t rows;
  int64_t lanes;  // The threads of one row.
  int64_t run;
  ProductTile product;

  int64_t row_threads() const { return product.threads / lanes; }
  int64_t row_copies() const { return rows / row_threads(); }
};

class BandedFamily : public GpuFamily {
 public:
  BandedFamily(Band band, const target::Target& target)
      : GpuFamily(target),
        band_(std::move(band)),
        height_(band_.members[0].stage.extents[band_.members[0].row]) {
    int64_t widest = 1;
    for (const BandMember& member : band_.members)
      widest = std::max({widest, member.width(), member.stage.terms});
    int narrowest = band_.members[0].stage.write.bytes;
    for (const BandInput& input : band_.inputs) narrowest = std::min(narrowest, input.bytes);
    for (const BandMember& member : band_.members) {
      for (const Access& read : member.stage.reads) narrowest = std::min(narrowest, read.bytes);
    }
    const bool products = band_.has_products;
    AddPowers("rows", products ? 8 : 1, 128, std::max<int64_t>(height_, products ? 16 : 1));
    AddPowers("lanes", products ? 2 : 1, products ? target::kWarp : 1024, widest);
    const BandMember& root = band_.members[0];
    const bool aligned = !HasOpenRows(
        root.stage, root.free.empty() ? static_cast<int>(root.sizes.size()) - 1 : root.free.back());
    AddPowers("run", products ? 4 : 1,
              products  ? 4
              : aligned ? target::kWidestAccess / narrowest
                        : 1);
    if (!products) return;
    AddPowers("threads", 64, 256);
    AddPowers("columns", 32, 128, widest);
    AddPowers("terms", 16, 64);
    AddPowers("depth", 1, 2);
  }

  double Cycles(Values point) const override {
    const BandTiling tiling = TilingOf(point);
    if (tiling.product.threads < tiling.lanes || tiling.row_copies() < 1) return kImpossible;
    Launch launch{.blocks = band_.others * ir::CeilDiv(height_, tiling.rows),
                  .threads = tiling.product.threads};
    double held = 0;     // Registers.
    double doubted = 0;  // Bytes that should stay in registers, and must fit if they do not.
    const auto keep = [&](int64_t width, int bytes, bool in_memory) {
      (in_memory ? launch.shared_bytes : doubted) +=
          tiling.rows * (1.0 * width * bytes + (width > 1 ? kSpare : 0)) + target::kWidestAccess;
      if (!in_memory)
        held += tiling.row_copies() * ir::CeilDiv(width, tiling.lanes) * std::ceil(bytes / 4.0);
    };
    for (const BandInput& input : band_.inputs) {
      keep(input.width, input.bytes, false);
      launch.fetched_bytes += 1.0 * tiling.rows * input.width * input.bytes;
      launch.distinct_bytes += band_.others * height_ * input.width * input.bytes;
      launch.instructions += 2.0 * input.width / (tiling.lanes * tiling.run);
      launch.local_bytes +=
          1.0 * tiling.rows * input.width * std::max<int64_t>(input.bytes, 4 / tiling.run);
      launch.waits += input.width / (8.0 * tiling.lanes * tiling.run);
    }
    for (const BandMember& member : band_.members) {
      if (!AddMember(member, tiling, launch)) return kImpossible;
      if (&member == band_.members.data() || member.inlined) continue;
      const bool is_sliced = member.stage.stage == band_.sliced_stage;
      // A product's region is rounded up to its tiles.
      keep(member.product ? ir::RoundUp(member.width(), tiling.product.columns) : member.width(),
           (member.stage.components > 1 ? member.stage.widest : member.stage.write.bytes) *
               member.stage.components,
           band_.has_products && member.width() > 1 && !is_sliced);
    }
    launch.registers += held;
    if (launch.shared_bytes + doubted > static_cast<double>(target_.gpu.shared_bytes))
      return kImpossible;
    return LaunchCycles(launch, target_);
  }

  void Write(Values point, Recorder& recorder) const override {
    const BandTiling tiling = TilingOf(point);
    std::vector<int> copies;
    for (const BandInput& input : band_.inputs) {
      std::vector<int64_t> args = input.readers;
      const int first = static_cast<int>(std::exchange(args[0], input.tensor));
      copies.push_back(recorder.Rewrite(StepKind::kCacheRead, first, args));
    }
    for (const BandMember& member : band_.members) {
      if (member.inlined) recorder.Apply(StepKind::kInline, member.stage.stage, {});
    }
    std::optional<Place> band;
    std::optional<Place> slice;
    for (const BandMember& member : band_.members) {
      if (member.inlined) continue;
      const int id = member.stage.stage;
      const Loops outer =
          member.product
              ? member.product->Write(TileOf(member, tiling), recorder).outer
              : WriteRows(tiling, recorder, id, member.row, member.free, Run(member, tiling));
      if (id == band_.sliced_stage) slice = {id, member.stage.rank};
      if (!band) {
        Bind(recorder, id, outer, Level::kBlock);
        band = {id, outer.back()};
        continue;
      }
      recorder.ComputeAt(id, member.sliced ? slice : band);
      if (band_.has_products && member.width() > 1 && id != band_.sliced_stage)
        recorder.Apply(StepKind::kPitch, id, {kSpare / std::max(member.stage.widest, 4)});
    }
    for (size_t n = 0; n < copies.size(); ++n) {
      const BandInput& input = band_.inputs[n];
      WriteRows(tiling, recorder, copies[n], input.row, input.free,
                RunWithin(input.width, tiling.run));
      recorder.ComputeAt(copies[n], band);
    }
  }

 private:
  BandTiling TilingOf(Values point) const {
    BandTiling tiling{point[0], point[1], point[2], {.threads = point[0] * point[1]}};
    if (band_.has_products) tiling.product = {point[0], point[4], point[5], point[3], point[6]};
    return tiling;
  }

  ProductTile TileOf(const BandMember& member, const BandTiling& tiling) const {
    ProductTile tile = tiling.product;
    const int64_t instruction = member.product->instruction_terms();
    const auto covering = [](int64_t extent) -> int64_t {
      return std::bit_ceil<uint64_t>(std::max<int64_t>(extent, 8));
    };
    if (instruction > 0 && target_.gpu.has_matrix_instructions())
      tile.multiplier = Multiplier::kWarp;
    tile.columns = std::min(tile.columns,
                            std::max(covering(member.width()), 16 * tile.threads / tile.rows / 4));
    tile.terms = std::max(std::min(tile.terms, covering(member.product->terms())),
                          tile.tensorized() ? instruction : 1);
    if (tile.terms >= member.product->terms()) tile.depth = 1;
    return tile;
  }

  // What the lanes share: a row's elements, or if it has only one, that element's terms.
  static int64_t Length(const BandMember& member) {
    return member.free.empty() ? member.stage.terms : member.width();
  }
  static int64_t Run(const BandMember& member, const BandTiling& tiling) {
    return RunWithin(Length(member), tiling.run);
  }

  bool AddMember(const BandMember& member, const BandTiling& tiling, Launch& launch) const {
    const Pattern& stage = member.stage;
    const double times = member.sliced ? static_cast<double>(band_.slices) : 1;
    const bool is_root = &member == band_.members.data();
    if (member.product) {
      const ProductTile tile = TileOf(member, tiling);
      if (is_root) launch.distinct_bytes += 1.0 * stage.write.elements * stage.write.bytes;
      return member.product->AddWork(tile, times * ir::CeilDiv(member.width(), tile.columns),
                                     launch);
    }
    const int64_t run = Run(member, tiling);
    const int64_t each = ir::CeilDiv(Length(member), tiling.lanes * run) * run;
    Sharing sharing{member.sizes, member.sizes, -1, run};
    sharing.block[member.row] = tiling.rows;
    sharing.thread[member.row] = tiling.row_copies();
    for (int n = 0; n < member.sizes.size(); ++n) {
      if (member.sizes[n] == 1 || (n >= stage.rank && !member.free.empty())) continue;
      sharing.thread[n] = 1;
      sharing.vector = sharing.across = n;
    }
    if (sharing.vector >= 0) sharing.thread[sharing.vector] = each;
    if (tiling.lanes == 1) sharing.across = member.row;
    Launch own{.blocks = launch.blocks, .threads = launch.threads};
    AddWork(stage, sharing, is_root, own);
    const double unrolled = own.instructions / (member.free.empty() ? 1 : stage.terms);
    if (stage.reduces() && member.free.empty()) {
      AddCombining(target_, tiling.lanes, stage.components, launch);
      own.instructions += tiling.row_copies() * times * 4 * std::log2(tiling.lanes);
    }
    if (is_root && stage.reduces())
      launch.registers +=
          1.0 * each * tiling.row_copies() * stage.components * !member.free.empty();
    launch.instructions += times * own.instructions;
    launch.local_bytes += times * own.local_bytes;
    launch.fetched_bytes += times * own.fetched_bytes;
    launch.distinct_bytes += own.distinct_bytes;
    launch.waits += times * own.waits;
    return unrolled <= kMaxUnrolled && each * tiling.row_copies() <= kMaxEach;
  }

  // Returns the loops around one band.
  static Loops WriteRows(const BandTiling& tiling, Recorder& recorder, int id, int row,
                         const Loops& free, int64_t run) {
    const int rank = recorder.program().stages[id].rank();
    Loops terms = TermsOf(recorder, id);
    Loops outer = Sequence(rank);
    std::erase_if(outer,
                  [&](int axis) { return axis == row || std::ranges::count(free, axis) > 0; });
    const Loops rows = Cut(recorder, id, row, {tiling.row_copies(), tiling.row_threads()});
    outer.push_back(rows[0]);
    const Loops dealt = free.empty() ? std::exchange(terms, {}) : free;
    recorder.Reorder(id, outer + terms + Loops{rows[1], rows[2]} + dealt);
    const Loops parts = Cut(recorder, id, recorder.Fuse(id, dealt), {tiling.lanes, run});
    recorder.Reorder(id, {parts[1], parts[0], parts[2]});
    Unroll(recorder, id, {rows[1], parts[0]});
    Bind(recorder, id, {rows[2], parts[1]}, Level::kThread);
    recorder.Mark(StepKind::kVectorize, id, parts[2]);
    return outer;
  }

  const Band band_;
  const int64_t height_;
};

}  // namespace

std::unique_ptr<const Part> Banded(const ir::Program& program, const Cluster& cluster,
                                   const target::Target& target) {
  std::optional<Band> band = Band::Of(program, cluster, target);
  return band ? std::make_unique<BandedFamily>(*std::move(band), target) : nullptr;
}

}  // namespace hone::rules
