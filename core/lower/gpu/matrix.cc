#include "core/lower/gpu/matrix.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "core/lower/gpu/threads.h"

namespace hone::lower {
namespace {

using ir::Expr;
using schedule::LoopKind;

constexpr int64_t kLines = 8;
constexpr int64_t kWordsInLine = 4;
constexpr int64_t kTermBytes = 32;
constexpr int64_t kWarpsInGroup = target::kGroup / target::kWarp;
constexpr int64_t kMaxGroupColumns = 256;

int64_t CountOf(const std::vector<PlannedLoop>& loops) {
  return std::ranges::fold_left(loops | std::views::transform(&PlannedLoop::extent), 1,
                                std::multiplies());
}
int64_t CountOf(const MatrixTile::Side& side) { return CountOf(side.copies); }

bool Moves(const MatrixTile::Side& side, const Expr& expr) {
  return ir::Uses(expr, side.thread) ||
         std::ranges::any_of(
             side.copies, [&](const PlannedLoop& loop) { return ir::Uses(expr, loop.variable); });
}

struct GroupOperand {
  Expr first;  // The load of its first line's first term.
  Panels panels;
  bool turned;  // Whether its rows are its terms.
};

// Fills one operand's buffer.
class OperandLoader {
 public:
  OperandLoader(const Context& context, const MatrixTile& tile, int side)
      : context_(context),
        tile_(tile),
        is_right_(side == 1),
        side_(tile.sides[side]),
        pairs_(CountOf(side_) / (side + 1)),
        word_(4 / ir::Bytes(side_.type)) {
    const Expr& factor = side_.factor;
    const bool is_widened = factor->op == ir::Op::kCast && factor[0]->type == side_.type;
    value_ = Flatten(context, is_widened ? factor[0] : ir::Cast(side_.type, factor));
  }

  int buffer() const { return buffer_; }

  // None unless a group's instruction can read the operand where it is.
  std::optional<GroupOperand> ForGroup() const {
    if (!IsInSharedMemory()) return std::nullopt;
    const Buffer& tile = context_.loops.buffers[value_->id];
    const Panels panels =
        tile.panels.value_or(Panels{tile.elements() / tile.shape.back(), tile.shape.back()});
    const int64_t panel = kPanelBytes / ir::Bytes(tile.type);
    if (tile.pipelined || panels.width % panel != 0 || panels.rows % kLines != 0)
      return std::nullopt;

    const Expr warp = Add("warp", kWarpsInGroup);
    const Expr pair = Add("pair", pairs_);
    const Expr line = Add("line", kLines);
    const Expr term = Add("term", 2 * kWordsInLine * word_);
    Expr index = At(pair, line, term)[0];
    const Expr thread =
        *context_.plan.thread / target::kGroup * target::kGroup + warp * target::kWarp;
    ir::Facts facts = context_.plan.facts;
    facts.Bind((*context_.plan.thread)->id, CountOf(tile_.threads));
    for (const PlannedLoop& loop : tile_.threads) {
      index = ir::Substitute(index, loop.variable,
                             thread / context_.plan.strides.at(loop.variable) % loop.extent);
    }
    index = facts.Simplify(index);
    Expr first = index;
    for (const Expr& variable : {warp, pair, line, term})
      first = ir::Substitute(first, variable->id, 0);
    const Expr lines = (is_right_ ? pair : warp * pairs_ + pair) * kLines + line;
    const auto divides = [&](int64_t divisor, const Expr& value) {
      return facts.Proves(ir::Equal(value % divisor, 0));
    };
    for (const bool turned : {false, true}) {
      const Expr offset = turned ? term * panels.width + lines : lines * panels.width + term;
      const int64_t length = turned ? facts.Bounds(lines).max + 1 : 2 * kWordsInLine * word_;
      if ((!turned || word_ == 2) && facts.Proves(ir::Equal(index, first + offset)) &&
          divides(kLines, first / panels.width) && divides(turned ? panel : length, first) &&
          facts.Proves(ir::LessEqual(first % panels.width + length, panels.width)))
        return GroupOperand{Load(value_->type, value_->id, first), panels, turned};
    }
    return std::nullopt;
  }

  Statement Run() {
    buffer_ = context_.loops.AddRegisters("operand", side_.type, pairs_ * 2 * word_, 1);
    const Expr pair = Add("pair", pairs_);
    if (IsInSharedMemory()) {
      const Expr line = Add("line", kLines);
      const Expr term = Add("term", 2 * kWordsInLine * word_);
      const Expr index = At(pair, line, term)[0];
      if (RunsAlong(index, term)) return LoadPieces(Statement::Kind::kLoadMatrix);
      if (word_ == 2 && RunsAlong(index, line)) return LoadPieces(Statement::Kind::kLoadTransposed);
    }
    const Expr half = Add("half", 2);
    const Expr element = Add("element", word_);
    const Expr term = (half * kWordsInLine + ir::Variable(tile_.sides[1].thread)) * word_ + element;
    const Statement store = Store(buffer_, (pair * 2 + half) * word_ + element,
                                  At(pair, ir::Variable(tile_.sides[0].thread), term));
    return For(pair->id, pairs_,
               {For(half->id, 2, {For(element->id, word_, {store}, LoopKind::kVector)},
                    LoopKind::kUnrolled)},
               LoopKind::kUnrolled);
  }

 private:
  bool IsInSharedMemory() const {
    return value_->op == ir::Op::kLoad && ir::IsTrue(value_[1]) &&
           context_.loops.buffers[value_->id].scope == Scope::kBlock;
  }

  Expr Add(const char* name, int64_t extent) const {
    return ir::Variable(context_.plan.AddVariable(absl::StrCat("operand.", name), extent));
  }

  Expr At(const Expr& pair, const Expr& line, const Expr& term) const {
    absl::flat_hash_map<int, Expr> values = {{tile_.term, term},
                                             {side_.thread, is_right_ ? line / 2 : line}};
    Expr copy = is_right_ ? pair * 2 + line % 2 : pair;
    for (const PlannedLoop& loop : std::views::reverse(side_.copies)) {
      values[loop.variable] = copy % loop.extent;
      copy = copy / loop.extent;
    }
    return context_.plan.facts.Simplify(ir::Rewrite(value_, [&](const Expr& node) {
      const bool replaced = node->op == ir::Op::kVariable && values.contains(node->id);
      return replaced ? values.at(node->id) : node;
    }));
  }

  // Whether `variable` steps through aligned lines of memory.
  bool RunsAlong(const Expr& index, const Expr& variable) const {
    return ir::Stride(index, variable->id) == 1 &&
           context_.plan.facts.Proves(ir::Equal((index - variable) % (kWordsInLine * word_), 0));
  }

  Statement LoadPieces(Statement::Kind kind) const {
    const int64_t at_once = pairs_ % 2 == 0 ? 2 : 1;
    const Expr load = Add("load", pairs_ / at_once);
    const Expr thread = *context_.plan.thread;
    const Expr pair = load * at_once + thread / (2 * kLines) % at_once;
    const Expr first_term = thread / kLines % 2 * (kWordsInLine * word_);
    const Statement pieces{.kind = kind,
                           .id = buffer_,
                           .value = kind == Statement::Kind::kLoadMatrix
                                        ? At(pair, thread % kLines, first_term)
                                        : At(pair, 0, first_term + thread % kLines),
                           .index = load * (at_once * 2 * word_),
                           .lanes = static_cast<int>(2 * at_once)};
    return For(load->id, pairs_ / at_once, {pieces}, LoopKind::kUnrolled);
  }

  const Context& context_;
  const MatrixTile& tile_;
  const bool is_right_;
  const MatrixTile::Side& side_;
  const int64_t pairs_;
  const int64_t word_;
  int buffer_ = 0;
  Expr value_;
};

// Makes `multiply` a group's, if the tile and both of its operands allow that.
bool UseGroups(const Context& context, const MatrixTile& tile, Statement& multiply) {
  const int64_t columns = kWordsInLine * CountOf(tile.sides[1]);
  if (!context.plan.has_groups || CountOf(tile.threads) % target::kGroup != 0 ||
      CountOf(tile.sides[0]) != 2 || columns % 16 != 0 || columns > kMaxGroupColumns)
    return false;
  const std::array operands = {OperandLoader(context, tile, 0).ForGroup(),
                               OperandLoader(context, tile, 1).ForGroup()};
  if (!operands[0] || !operands[1]) return false;
  for (int side : {0, 1}) {
    context.loops.buffers[operands[side]->first->id].panels = operands[side]->panels;
    multiply.operands[side] = operands[side]->turned;
  }
  multiply.kind = Statement::Kind::kGroupMultiply;
  multiply.value = operands[0]->first;
  multiply.mask = operands[1]->first;
  multiply.lanes = static_cast<int>(columns);
  return true;
}

}  // namespace

absl::StatusOr<MatrixTile> FindMatrixTile(const schedule::Schedule& schedule, const Plan& plan,
                                          int stage) {
  const schedule::Nest& nest = schedule.nest(stage);
  const StagePlan& planned = plan.stages[stage];
  const auto refuse = [&](const auto&... reason) {
    return schedule::Refusal(schedule.Describe({stage, *nest.tensorized}),
                             " cannot be tensorised: ", reason...);
  };
  const absl::Span<const PlannedLoop> loops =
      absl::MakeSpan(planned.loops).subspan(planned.PositionOf(*nest.tensorized));
  if (std::ranges::count(nest.factors, ir::Type::kI16) > 0)
    return refuse("a GPU has no instruction for 16-bit integers");
  const int64_t terms = kTermBytes / ir::Bytes(nest.factors[0]);
  if (loops[0].extent != terms) return refuse("it must run ", terms, " times");

  MatrixTile tile{.term = loops[0].variable};
  std::vector<PlannedLoop> copies;
  for (const PlannedLoop& loop : loops) {
    const std::string& name = nest.loops[loop.source].name;
    if (nest.loops[loop.source].pinned) return refuse("`", name, "` holds a stage");
    if (&loop == loops.data()) continue;
    if (loop.reduces || loop.kind == LoopKind::kSerial)
      return refuse("`", name, "`, inside it, is a reduction's, or is neither bound nor unrolled");
    (loop.kind == LoopKind::kThread ? tile.threads : copies).push_back(loop);
  }
  const size_t count = tile.threads.size();
  if (CountOf(tile.threads) != planned.threads || count < 2 ||
      tile.threads[count - 2].extent != kLines || tile.threads[count - 1].extent != kWordsInLine)
    return refuse("all the stage's threads must be inside it, the last two loops being 8 by 4");
  for (const Guard& guard : planned.guards) {
    const auto moves = [&](const PlannedLoop& loop) {
      return ir::Uses(guard.index, loop.variable) || ir::Uses(guard.limit, loop.variable);
    };
    if (std::ranges::any_of(loops, moves) && !plan.facts.Proves(ir::Less(guard.index, guard.limit)))
      return refuse("its tiles must be whole; `matrix` pads them");
  }

  const Expr term = plan.facts.Simplify(
      ir::Substitute(schedule.program().stages[stage].values[0], planned.indices));
  const bool swapped = ir::Uses(term[0], tile.threads.back().variable);
  for (int side : {0, 1}) {
    const int factor = swapped ? 1 - side : side;
    tile.sides[side] = {term[factor], nest.factors[factor],
                        tile.threads[count - 2 + side].variable};
  }
  MatrixTile::Side& left = tile.sides[0];
  MatrixTile::Side& right = tile.sides[1];
  const auto first_column = std::ranges::find_if(
      copies, [&](const PlannedLoop& loop) { return ir::Uses(right.factor, loop.variable); });
  left.copies.assign(copies.begin(), first_column);
  right.copies.assign(first_column, copies.end());
  if (Moves(right, left.factor) || Moves(left, right.factor) || CountOf(left) % 2 != 0 ||
      CountOf(right) % 2 != 0) {
    return refuse(
        "the 8 threads and an even number of unrolled rows must move only one factor, and the 4 "
        "threads and then an even number of unrolled columns only the other");
  }
  return tile;
}

Block MultiplyTile(const Context& context, int stage, int sums, const Expr& slot) {
  const MatrixTile tile = *FindMatrixTile(context.schedule, context.plan, stage);
  Statement multiply{.kind = Statement::Kind::kMultiply, .id = sums, .index = slot};
  for (const MatrixTile::Side& side : tile.sides) {
    for (const PlannedLoop& loop : side.copies)
      multiply.index = ir::Substitute(multiply.index, loop.variable, 0);
  }
  if (UseGroups(context, tile, multiply))
    return {OnAllThreads(context.plan, {std::move(multiply), AwaitGroups(sums, 0)})};
  Block loads;
  for (int side : {0, 1}) {
    OperandLoader loader(context, tile, side);
    loads.push_back(loader.Run());
    multiply.operands[side] = loader.buffer();
  }
  for (const PlannedLoop& loop : std::views::reverse(tile.threads))
    loads = {For(loop.variable, loop.extent, std::move(loads), LoopKind::kThread)};
  loads.push_back(OnAllThreads(context.plan, {std::move(multiply)}));
  return loads;
}

}  // namespace hone::lower
