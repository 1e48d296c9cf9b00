// What a product's tile is, and what it costs. Its steps are in product_steps.cc.
#include "core/rules/gpu/product_tile.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "core/ir/work.h"
#include "core/schedule/narrow.h"

namespace hone::rules {
namespace {

using ir::Expr;

constexpr int64_t kFewestProductTerms = 8;
constexpr int64_t kInstructionBytes = 32;
using target::kPanelBytes;
// The bytes of terms that a multiprocessor's matrix units multiply and add in a cycle.
constexpr double kMatrixBytesPerCycle = 2048;
constexpr int64_t kMaxUnrolledTerms = 1024;
constexpr int64_t kMaxStagedEach = 32;
// A window shorter than this is read best across its outputs.
constexpr int64_t kShortWindow = 8;
constexpr int64_t kWidestWindow = 32;
// To find an element of a window from its row and its term, unless each round has whole windows.
constexpr double kGatherInstructions = 12;

}  // namespace

std::optional<MatrixProduct> MatrixProduct::Of(const ir::Program& program, const Group& group,
                                               const target::Target& target) {
  if (group.main.terms < kFewestProductTerms) return std::nullopt;
  const ir::Stage& stage = program.stages[group.main.stage];
  absl::StatusOr<schedule::MatrixForm> form = schedule::FindMatrixForm(stage);
  if (!form.ok()) return std::nullopt;
  MatrixProduct product(group, *std::move(form), target);
  for (const schedule::MatrixOperand& operand : product.form_.operands)
    product.operands_.push_back(product.Describe(program, operand));
  if (!product.form_.pads_terms)
    product.weight_ =
        Weight({.values = product.form_.values}) + group.main.operations.back().weight;

  const auto factors = group.main.factors ? group.main.factors : schedule::HalfFactors(stage);
  const bool is_pair = product.operands_.size() == 2 &&
                       product.operands_[0].of_columns != product.operands_[1].of_columns;
  if (factors && is_pair && product.form_.pads_terms &&
      std::ranges::all_of(product.operands_, [&](const Operand& operand) {
        return operand.bytes == (group.main.factors ? 1 : 2);
      }))
    product.instruction_terms_ = kInstructionBytes / product.operands_[0].bytes;
  return product;
}

MatrixProduct::Operand MatrixProduct::Describe(const ir::Program& program,
                                               const schedule::MatrixOperand& operand) const {
  const Expr& value = operand.value;
  Operand result{.of_columns = operand.of_columns,
                 .bytes = ir::Bytes(value->type),
                 .constant = true,
                 .plain = (value->op == ir::Op::kPad ? value[0] : value)->op == ir::Op::kRead &&
                          (value->op != ir::Op::kPad || value[1] == ir::Zero(value->type)),
                 .weight = Weight({.values = {value}})};
  Expr largest;
  for (const Expr& read : DistinctReads({.values = {value}})) {
    const Access& access = *std::ranges::find(group_.main.reads, read->id, &Access::tensor);
    result.constant &= access.constant;
    result.nearby |= access.nearby;
    const auto bytes = static_cast<double>(ir::ByteCount(program.stages[read->id]));
    if (bytes > result.source_bytes)
      std::tie(largest, result.source_bytes) = std::pair(read, bytes);
  }
  result.plain &= !result.nearby;
  // Compact weights are decoded tile by tile, so that they stay compact in memory.
  const double elements = 1.0 * schedule::ExtentOf(form_.batch) * terms() *
                          schedule::ExtentOf(operand.of_columns ? form_.columns : form_.rows);
  result.constant &= std::ranges::none_of(form_.batch, [&](const schedule::AxisPart& part) {
    return (group_.main.open & Bit(part.axis)) != 0;
  });
  result.constant &= elements * result.bytes <= 2 * result.source_bytes;
  const ir::Stage& source = program.stages[largest->id];
  const Expr flat = OffsetOf(source, largest);

  const int lines = static_cast<int>(form_.batch.size() + form_.rows.size() + form_.columns.size());
  int term = static_cast<int>(form_.terms.size()) - 1;
  while (term > 0 && form_.terms[term] == 1) --term;
  const int line = lines - 1 - (operand.of_columns ? 0 : static_cast<int>(form_.columns.size()));
  const std::optional<int64_t> by_line = ir::Stride(flat, line);
  const std::optional<int64_t> by_term = ir::Stride(flat, lines + term);
  result.along_terms = by_term.value_or(1) == 1 && by_line != 1 &&
                       (form_.terms[term] >= kShortWindow || by_line.value_or(0) > kShortWindow);
  const int variable = result.along_terms ? lines + term : line;
  const ir::Linear rest(flat - ir::Variable(variable));
  const bool is_guarded = ir::Contains(value, [](const Expr& node) {
    return node->op == ir::Op::kPad || node->op == ir::Op::kSelect;
  });
  const int64_t extent = result.along_terms
                             ? form_.terms[term]
                             : (operand.of_columns ? form_.columns : form_.rows).back().extent;
  const bool has_open_rows = source.rank() > 0 && ir::HasDimension(source.axes.back().extent);
  result.run = is_guarded || has_open_rows || ir::Stride(flat, variable) != 1
                   ? 1
                   : RunWithin(std::gcd(std::gcd(rest.Divisor(), rest.constant), extent),
                               target::kWidestAccess / result.bytes);
  result.gathered = is_guarded;
  return result;
}

std::optional<MatrixProduct::Layout> MatrixProduct::LayoutOf(const ProductTile& tile) {
  std::optional<Layout> best;
  int64_t least = INT64_MAX;
  const int64_t warps = tile.threads / target::kWarp;
  if (tile.in_groups()) {
    const int64_t down = tile.rows / 16;
    if (down * target::kWarp % target::kGroup != 0 || warps < down ||
        tile.columns * down < 16 * warps)
      return std::nullopt;
    return {{{{down, 2, 8, 1}, {warps / down, tile.columns * down / warps / 8, 4, 2}}}};
  }
  for (int64_t down = 1; down <= warps; down *= 2) {
    const int64_t rows = tile.rows / down;
    const int64_t columns = tile.columns * down / warps;
    if (rows < (tile.tensorized() ? 16 : 4) || columns < 8 || rows + columns >= least) continue;
    least = rows + columns;
    if (tile.tensorized()) {
      best = {{{down, rows / 8, 8, 1}, {warps / down, columns / 8, 4, 2}}};
      continue;
    }
    const auto side = [](int64_t count, int64_t size, int64_t lanes) {
      const int64_t run = std::min<int64_t>(size / lanes, 4);
      return Side{count, size / (lanes * run), lanes, run};
    };
    best = {side(down, rows, 4), side(warps / down, columns, 8)};
  }
  return best;
}

// Ordinary arithmetic loads a thread's rows or columns as a vector. A matrix instruction's 16-bit
// operand may lie either way, and its bytes must run along the terms.
MatrixProduct::Staging MatrixProduct::StagingOf(const ProductTile& tile, const Operand& operand) {
  const bool by_line = tile.tensorized() && (operand.along_terms || operand.bytes == 1);
  const int64_t lines = operand.of_columns ? tile.columns : tile.rows;
  Staging staging{by_line, operand.along_terms, operand.run, operand.plain || operand.constant};
  if (operand.constant) staging = {by_line, by_line, target::kWidestAccess / operand.bytes, true};
  staging.run = RunWithin(staging.along_terms ? tile.terms : lines, staging.run);
  const int64_t in_a_row = staging.along_terms == by_line ? staging.run : 1;
  staging.asynchronous &= tile.depth > 1 && in_a_row * operand.bytes >= target::kNarrowestAsyncCopy;
  if (staging.asynchronous) staging.run = in_a_row;
  return staging;
}

int64_t MatrixProduct::window() const {
  int64_t window = 1;
  for (int64_t extent : form_.terms | std::views::drop(1) | std::views::reverse) {
    if (window * extent > kWidestWindow) break;
    window *= extent;
  }
  return window;
}

int64_t MatrixProduct::TermsOfPart(const ProductTile& tile) const {
  return ir::RoundUp(ir::CeilDiv(terms(), tile.parts), tile.terms);
}

bool MatrixProduct::AddWork(const ProductTile& tile, double count, Launch& launch) const {
  const std::optional<Layout> layout = LayoutOf(tile);
  if (!layout || (tile.tensorized() && tile.terms % std::max<int64_t>(instruction_terms_, 1) != 0))
    return false;
  const Pattern& main = group_.main;
  const int64_t sums = (*layout)[0].each() * (*layout)[1].each();
  const int64_t step = tile.tensorized() ? instruction_terms_ : 1;
  const double terms = static_cast<double>(TermsOfPart(tile));
  const double rounds = terms / tile.terms;
  const double words = std::ceil(main.widest / 4.0);
  const bool emulated = tile.tensorized() && !target_.gpu.has_matrix_instructions();
  const int64_t unrolled = sums * (tile.terms / step);
  if (unrolled * weight_ > kMaxUnrolledTerms * (tile.tensorized() ? 1 : std::min(weight_, 4.0)) ||
      (tile.depth > 1 && rounds < tile.depth) || (tile.parts - 1) * terms >= this->terms())
    return false;

  // A long float sum has a second set of registers for its blocks.
  const bool is_blocked = ir::IsFloat(main.write.type) && terms / step > schedule::kMaxChain;
  double registers =
      sums * words * main.components * (is_blocked && sums <= schedule::kMaxSpareSums ? 2 : 1);
  double instructions = tile.tensorized() ? sums * terms / step / 4 : sums * terms * weight_;
  if (tile.in_groups()) instructions = 8 * terms / step;
  if (emulated) instructions = 8.0 * sums * terms;
  if (tile.tensorized()) {
    launch.matrix_cycles += count * tile.rows * tile.columns * terms * operands_[0].bytes /
                            (kMatrixBytesPerCycle * (tile.in_groups() ? 2 : 1));
  }
  for (const Operand& operand : operands_) {
    const Side& side = (*layout)[operand.of_columns];
    const Staging staging = StagingOf(tile, operand);
    const int64_t lines = operand.of_columns ? tile.columns : tile.rows;
    const int64_t each = ir::CeilDiv(lines * tile.terms, tile.threads);
    if (each / staging.run > kMaxStagedEach) return false;
    // A group's instruction starts at a panel's edge, and takes the lines of four warps on the
    // left.
    const int64_t group_lines = side.each() * side.lanes * (operand.of_columns ? 1 : 4);
    if (tile.in_groups() &&
        (staging.by_line ? tile.terms : group_lines) * operand.bytes % kPanelBytes != 0)
      return false;
    launch.shared_bytes +=
        static_cast<double>(tile.depth) *
        (lines * tile.terms * operand.bytes +
         target::kWidestAccess * (operand.bytes + (staging.by_line ? lines : tile.terms)));
    const double warp_bytes = 1.0 * side.each() * side.lanes * operand.bytes;  // Of one term.
    if (emulated) launch.shared_bytes += warp_bytes * step * tile.threads / target::kWarp;
    const double sharers = tile.in_groups() && operand.of_columns ? 4 : 1;
    const double loads =
        terms * (tile.tensorized() ? warp_bytes / (4 * 128) / sharers : side.copies);
    if (!tile.in_groups())
      registers += tile.tensorized() ? warp_bytes * step / 128 : 2 * side.each() * words;
    // Each copy keeps an address, and one that is not asynchronous its values too.
    const int64_t copies = each / staging.run;
    registers +=
        copies +
        (staging.asynchronous ? 0 : each * std::max(operand.bytes / 4.0, 1.0 / staging.run));
    const bool repeats = tile.terms % window() == 0;
    const double weight =
        operand.constant
            ? 1
            : operand.weight + (operand.gathered && !repeats ? kGatherInstructions : 0);
    const double stores = staging.along_terms == staging.by_line ? copies : each;
    instructions += (tile.in_groups() ? 0 : loads) +
                    rounds * (stores + each * (weight - 1) + 3.0 * each / staging.run);
    if (!tile.tensorized() && operand.bytes < 4) instructions += terms * side.each();
    launch.local_bytes +=
        count *
        (loads * tile.threads / target::kWarp * (tile.tensorized() ? 512 : 128) +
         rounds * stores * tile.threads * std::max<int64_t>(4, staging.run * operand.bytes));
    if (operand.nearby) continue;
    const double row =
        static_cast<double>(staging.along_terms ? tile.terms : lines) * operand.bytes;
    launch.fetched_bytes += count * terms * lines * operand.bytes * std::max(1.0, 32 / row);
    launch.distinct_bytes += operand.source_bytes;
  }
  const double epilogue = 2 + (group_.epilogue ? TotalWeight(group_.epilogue->operations) : 0);
  launch.instructions += count * (instructions + 12 * rounds + sums * epilogue);
  launch.waits += count * (1 + rounds / (tile.depth > 1 ? 4 * (tile.depth - 1) : 1));
  launch.registers = std::max(launch.registers, registers);
  return true;
}

}  // namespace hone::rules
