#include "core/lower/shuffles.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace hone::lower {
namespace {

using ir::Expr;

constexpr int kBlockBytes = 16;

// Of a power of two of vectors, which have equal lanes.
Expr Concatenate(absl::Span<const Expr> parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<int> order(parts.size() * parts[0]->lanes);
  std::iota(order.begin(), order.end(), 0);
  const size_t half = parts.size() / 2;
  return Shuffle(Concatenate(parts.first(half)), Concatenate(parts.last(half)), order);
}

// Within each block, lane n is lane pick(n) of that block of `a` followed by that of `b`.
Expr WithinBlocks(const Expr& a, const Expr& b, absl::FunctionRef<int(int)> pick) {
  const int size = BlockLanes(a->type, a->lanes);
  std::vector<int> order(a->lanes);
  for (int lane = 0; lane < a->lanes; ++lane) {
    const int picked = pick(lane % size);
    order[lane] = picked / size * a->lanes + lane / size * size + picked % size;
  }
  return Shuffle(a, b, order);
}

// Within each block, interleaves the vectors' lanes; or unless `zips`, undoes that.
std::vector<Expr> Zip(LoopProgram& program, Block& block, std::vector<Expr> vectors, bool zips) {
  const int size = BlockLanes(vectors[0]->type, vectors[0]->lanes);
  const int half = static_cast<int>(vectors.size()) / 2;
  for (int round = 1; round <= half; round *= 2) {
    std::vector<Expr> next(vectors.size());
    for (int n = 0; n < half; ++n) {
      for (const int side : {0, 1}) {
        const Expr mixed =
            zips
                ? WithinBlocks(vectors[n], vectors[n + half],
                               [&](int lane) { return lane % 2 * size + (side * size + lane) / 2; })
                : WithinBlocks(vectors[2 * n], vectors[2 * n + 1],
                               [&](int lane) { return 2 * lane + side; });
        next[zips ? 2 * n + side : n + side * half] = Hold(program, block, mixed);
      }
    }
    vectors = std::move(next);
  }
  return vectors;
}

}  // namespace

Expr Hold(LoopProgram& program, Block& block, const Expr& value) {
  const int id = program.AddRegisters("shuffled", value->type, 1, value->lanes);
  block.push_back(Store(id, 0, value));
  return Expr(ir::Node{.op = ir::Op::kLoad,
                       .type = value->type,
                       .lanes = value->lanes,
                       .id = id,
                       .args = {0, ir::Boolean(true)}});
}

int BlockLanes(ir::Type type, int lanes) { return std::min(lanes, kBlockBytes / ir::Bytes(type)); }

std::vector<Expr> RowsOf(LoopProgram& program, Block& block, std::vector<Expr> columns) {
  const int lanes = columns[0]->lanes;
  const int size = BlockLanes(columns[0]->type, lanes);
  const int width = std::min<int>(size, columns.size());
  std::vector<std::vector<Expr>> groups;
  for (auto first = columns.begin(); first != columns.end(); first += width)
    groups.push_back(Zip(program, block, {first, first + width}, true));

  std::vector<Expr> rows;
  for (int row = 0; row < lanes; ++row) {
    const int vector = row % size * width / size;
    const int start = row / size * size + row * width % size;
    std::vector<int> order;
    for (int lane = 0; lane < std::min<int>(2 * width, columns.size()); ++lane)
      order.push_back(lane / width * lanes + start + lane % width);
    std::vector<Expr> pairs;
    for (size_t n = 0; n < groups.size(); n += 2)
      pairs.push_back(Shuffle(groups[n][vector], groups[(n + 1) % groups.size()][vector], order));
    rows.push_back(Concatenate(pairs));
  }
  return rows;
}

std::vector<Expr> ColumnsOf(LoopProgram& program, Block& block, absl::Span<const Expr> rows) {
  const int width = rows[0]->lanes;
  const int size = BlockLanes(rows[0]->type, static_cast<int>(rows.size()));
  std::vector<std::vector<Expr>> parts(width);
  for (int row = 0; row < rows.size(); ++row) parts[row % size * width / size].push_back(rows[row]);
  std::vector<Expr> vectors;
  vectors.reserve(width);
  for (const std::vector<Expr>& part : parts)
    vectors.push_back(Hold(program, block, Concatenate(part)));
  // Zipping a square transposes it too, and x86 cannot unzip bytes in one instruction.
  return Zip(program, block, std::move(vectors), width == size);
}

Expr Interleave(absl::Span<const Expr> columns, int rows) {
  const int count = static_cast<int>(columns.size());
  std::vector<int> order(count * rows);
  for (int n = 0; n < order.size(); ++n) order[n] = n % count * columns[0]->lanes + n / count;
  if (count == 2) return Shuffle(columns[0], columns[1], order);
  return Shuffle(Concatenate(columns.first(2)), Concatenate({columns[2], columns.back()}), order);
}

Expr Slice(const Expr& vector, int first, int stride, int lanes) {
  std::vector<int> order(lanes);
  const int most = (vector->lanes - 1 - first) / stride;
  for (int lane = 0; lane < lanes; ++lane) order[lane] = first + std::min(lane, most) * stride;
  return Shuffle(vector, vector, order);
}

}  // namespace hone::lower
