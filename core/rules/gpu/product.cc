// The family in which each block computes one tile of a matrix product.
#include <algorithm>
#include <bit>

#include "core/rules/gpu/family.h"
#include "core/rules/gpu/product_tile.h"

namespace hone::rules {
namespace {

// A block's part of a shared reduction has at least this many.
constexpr int64_t kFewestInPart = 128;
constexpr int64_t kMostWindowTerms = 32;

class ProductFamily : public GpuFamily {
 public:
  ProductFamily(MatrixProduct product, const Group& group, const target::Target& target)
      : GpuFamily(target),
        product_(std::move(product)),
        batch_(schedule::ExtentOf(product_.form().batch)),
        rows_(schedule::ExtentOf(product_.form().rows)),
        columns_(schedule::ExtentOf(product_.form().columns)),
        sum_bytes_(group.main.widest * group.main.components),
        output_bytes_(group.last().write.bytes) {
    const int64_t instruction = product_.instruction_terms();
    AddPowers("rows", 4, 256, std::max<int64_t>(rows_, 16));
    AddPowers("columns", 8, 256, columns_);
    AddPowers("terms", 8, instruction > 0 ? 4 * instruction : 32,
              std::max(product_.terms(), instruction));
    if (const int64_t window = product_.window();
        instruction == 0 && !std::has_single_bit<uint64_t>(window)) {
      std::vector<int64_t>& terms = parameters_.back().values;
      for (int64_t count = window; count <= kMostWindowTerms; count *= 2) {
        if (count > kMostWindowTerms / 8)
          terms.insert(std::ranges::lower_bound(terms, count), count);
      }
    }
    AddPowers("threads", target::kWarp, 256);
    parameters_.push_back({"depth", {1, 2, 3, 4, 6}});
    // Matrix instructions are never slower, where the device has them.
    parameters_.push_back({"tensorized", {}});
    if (instruction == 0 || !target.gpu.has_matrix_instructions())
      parameters_.back().values.push_back(0);
    if (instruction > 0) parameters_.back().values.push_back(1);
    if (instruction > 0 && target.gpu.has_group_instructions())
      parameters_.back().values.push_back(2);
    AddPowers("parts", 1, std::min<int64_t>(product_.terms() / kFewestInPart, 256));
  }

  double Cycles(Values point) const override {
    const ProductTile tile = TileOf(point);
    const double tiles =
        1.0 * batch_ * ir::CeilDiv(rows_, tile.rows) * ir::CeilDiv(columns_, tile.columns);
    Launch launch{.blocks = tiles * tile.parts, .threads = tile.threads};
    if ((tile.parts > 1 && launch.blocks > 16 * target_.cores) ||
        !product_.AddWork(tile, 1, launch))
      return kImpossible;
    const double written =
        1.0 * tile.rows * tile.columns * (tile.parts > 1 ? sum_bytes_ : output_bytes_);
    launch.fetched_bytes += written;
    launch.distinct_bytes += written * launch.blocks;
    if (tile.parts == 1) return LaunchCycles(launch, target_);
    Launch merge{
        .threads = 4 * target::kWarp, .instructions = 4.0 * tile.parts, .waits = tile.parts / 4.0};
    merge.blocks = std::ceil(tiles * tile.rows * tile.columns / merge.threads);
    merge.fetched_bytes = written * launch.blocks / merge.blocks;
    return LaunchCycles(launch, target_) + LaunchCycles(merge, target_);
  }

  void Write(Values point, Recorder& recorder) const override {
    const MatrixProduct::Tiles tiles = product_.Write(TileOf(point), recorder);
    Bind(recorder, tiles.stage, tiles.outer + Loops{tiles.columns}, schedule::Level::kBlock);
  }

 private:
  static ProductTile TileOf(Values point) {
    return {point[0], point[1], point[2], point[3], point[4], static_cast<Multiplier>(point[5]),
            point[6]};
  }

  const MatrixProduct product_;
  const int64_t batch_;
  const int64_t rows_;
  const int64_t columns_;
  const int sum_bytes_;
  const int output_bytes_;
};

}  // namespace

std::unique_ptr<const Part> Product(const ir::Program& program, const Group& group,
                                    const target::Target& target) {
  std::optional<MatrixProduct> product = MatrixProduct::Of(program, group, target);
  return product ? std::make_unique<ProductFamily>(*std::move(product), group, target) : nullptr;
}

}  // namespace hone::rules
