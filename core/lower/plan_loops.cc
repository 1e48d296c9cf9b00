// One stage's loops: the schedule's, with a vectorised loop cut into registers and a long float
// sum cut into blocks.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/ir/work.h"
#include "core/lower/plan.h"
#include "core/status/macros.h"

namespace hone::lower {
namespace {

using ir::Expr;
using schedule::LoopKind;
using schedule::Refusal;

// How many times unrolled loops and the registers of a vector may repeat a statement.
constexpr int64_t kMaxCopies = 1024;

// The expression nodes in all the copies of a statement, and in one index.
constexpr int64_t kMaxUnrolledSize = 1 << 19;
constexpr int kMaxIndexSize = 600;

// No loop runs longer, whatever the data says, so that index arithmetic cannot overflow.
constexpr int64_t kMaxPoints = int64_t{1} << 58;

// A shorter block of a sum is not worth its own accumulators.
constexpr int64_t kMinBlock = 16;

class LoopPlanner {
 public:
  LoopPlanner(const schedule::Schedule& schedule, int stage, Plan& plan)
      : schedule_(schedule),
        id_(stage),
        stage_(schedule.program().stages[stage]),
        nest_(schedule.nest(stage)),
        plan_(plan),
        result_(plan.stages[stage]),
        relations_(nest_.relations) {}

  absl::Status Run(const target::Target& target, absl::Span<const int64_t> sizes) {
    HONE_RETURN_IF_ERROR(FindExtents(sizes));
    for (int loop : nest_.order) {
      loops().push_back(
          {loop, extents_[loop], nest_.loops[loop].kind, nest_.loops[loop].reduces, loop});
    }
    if (nest_.tensorized && !plan_.on_gpu()) HONE_RETURN_IF_ERROR(ChooseDotProduct(target));
    CutVector(target);
    if (result_.lanes == 1) result_.dot.reset();
    if (stage_.reduction) HONE_RETURN_IF_ERROR(PlaceAccumulators(target));
    HONE_RETURN_IF_ERROR(CheckKinds());
    return FindIndices();
  }

 private:
  // Until FindIndices, a loop's `variable` is its position in `extents_`.
  std::vector<PlannedLoop>& loops() { return result_.loops; }
  std::string Describe(const PlannedLoop& loop) const {
    return schedule_.Describe({id_, loop.source});
  }

  absl::Status FindExtents(absl::Span<const int64_t> sizes) {
    extents_.assign(sizes.begin(), sizes.end());
    extents_.resize(nest_.loops.size());
    for (const auto& [whole, outer, inner, factor] : relations_) {
      if (factor > 0) {
        extents_[outer] = ir::CeilDiv(extents_[whole], factor);
        // A GPU's stages share values by having the same threads, whatever their sizes.
        extents_[inner] = plan_.on_gpu() ? factor : std::min(extents_[whole], factor);
        continue;
      }
      extents_[whole] = ir::SaturatingProduct(extents_[outer], extents_[inner]);
      if (extents_[whole] > kMaxPoints)
        return Refusal(schedule_.Describe({id_, whole}), " is too long");
    }
    return absl::OkStatus();
  }

  // Splits the loop at `position`; the outer part takes that position.
  void Cut(int position, int64_t factor) {
    PlannedLoop outer = loops()[position];
    PlannedLoop& inner = loops()[position];
    const int first = static_cast<int>(extents_.size());
    relations_.push_back({inner.variable, first, first + 1, factor});
    outer.variable = first;
    outer.extent = extents_.emplace_back(ir::CeilDiv(outer.extent, factor));
    inner.variable = first + 1;
    inner.extent = extents_.emplace_back(std::min(inner.extent, factor));
    loops().insert(loops().begin() + position, outer);
  }

  absl::Status ChooseDotProduct(const target::Target& target) {
    const auto refuse = [&](const auto&... reason) {
      return Refusal(schedule_.Describe({id_, *nest_.tensorized}),
                     " cannot be tensorised: ", reason...);
    };
    if (ir::IsHalf(nest_.factors[0])) return refuse("only a GPU multiplies 16-bit floats");
    if (loops().back().kind != LoopKind::kVector) return refuse("no loop inside it is vectorised");
    for (const PlannedLoop& loop :
         absl::MakeSpan(loops()).subspan(nest_.PositionOf(*nest_.tensorized))) {
      const std::string& name = nest_.loops[loop.source].name;
      if (loop.kind != LoopKind::kUnrolled && loop.kind != LoopKind::kVector)
        return refuse("`", name, "`, inside it, is neither unrolled nor vectorised");
      if (nest_.loops[loop.source].pinned)
        return refuse("`", name, "` holds a stage or a prefetch");
    }
    const auto dot = target::FindDotProduct(target, nest_.factors[0], nest_.factors[1]);
    if (dot->terms > 1) result_.dot = dot;
    return absl::OkStatus();
  }

  void CutVector(const target::Target& target) {
    if (loops().empty() || loops().back().kind != LoopKind::kVector) return;
    const int position = static_cast<int>(loops().size()) - 1;
    const uint64_t extent = loops().back().extent;
    if (extent == 1 || plan_.on_gpu()) {
      loops().back().kind = LoopKind::kUnrolled;
      loops().back().wide = extent > 1;
      return;
    }
    result_.lanes =
        std::min<uint64_t>(target.vector_bytes / ir::WidestBytes(stage_), std::bit_ceil(extent));
    result_.lanes = std::max<uint64_t>(
        result_.lanes, std::gcd(extent, result_.lanes * ir::InterleavedRegisters(stage_)));
    Cut(position, result_.lanes);
    loops()[position].kind = LoopKind::kUnrolled;
    loops()[position].chunks = true;
  }

  // The innermost loops that move only over the reduction or within a tile of registers
  // accumulate there. Loops of the reduction that are further out add to the stage's buffer.
  absl::Status PlaceAccumulators(const target::Target& target) {
    const auto stays_in_registers = [](const PlannedLoop& loop) {
      return loop.reduces || loop.kind == LoopKind::kUnrolled || loop.kind == LoopKind::kVector ||
             loop.kind == LoopKind::kThread;
    };
    int first = static_cast<int>(loops().size());
    while (first > 0 && stays_in_registers(loops()[first - 1])) --first;
    while (first < loops().size() && !loops()[first].reduces &&
           loops()[first].kind == LoopKind::kUnrolled)
      ++first;
    if (result_.lanes > 1 && loops().back().reduces) first = ShareLanes(first, target);
    if (ir::IsFloatSum(*stage_.reduction)) HONE_RETURN_IF_ERROR(BlockSum(first));
    if (first < loops().size()) loops()[first].accumulates = true;
    return absl::OkStatus();
  }

  // Neighbouring rows of a tile fold their lanes together, at most one row to a lane. Returns where
  // the accumulators start: before `first`, if that gives them such rows.
  int ShareLanes(int first, const target::Target& target) {
    const int chunks = static_cast<int>(loops().size()) - 2;
    int rows = chunks;
    while (rows >= 0 && loops()[rows].reduces) --rows;
    if (rows < 0 || loops()[rows].kind != LoopKind::kUnrolled) return first;
    const int64_t count = std::min<int64_t>(loops()[rows].extent, result_.lanes);
    if (rows < first && count * loops()[chunks].extent > target.vector_registers) return first;
    if (count < loops()[rows].extent) Cut(rows++, count);
    return std::min(first, rows);
  }

  absl::Status BlockSum(int first) {
    int64_t chain = 1;
    for (int position = static_cast<int>(loops().size()) - 1; position >= first; --position) {
      const PlannedLoop& loop = loops()[position];
      const bool at_once = loop.chunks || loop.kind == LoopKind::kVector ||
                           loop.kind == LoopKind::kThread || loop.source == nest_.tensorized;
      if (!loop.reduces || at_once) continue;
      const int64_t room = schedule::kMaxChain / chain;
      if (loop.extent <= room) {
        chain *= loop.extent;
        continue;
      }
      if (room >= kMinBlock && loop.kind == LoopKind::kSerial) {
        Cut(position, std::bit_floor<uint64_t>(room));
      } else if (chain == 1) {
        break;  // Unrolled too far, which CheckKinds reports.
      }
      loops()[++position].accumulates = true;
      chain = 1;
    }
    chain = 1;
    for (const PlannedLoop& loop : absl::MakeSpan(loops()).first(first)) {
      if (loop.reduces) chain = ir::SaturatingProduct(chain, loop.extent);
      if (chain <= schedule::kMaxChain) continue;
      return Refusal(Describe(loop), " would add more than ", schedule::kMaxChain,
                     " partial sums to each element in turn, which loses accuracy; split it and "
                     "move the inner part inside the stage's own loops");
    }
    return absl::OkStatus();
  }

  absl::Status CheckKinds() {
    bool parallel = result_.in_parallel;
    int64_t copies = result_.copies;
    const int64_t most_copies = std::min(kMaxCopies, kMaxUnrolledSize / stage_.values[0]->size);
    for (const PlannedLoop& loop : loops()) {
      if (loop.kind == LoopKind::kParallel && std::exchange(parallel, true)) {
        return Refusal(Describe(loop), " cannot be parallel: it is inside another parallel loop");
      }
      const bool is_instruction = plan_.on_gpu() && loop.source == nest_.tensorized;
      if (loop.kind == LoopKind::kUnrolled && !is_instruction)
        copies = ir::SaturatingProduct(copies, loop.extent);
      if (copies > most_copies) {
        return Refusal(Describe(loop), " is too long to ", loop.chunks ? "vectorise" : "unroll",
                       ": with the unrolled loops around it, it would repeat its body more than ",
                       most_copies, " times; split it first");
      }
    }
    return absl::OkStatus();
  }

  void Invert() {
    std::vector<Expr> values(extents_.size());
    for (int n = 0; n < stage_.variable_count(); ++n) values[n] = ir::Variable(n);
    for (const auto& [whole, outer, inner, factor] : relations_) {
      if (factor == 0) {
        values[whole] = values[outer] * extents_[inner] + values[inner];
      } else {
        values[outer] = values[whole] / extents_[inner];
        values[inner] = values[whole] % extents_[inner];
      }
    }
    for (const PlannedLoop& loop : loops()) result_.inverse.push_back(values[loop.variable]);
  }

  absl::Status FindIndices() {
    if (plan_.on_gpu()) Invert();
    std::vector<Expr> values(extents_.size());
    std::vector<bool> reduces(extents_.size());
    for (int position = 0; position < loops().size(); ++position) {
      PlannedLoop& loop = loops()[position];
      const bool is_cut =
          position + 1 < loops().size() && loops()[position + 1].source == loop.source;
      const std::string name = absl::StrCat(stage_.name, ".", nest_.loops[loop.source].name,
                                            is_cut ? absl::StrCat(".block", position) : "");
      const int variable = plan_.AddVariable(name, loop.extent);
      values[loop.variable] = ir::Variable(variable);
      reduces[loop.variable] = loop.reduces;
      loop.variable = variable;
    }
    // The loops that cover part of the stage only: the regions of its producers follow their ends.
    std::vector<bool> is_tile(extents_.size());
    std::fill_n(is_tile.begin(), stage_.rank(), nest_.compute_at.has_value());
    for (const auto& [whole, outer, inner, factor] : relations_) {
      is_tile[factor > 0 ? inner : whole] = factor > 0 || is_tile[outer];
      // A GPU's inner loops may be longer than what they split.
      if (factor > 0 && plan_.on_gpu()) is_tile[outer] = is_tile[whole];
    }

    std::vector<Expr> offsets = values;
    for (auto relation = relations_.rbegin(); relation != relations_.rend(); ++relation) {
      const auto [whole, outer, inner, factor] = *relation;
      for (std::vector<Expr>* each : {&values, &offsets}) {
        std::vector<Expr>& of = *each;
        if (factor > 0) {
          of[whole] = of[outer] * extents_[inner] + of[inner];
        } else {
          of[outer] = of[whole] / extents_[inner];
          of[inner] = of[whole] % extents_[inner];
        }
      }
      if (values[whole]->size > kMaxIndexSize)
        return Refusal("the loops of `", stage_.name, "` are split and fused too many times over");
      reduces[whole] = reduces[outer] = reduces[inner] = reduces[factor > 0 ? outer : whole];
      if (factor == 0 || extents_[whole] % extents_[inner] == 0) continue;
      result_.guards.push_back({values[whole], extents_[whole], reduces[whole]});
      if (is_tile[whole]) offsets[whole] = ir::Min(offsets[whole], extents_[whole] - 1);
    }
    result_.indices.assign(values.begin(), values.begin() + stage_.variable_count());
    result_.offsets.assign(offsets.begin(), offsets.begin() + stage_.variable_count());
    return absl::OkStatus();
  }

  const schedule::Schedule& schedule_;
  const int id_;
  const ir::Stage& stage_;
  const schedule::Nest& nest_;
  Plan& plan_;
  StagePlan& result_;
  std::vector<schedule::Relation> relations_;
  std::vector<int64_t> extents_;  // Of every loop that the stage ever had.
};

}  // namespace

absl::Status PlanLoops(const schedule::Schedule& schedule, const target::Target& target, int stage,
                       absl::Span<const int64_t> sizes, Plan& plan) {
  return LoopPlanner(schedule, stage, plan).Run(target, sizes);
}

}  // namespace hone::lower
