#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/lower/passes.h"
#include "core/lower/shuffles.h"

namespace hone::lower {
namespace {

using ir::Expr;
using ir::Op;

// Up to this stride, columns that leave no gap are moved as one long vector.
constexpr int64_t kMaxInterleaved = 4;

// Vector accesses that run down neighbouring columns of one matrix.
struct Columns {
  int buffer;
  Expr origin;
  Expr stride;  // A size.
  Expr mask;
  int lanes;
  int rows;                          // The first lanes, which their mask may leave in.
  std::map<int64_t, int> positions;  // By offset from the origin: the statement with each.
};

// Neighbouring columns that are moved together.
struct Group {
  int64_t first;
  int width;
  bool interleaved;  // They are all that there is of each row.
};

// Covers each run of neighbouring columns. Unless interleaved, a group's width is a power of two up
// to `widest`; so the last may overlap the one before, and no access needs a mask.
std::vector<Group> Groups(const Columns& columns, int widest) {
  std::vector<Group> groups;
  for (auto next = columns.positions.begin(); next != columns.positions.end();) {
    const int64_t first = next->first;
    int count = 0;
    for (; next != columns.positions.end() && next->first == first + count; ++next) ++count;
    const int64_t stride = ir::AsInteger(columns.stride).value_or(0);
    const bool interleaved = stride > 1 && stride <= std::min<int64_t>(kMaxInterleaved, count) &&
                             !ir::HasDimension(columns.mask);
    for (int done = 0; count - done > 1;) {
      const int width =
          interleaved
              ? stride
              : std::min<int>({widest, static_cast<int>(std::bit_ceil<unsigned>(count - done)),
                               static_cast<int>(std::bit_floor<unsigned>(count))});
      const int start = std::min(done, count - width);
      groups.push_back({first + start, width, interleaved});
      done = start + width;
    }
  }
  return groups;
}

// n, if `mask` holds in the first n lanes alone.
std::optional<int> LeadingLanes(const Expr& mask, int lanes) {
  if (ir::IsTrue(mask)) return lanes;
  const bool is_tail = mask->op == Op::kLess && mask[0]->op == Op::kRamp &&
                       ir::IsFalse(mask[0][0]) && ir::IsTrue(mask[0][1]) &&
                       mask[1]->op == Op::kBroadcast;
  const std::optional<int64_t> count = is_tail ? ir::AsInteger(mask[1][0]) : std::nullopt;
  return count && *count > 0 && *count <= lanes ? std::optional<int>(*count) : std::nullopt;
}

// One lane of a mask that is made of ramps and of what all lanes share.
std::optional<Expr> LaneOf(const Expr& mask, int lane) {
  if (mask->op == Op::kBroadcast) return mask[0];
  if (mask->op == Op::kRamp) return mask[0] + mask[1] * ir::Integer(mask->type, lane);
  if (mask->op != Op::kAnd && mask->op != Op::kLess && mask->op != Op::kLessEqual)
    return std::nullopt;
  const std::optional<Expr> left = LaneOf(mask[0], lane);
  const std::optional<Expr> right = LaneOf(mask[1], lane);
  return left && right ? std::optional(ir::Make(mask->op, {*left, *right})) : std::nullopt;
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
      if (uses[columns.buffer] != 1) continue;
      const Buffer& buffer = program_.buffers[columns.buffer];
      const int widest = BlockLanes(buffer.type, columns.lanes);
      if (ir::HasDimension(columns.mask) && buffer.sure_elements() < widest) continue;
      for (const Group& group : Groups(columns, widest)) LoadGroup(columns, group);
    }
    if (!loaded_.empty()) {
      ChangeEachExpr(run_, [&](const Expr& expr) {
        return ir::Rewrite(expr, [&](const Expr& node) {
          const auto found = loaded_.find(node);
          return found == loaded_.end() ? node : found->second;
        });
      });
    }
    for (const Columns& columns : stores) {
      if (uses[columns.buffer] != 2) continue;
      for (const Group& group : Groups(columns, columns.lanes)) StoreGroup(columns, group);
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
    if (index->op != Op::kRamp || std::abs(ir::AsInteger(index[1]).value_or(0)) == 1) return;
    const auto is_data = [](const Expr& node) {
      return node->op == Op::kLoad || node->op == Op::kChecked;
    };
    // Where an open size decides which rows there are, each has a test of its own.
    const bool tested = ir::HasDimension(mask) && LaneOf(mask, 0) && !ir::Contains(mask, is_data);
    const std::optional<int> rows = tested ? index->lanes : LeadingLanes(mask, index->lanes);
    if (rows < 2 || ir::Contains(index, is_data)) return;
    ir::Linear start(index[0]);
    const int64_t offset = std::exchange(start.constant, 0);
    const Columns own{buffer, start.ToExpr(), index[1], mask, index->lanes, *rows};
    auto same = std::ranges::find_if(found, [&](const Columns& other) {
      return other.buffer == buffer && other.origin == own.origin && other.stride == own.stride &&
             other.lanes == own.lanes && other.mask == own.mask;
    });
    if (same == found.end()) same = found.insert(same, own);
    same->positions.emplace(offset, position);
  }

  static Expr Index(const Columns& columns, const Expr& offset, const Expr& stride, int lanes) {
    return Ramp(ir::Linear(columns.origin + offset).ToExpr(), stride, lanes);
  }

  // The statements that first access each of the group's columns.
  static std::vector<int> Positions(const Columns& columns, const Group& group) {
    std::vector<int> positions(group.width);
    for (int n = 0; n < group.width; ++n) positions[n] = columns.positions.at(group.first + n);
    return positions;
  }

  void LoadGroup(const Columns& columns, const Group& group) {
    Block& block = before_[std::ranges::min(Positions(columns, group))];
    const ir::Type type = program_.buffers[columns.buffer].type;
    const auto load = [&](int row, int count) {
      Expr index = Index(columns, columns.stride * row + group.first, 1, count);
      // The buffer's first elements stand in for a row that is not there.
      if (ir::HasDimension(columns.mask))
        index = Ramp(ir::Select(*LaneOf(columns.mask, row), index[0], 0), 1, count);
      return Load(type, columns.buffer, index);
    };
    std::vector<Expr> values;
    if (group.interleaved) {
      const Expr all = Hold(program_, block, load(0, columns.rows * group.width));
      for (int n = 0; n < group.width; ++n)
        values.push_back(Slice(all, n, group.width, columns.lanes));
    } else {
      std::vector<Expr> rows(columns.lanes);
      for (int row = 0; row < columns.lanes; ++row)
        rows[row] = load(std::min(row, columns.rows - 1), group.width);
      values = ColumnsOf(program_, block, rows);
    }
    for (int n = 0; n < group.width; ++n) {
      loaded_.emplace(
          Load(type, columns.buffer, Index(columns, group.first + n, columns.stride, columns.lanes),
               columns.mask),
          values[n]);
    }
  }

  void StoreGroup(const Columns& columns, const Group& group) {
    const std::vector<int> positions = Positions(columns, group);
    std::vector<Expr> values;
    for (int position : positions) {
      const auto [held, is_new] = held_.try_emplace(position);
      if (is_new) {
        Block statement;
        held->second = Hold(program_, statement, run_[position].value);
        run_[position] = statement[0];
      }
      values.push_back(held->second);
    }
    Block block;
    const auto store = [&](int row, const Expr& value) {
      const Statement whole =
          Store(columns.buffer, Index(columns, columns.stride * row + group.first, 1, value->lanes),
                value);
      block.push_back(ir::HasDimension(columns.mask) ? If(*LaneOf(columns.mask, row), {whole})
                                                     : whole);
    };
    if (group.interleaved) {
      store(0, Interleave(values, columns.rows));
    } else {
      const std::vector<Expr> rows = RowsOf(program_, block, std::move(values));
      for (int row = 0; row < columns.rows; ++row) store(row, rows[row]);
    }
    Block& after = before_[std::ranges::max(positions) + 1];
    after.insert(after.begin(), block.begin(), block.end());
  }

  LoopProgram& program_;
  Block run_;
  std::vector<Block> before_;               // What to insert before each statement, and at the end.
  absl::flat_hash_map<Expr, Expr> loaded_;  // What replaces each strided load.
  absl::flat_hash_map<int, Expr> held_;     // The register that a strided store now fills.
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
