// The steps of a product's tile.
#include <algorithm>

#include "core/rules/gpu/product_tile.h"

namespace hone::rules {

using schedule::Level;
using schedule::Place;

constexpr int64_t kPartsInFlight = 8;

// Gives the group's last stage three loops, over the batch, the rows and the columns.
std::array<int, 3> MatrixProduct::GatherAxes(Recorder& recorder, int stage) const {
  const Pattern& last = group_.last();
  std::vector<Loops> parts(last.rank);  // Of each axis, the more significant first.
  std::array<Loops, 3> sets;
  for (int axis = 0; axis < last.rank; ++axis) {
    parts[axis] = {axis, axis};
    if (last.extents[axis] == 1) sets[0].push_back(axis);
  }
  const std::array all = {&form_.batch, &form_.rows, &form_.columns};
  for (const auto* set : all) {
    for (const auto& [axis, divisor, extent] : *set) {
      const int loop = group_.last_axes[axis];
      if (divisor > 1) parts[loop] = Cut(recorder, stage, loop, {divisor});
    }
  }
  for (int n = 0; n < 3; ++n) {
    for (const auto& [axis, divisor, extent] : *all[n])
      sets[n].push_back(parts[group_.last_axes[axis]][divisor > 1 ? 0 : 1]);
  }
  recorder.Reorder(stage, sets[0] + sets[1] + sets[2]);
  return {recorder.Fuse(stage, sets[0]), recorder.Fuse(stage, sets[1]),
          recorder.Fuse(stage, sets[2])};
}

MatrixProduct::Tiles MatrixProduct::WriteLoops(const ProductTile& tile, Recorder& recorder,
                                               int stage, Loops batch, std::array<int, 2> lines,
                                               const Loops& terms) {
  const Layout layout = *LayoutOf(tile);
  std::array<Loops, 2> parts;
  for (int n : {0, 1}) {
    const Loops tiles = Cut(recorder, stage, lines[n], {n == 0 ? tile.rows : tile.columns});
    lines[n] = tiles[0];
    parts[n] = Cut(recorder, stage, tiles[1], {layout[n].copies, layout[n].lanes, layout[n].run});
  }
  const auto& [rows, columns] = parts;
  Loops threads = {rows[0], columns[0], rows[2], columns[2]};
  if (tile.in_groups()) std::swap(threads[0], threads[1]);
  const Loops unrolled = {rows[1], rows[3], columns[1]};
  batch.push_back(lines[0]);
  recorder.Reorder(stage, batch + Loops{lines[1]} + terms + threads + unrolled + Loops{columns[3]});
  Bind(recorder, stage, threads, Level::kThread);
  Unroll(recorder, stage, unrolled);
  // The compiler merges the loads of shared memory by itself, so only a stage that is stored needs
  // it.
  recorder.Mark(terms.empty() || tile.parts > 1 ? StepKind::kVectorize : StepKind::kUnroll, stage,
                columns[3]);
  return {stage, std::move(batch), lines[1]};
}

void MatrixProduct::StageOperand(const ProductTile& tile, Recorder& recorder,
                                 const Operand& operand, int id, Place place) const {
  const Staging staging = StagingOf(tile, operand);
  if (!staging.by_line) {
    const int turned =
        recorder.Rewrite(StepKind::kPack, place.stage, {id, 0, 1, 0, 2, 1, 0, 1, 1, 0});
    recorder.Apply(StepKind::kInline, std::exchange(id, turned), {});
  }
  if (operand.constant) {
    OneThreadEach(recorder, id, target_);
    id = recorder.Rewrite(StepKind::kCacheRead, place.stage, {id});
  }
  recorder.ComputeAt(id, place);
  Deal(recorder, id, staging.along_terms == staging.by_line ? Loops{1, 2} : Loops{2, 1},
       tile.threads, staging.run);
  // Eight rows then start in different banks, and each is still aligned.
  if (!tile.in_groups())
    recorder.Apply(StepKind::kPitch, id, {target::kWidestAccess / operand.bytes});
}

MatrixProduct::Tiles MatrixProduct::Write(const ProductTile& tile, Recorder& recorder) const {
  const int last = group_.last().stage;
  const int first_operand = static_cast<int>(recorder.program().stages.size());
  const int64_t part = TermsOfPart(tile);
  const int whole = recorder.Rewrite(StepKind::kMatrix, group_.main.stage,
                                     {tile.rows, tile.columns, tile.parts > 1 ? part : tile.terms});
  if (group_.epilogue) recorder.Apply(StepKind::kInline, group_.main.stage, {});
  const int product =
      tile.parts > 1 ? recorder.Rewrite(StepKind::kFactor, whole, {3, part}) : whole;
  const int rows = tile.parts > 1 ? 2 : 1;

  Loops terms = Cut(recorder, product, rows + 2, {tile.terms});
  if (tile.tensorized())
    terms = Loops{terms[0]} + Cut(recorder, product, terms[1], {instruction_terms_});
  Tiles tiles = WriteLoops(tile, recorder, product, Sequence(rows), {rows, rows + 1}, terms);
  Unroll(recorder, product, {terms[1]});
  if (tile.tensorized()) recorder.Mark(StepKind::kTensorize, product, terms[2]);
  for (int n = 0; n < operands_.size() && recorder.ok(); ++n)
    StageOperand(tile, recorder, operands_[n], first_operand + n, {product, terms[0]});
  if (tile.depth > 1) recorder.Apply(StepKind::kPipeline, product, {terms[0], tile.depth});

  if (tile.parts > 1) {
    recorder.ComputeAt(whole, Place{last, OneThreadEach(recorder, last, target_)});
    Unroll(recorder, whole, {Cut(recorder, whole, 3, {std::min(tile.parts, kPartsInFlight)})[1]});
    return tiles;
  }
  const auto [batch, all_rows, all_columns] = GatherAxes(recorder, last);
  tiles = WriteLoops(tile, recorder, last, {batch}, {all_rows, all_columns}, {});
  recorder.ComputeAt(product, Place{last, tiles.columns});
  return tiles;
}

}  // namespace hone::rules
