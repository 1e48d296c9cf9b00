#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/lower/passes.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;

// A shuffle or two already serves a load with a shorter stride.
constexpr int64_t kMinLoadStride = 5;

// Vector accesses that run down neighbouring columns of one matrix.
struct Columns {
  int buffer;
  Expr origin;
  int64_t stride;
  int lanes;
  int rows;                          // The lanes that their mask leaves in.
  std::map<int64_t, int> positions;  // By offset from the origin: the statement with each.
};

// n, if `mask` holds in the first n lanes alone.
std::optional<int> LeadingLanes(const Expr& mask, int lanes) {
  if (ir::IsTrue(mask)) return lanes;
  const bool is_tail = mask->op == Op::kLess && mask[0]->op == Op::kRamp &&
                       ir::IsFalse(mask[0][0]) && ir::IsTrue(mask[0][1]) &&
                       mask[1]->op == Op::kBroadcast;
  const std::optional<int64_t> count = is_tail ? ir::AsInteger(mask[1][0]) : std::nullopt;
  return count && *count > 0 && *count <= lanes ? std::optional<int>(*count) : std::nullopt;
}

// Rewrites one run of stores.
class Transposer {
 public:
  Transposer(LoopProgram& program, Block run)
      : program_(program), run_(std::move(run)), before_(run_.size() + 1) {}

  Block Run() && {
    std::vector<Columns> loads;
    std::vector<Columns> stores;
    absl::flat_hash_map<int, int> uses;  // For each buffer, bit 0 if it is loaded and 1 if stored.
    for (int position = 0; position < run_.size(); ++position) {
      const Statement& store = run_[position];
      uses[store.id] |= 2;
      Note(store.id, store.index, store.mask, position, stores);
      for (const Expr& expr : {store.value, store.index, store.mask}) {
        ir::Visit(expr, [&](const Expr& node) {
          if (node->op != Op::kLoad) return;
          uses[node->id] |= 1;
          if (node->type == program_.buffers[node->id].type)
            Note(node->id, node[0], node[1], position, loads);
        });
      }
    }
    // Accesses move past each other, so only a buffer that the run does not both read and write.
    for (const Columns& columns : loads) {
      if (uses[columns.buffer] == 1 && std::abs(columns.stride) >= kMinLoadStride)
        ForEachSquare(columns, &Transposer::LoadSquare);
    }
    for (const Columns& columns : stores) {
      if (uses[columns.buffer] == 2) ForEachSquare(columns, &Transposer::StoreSquare);
    }
    Block result;
    for (int position = 0; position < before_.size(); ++position) {
      Append(result, std::move(before_[position]));
      if (position < run_.size()) result.push_back(std::move(run_[position]));
    }
    return result;
  }

 private:
  static void Note(int buffer, const Expr& index, const Expr& mask, int position,
                   std::vector<Columns>& found) {
    if (index->op != Op::kRamp || std::abs(index[1]->bits) == 1) return;
    const std::optional<int> rows = LeadingLanes(mask, index->lanes);
    if (!rows || ir::Contains(index, [](const Expr& node) {
          return node->op == Op::kLoad || node->op == Op::kChecked;
        }))
      return;
    ir::Linear start(index[0]);
    const int64_t offset = std::exchange(start.constant, 0);
    const Columns own{buffer, start.ToExpr(), index[1]->bits, index->lanes, *rows};
    auto same = std::ranges::find_if(found, [&](const Columns& other) {
      return other.buffer == buffer && other.origin == own.origin && other.stride == own.stride &&
             other.lanes == own.lanes && other.rows == own.rows;
    });
    if (same == found.end()) same = found.insert(same, own);
    same->positions.emplace(offset, position);
  }

  // Calls `rewrite` on each run of neighbouring columns that is enough to pay for the shuffles.
  void ForEachSquare(const Columns& columns, void (Transposer::*rewrite)(const Columns&, int64_t,
                                                                         const std::vector<int>&)) {
    for (auto next = columns.positions.begin(); next != columns.positions.end();) {
      const int64_t first = next->first;
      std::vector<int> positions;
      for (; next != columns.positions.end() && next->first == first + positions.size() &&
             positions.size() < columns.lanes;
           ++next) {
        positions.push_back(next->second);
      }
      if (3 * positions.size() * columns.rows >= columns.lanes * columns.lanes)
        (this->*rewrite)(columns, first, positions);
    }
  }

  static Expr RowIndex(const Columns& columns, int64_t first, int row) {
    return Ramp(ir::Linear(columns.origin + (first + row * columns.stride)).ToExpr(), 1,
                columns.lanes);
  }

  Expr Hold(const Expr& value, Block& block) {
    const int id = program_.AddRegisters("square", value->type, 1, value->lanes);
    block.push_back(Store(id, 0, value));
    return Expr(ir::Node{.op = Op::kLoad,
                         .type = value->type,
                         .lanes = value->lanes,
                         .id = id,
                         .args = {0, ir::Boolean(true)}});
  }

  // Exchanges lane j of vector i with lane i of vector j, by swapping ever smaller blocks.
  std::vector<Expr> Transposed(std::vector<Expr> vectors, int lanes, Block& block) {
    vectors.resize(lanes, Broadcast(ir::Zero(vectors[0]->type), lanes));
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      const auto constant = [&](int value) {
        return Broadcast(ir::Integer(ir::Type::kI32, value), lanes);
      };
      const Expr stays = ir::Equal(
          ir::Make(Op::kBitAnd, {Ramp(ir::Zero(ir::Type::kI32), 1, lanes), constant(distance)}),
          constant(0));
      for (int low = 0; low < lanes; ++low) {
        if ((low & distance) != 0) continue;
        const Expr a = vectors[low];
        const Expr b = vectors[low + distance];
        vectors[low] = Hold(ir::Select(stays, a, Swap(b, distance)), block);
        vectors[low + distance] = Hold(ir::Select(stays, Swap(a, distance), b), block);
      }
    }
    return vectors;
  }

  void LoadSquare(const Columns& columns, int64_t first, const std::vector<int>& positions) {
    Block& block = before_[std::ranges::min(positions)];
    const ir::Type type = program_.buffers[columns.buffer].type;
    std::vector<Expr> rows;
    rows.reserve(columns.lanes);
    for (int row = 0; row < columns.rows; ++row) {
      rows.push_back(Hold(Load(type, columns.buffer, RowIndex(columns, first, row),
                               FirstLanes(positions.size(), columns.lanes)),
                          block));
    }
    const std::vector<Expr> loaded = Transposed(std::move(rows), columns.lanes, block);
    for (int column = 0; column < positions.size(); ++column) {
      const Expr start = ir::Linear(columns.origin + (first + column)).ToExpr();
      const Expr load = Load(type, columns.buffer, Ramp(start, columns.stride, columns.lanes),
                             FirstLanes(columns.rows, columns.lanes));
      Expr& value = run_[positions[column]].value;
      value = ir::Rewrite(value,
                          [&](const Expr& node) { return node == load ? loaded[column] : node; });
    }
  }

  void StoreSquare(const Columns& columns, int64_t first, const std::vector<int>& positions) {
    std::vector<Expr> values;
    for (int position : positions) {
      Block held;
      values.push_back(Hold(run_[position].value, held));
      run_[position] = held[0];
    }
    Block block;
    const std::vector<Expr> rows = Transposed(std::move(values), columns.lanes, block);
    for (int row = 0; row < columns.rows; ++row) {
      block.push_back(Store(columns.buffer, RowIndex(columns, first, row), rows[row],
                            FirstLanes(positions.size(), columns.lanes)));
    }
    Block& after = before_[std::ranges::max(positions) + 1];
    after.insert(after.begin(), block.begin(), block.end());
  }

  LoopProgram& program_;
  Block run_;
  std::vector<Block> before_;  // What to insert before each statement, and at the end.
};

}  // namespace

Block Transpose(LoopProgram& program, Block block) {
  Block result;
  Block run;
  for (Statement& statement : block) {
    if (statement.kind == Statement::Kind::kStore) {
      run.push_back(std::move(statement));
      continue;
    }
    Append(result, Transposer(program, std::exchange(run, {})).Run());
    statement.body = Transpose(program, std::move(statement.body));
    statement.otherwise = Transpose(program, std::move(statement.otherwise));
    result.push_back(std::move(statement));
  }
  Append(result, Transposer(program, std::move(run)).Run());
  return result;
}

}  // namespace hone::lower
