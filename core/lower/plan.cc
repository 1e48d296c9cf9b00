#include "core/lower/plan.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/lower/gpu/matrix.h"
#include "core/lower/gpu/threads.h"
#include "core/status/macros.h"

namespace hone::lower {
namespace {

using ir::Expr;
using schedule::LoopKind;
using schedule::Place;
using schedule::Refusal;

// A reduction's extent that depends on data counts for no more than this.
constexpr int64_t kMaxTerms = int64_t{1} << 48;

// A loop whose extent is known only at run time may be this long and still be run to its end under
// a test, where the schedule leaves no way to cut it short.
constexpr int64_t kMaxTestedExtent = int64_t{1} << 24;

// Loops around one statement, the loops of the stages that it is placed in included.
constexpr size_t kMaxNesting = 256;

bool StartsWith(absl::Span<const int> all, absl::Span<const int> prefix) {
  return all.size() >= prefix.size() && all.first(prefix.size()) == prefix;
}

// About how large `expr` grows once each condition on data is repeated in the masks under it.
double FlattenedSize(const Expr& expr) {
  const bool chooses =
      expr->op == ir::Op::kSelect || expr->op == ir::Op::kAnd || expr->op == ir::Op::kOr;
  double size = 1;
  for (const Expr& arg : expr->args) {
    double repeats = 1;
    if (&arg == expr->args.data() && chooses && ir::HasRead(arg)) repeats = 2;
    if (expr->op == ir::Op::kPad && std::ranges::any_of(arg->args, ir::HasRead)) repeats = 5;
    size += repeats * FlattenedSize(arg);
  }
  return size;
}

// Plans one stage, after its readers and its host.
class StagePlanner {
 public:
  StagePlanner(const schedule::Schedule& schedule, int id, absl::Span<const int> positions,
               Plan& plan)
      : schedule_(schedule),
        id_(id),
        stage_(schedule.program().stages[id]),
        nest_(schedule.nest(id)),
        shape_(ir::Shape(stage_)),
        positions_(positions),
        plan_(plan),
        result_(plan.stages[id]) {}

  absl::Status Run(const target::Target& target) {
    result_.root = id_;
    for (int64_t extent : shape_) result_.storage.push_back({0, extent});
    if (!stage_.computed()) return absl::OkStatus();
    HONE_RETURN_IF_ERROR(CheckStepsSuit(schedule_, target, id_));
    region_ = result_.storage;
    if (nest_.compute_at) {
      HONE_RETURN_IF_ERROR(Attach());
      HONE_RETURN_IF_ERROR(nest_.beside ? FindHostRegion() : FindRegion());
    }

    std::vector<int64_t> sizes;
    sizes.reserve(stage_.variable_count());
    for (const Span& span : region_) sizes.push_back(span.size);
    const ir::Facts own = ir::FactsOf(stage_);
    for (int variable = stage_.rank(); variable < stage_.variable_count(); ++variable) {
      sizes.push_back(
          std::clamp<int64_t>(own.Bounds(stage_.axis(variable).extent).max, 1, kMaxTerms));
    }
    HONE_RETURN_IF_ERROR(PlanLoops(schedule_, target, id_, sizes, plan_));
    if (result_.outer.size() + result_.loops.size() > kMaxNesting)
      return Refusal("`", stage_.name, "` would be inside more than ", kMaxNesting, " loops");
    if (nest_.compute_at && !nest_.beside) HONE_RETURN_IF_ERROR(FindStorage());
    MoveToRegion();
    if (nest_.spare > 0) result_.storage.back().size += nest_.spare;
    HONE_RETURN_IF_ERROR(GuardReduction(sizes));
    if (!plan_.on_gpu()) return absl::OkStatus();
    HONE_RETURN_IF_ERROR(PlanThreads(schedule_, target, id_, plan_));
    return nest_.tensorized ? FindMatrixTile(schedule_, plan_, id_).status() : absl::OkStatus();
  }

 private:
  absl::Status Misplaced(const std::string& reason) const {
    return Refusal("`", stage_.name, "` cannot be computed in ",
                   schedule_.Describe(*nest_.compute_at), ": ", reason);
  }
  const std::string& NameOf(int stage) const { return schedule_.program().stages[stage].name; }

  absl::Status Attach() {
    StagePlan& host = plan_.stages[nest_.compute_at->stage];
    if (host.root < 0) {
      return Misplaced(nest_.beside ? "it comes after that stage; swap the two"
                                    : "nothing in that loop reads it");
    }
    const int position = host.PositionOf(nest_.compute_at->loop);
    result_.root = host.root;
    result_.outer = host.VariablesThrough(position);
    result_.in_parallel = InParallel(host, position);
    if (result_.in_parallel) result_.thread = host.thread;
    result_.copies = host.copies;
    for (const PlannedLoop& loop : absl::MakeSpan(host.loops).first(position + 1)) {
      if (loop.kind == LoopKind::kUnrolled) result_.copies *= loop.extent;
    }
    host_loop_ = &host.loops[position];
    host_loop_->stages.insert(host_loop_->stages.begin(), id_);
    return absl::OkStatus();
  }

  static bool InParallel(const StagePlan& host, int position) {
    return host.in_parallel || std::ranges::any_of(absl::MakeSpan(host.loops).first(position + 1),
                                                   [](const PlannedLoop& loop) {
                                                     return loop.kind == LoopKind::kParallel ||
                                                            loop.kind == LoopKind::kThread;
                                                   });
  }

  absl::Status FindRegion() {
    for (int reader : plan_.readers[id_]) {
      if (reader != nest_.compute_at->stage &&
          !StartsWith(plan_.stages[reader].outer, result_.outer)) {
        return Misplaced(absl::StrCat("`", NameOf(reader), "` reads it outside that loop"));
      }
      if (ir::BoundsReduction(schedule_.program().stages[reader], id_)) {
        return Misplaced(absl::StrCat("it is the bound of a reduction in `", NameOf(reader), "`"));
      }
    }
    region_ = RegionRead(schedule_.program(), plan_, id_, plan_.readers[id_], result_.outer);
    if (plan_.on_gpu() &&
        (nest_.tensorized || std::ranges::any_of(nest_.loops, &schedule::Loop::pinned)))
      RoundToTiles();
    return absl::OkStatus();
  }

  // Threads that would idle may as well compute, and a whole tile needs no tests.
  void RoundToTiles() {
    for (const schedule::Relation& split : nest_.relations) {
      if (split.factor == 0 || split.whole >= stage_.rank()) continue;
      Span& span = region_[split.whole];
      span.size = ir::RoundUp(span.size, split.factor);
      if (span.size >= shape_[split.whole]) span = {0, shape_[split.whole]};
    }
  }

  // compute_with: the stage takes the host's own tile, and is stored whole.
  absl::Status FindHostRegion() {
    const int host_id = nest_.compute_at->stage;
    const StagePlan& host = plan_.stages[host_id];
    if (host.root != host_id) return Misplaced("that stage is itself inside another");
    for (int reader : plan_.readers[id_]) {
      if (positions_[plan_.stages[reader].root] <= positions_[host_id]) {
        return Misplaced(absl::StrCat("`", NameOf(reader), "` reads it before that stage is done"));
      }
    }
    int64_t elements = 1;
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      region_[axis] = Cover(plan_.facts, {host.indices[axis]}, shape_[axis], result_.outer);
      elements = ir::SaturatingProduct(elements, ir::CeilDiv(shape_[axis], region_[axis].size));
    }
    // Tiles that cover the tensor in the least possible number cannot overlap.
    int64_t iterations = 1;
    for (const PlannedLoop& loop : absl::MakeSpan(host.loops).first(result_.outer.size())) {
      if (loop.reduces) return Misplaced("that is inside a reduction");
      iterations = ir::SaturatingProduct(iterations, loop.extent);
    }
    const auto aligned = [&](const Span& span) {
      return plan_.facts.Proves(ir::Equal(span.begin % span.size, 0));
    };
    if (iterations != elements || !std::ranges::all_of(region_, aligned))
      return Misplaced("that loop's tiles may overlap");
    return absl::OkStatus();
  }

  absl::Status FindStorage() {
    std::vector<int> outer;
    const std::optional<Place> place = nest_.stored_apart ? nest_.store_at : nest_.compute_at;
    result_.stored_at_root = !place;
    if (place) {
      const StagePlan& host = plan_.stages[place->stage];
      const int position = host.PositionOf(place->loop);
      outer = host.VariablesThrough(position);
      if (position < 0 || !StartsWith(result_.outer, outer)) {
        return Refusal("`", stage_.name, "` cannot be stored in ", schedule_.Describe(*place),
                       ": it is not computed inside that loop");
      }
      result_.stored_in_parallel = InParallel(host, position);
    }
    if (result_.in_parallel != result_.stored_in_parallel) {
      return Misplaced(
          "it is stored outside a parallel loop around that one, so threads would overwrite each "
          "other");
    }
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      const auto& [begin, size] = region_[axis];
      result_.storage[axis] = Cover(plan_.facts, {begin, begin + (size - 1)}, shape_[axis], outer);
    }
    if (outer != result_.outer && host_loop_->kind != LoopKind::kParallel) FindSlide();
    if (!nest_.folded_axis) return absl::OkStatus();
    const int64_t fold = std::bit_ceil<uint64_t>(region_[*nest_.folded_axis].size);
    if (fold < result_.storage[*nest_.folded_axis].size) result_.fold = fold;
    return absl::OkStatus();
  }

  // Where the storage outlives the host's loop and the region moves forward along one axis, each
  // iteration computes only what is new.
  void FindSlide() {
    const auto moves = [&](const Span& span) { return ir::Uses(span.begin, host_loop_->variable); };
    if (std::ranges::count_if(region_, moves) != 1) return;
    const auto span = std::ranges::find_if(region_, moves);
    const int64_t step = ir::Stride(span->begin, host_loop_->variable).value_or(0);
    if (step > 0 && step < span->size) slide_ = {span - region_.begin(), span->size - step};
  }

  void MoveToRegion() {
    result_.starts.assign(stage_.variable_count(), 0);
    result_.window_starts = result_.starts;
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      const auto& [begin, size] = region_[axis];
      Expr start = begin;
      if (slide_ && slide_->first == axis)
        start = start + ir::Min(ir::Variable(host_loop_->variable), 1) * slide_->second;
      result_.starts[axis] = plan_.facts.Simplify(ir::Max(start, 0));
      result_.window_starts[axis] = begin;
      Expr& index = result_.indices[axis];
      index = result_.starts[axis] + index;
      const Expr& extent = stage_.axes[axis].extent;
      if (size != shape_[axis]) result_.guards.push_back({index, begin + size, false});
      if (extent != size) result_.guards.push_back({index, extent, false});
    }
  }

  absl::Status GuardReduction(absl::Span<const int64_t> sizes) {
    std::vector<Expr> limits;
    for (int variable = 0; variable < stage_.variable_count(); ++variable) {
      const Expr& extent = stage_.axis(variable).extent;
      Expr& limit = limits.emplace_back(ir::Substitute(extent, result_.indices));
      if (variable < stage_.rank() || ir::AsInteger(extent) == sizes[variable]) continue;
      if (!plan_.facts.Bounds(limit).within(-kMaxTerms, kMaxTerms))
        limit = ir::Min(ir::Max(limit, 0), sizes[variable]);
      if (ir::HasRead(extent) || ir::HasCheck(extent)) {
        if (FlattenedSize(extent) > ir::kMaxSize) {
          return Refusal("a bound of the reduction in `", stage_.name,
                         "` has too many conditions within conditions; give it a `let` of its own");
        }
        limit = ir::Select(Reaches(variable, limits), limit, 0);
      }
      const Guard& guard =
          result_.guards.emplace_back(Guard{result_.indices[variable], limit, true});
      if (sizes[variable] > kMaxTestedExtent) HONE_RETURN_IF_ERROR(CheckTrimmable(guard));
    }
    return absl::OkStatus();
  }

  // Whether the IR evaluates the extent of `variable` at this point of the loops. They may
  // overshoot, and may have put it outside an earlier axis that is empty.
  Expr Reaches(int variable, absl::Span<const Expr> limits) const {
    Expr reaches = ir::Boolean(true);
    for (int other = 0; other < variable; ++other) {
      bool used = false;
      for (int later = std::max(other + 1, stage_.rank()); later <= variable; ++later)
        used |= ir::Uses(stage_.axis(later).extent, other);
      reaches =
          ir::And(reaches,
                  plan_.facts.Simplify(ir::Less(used ? result_.indices[other] : 0, limits[other])));
    }
    return reaches;
  }

  absl::Status CheckTrimmable(const Guard& guard) const {
    const PlannedLoop* longest = nullptr;
    for (const PlannedLoop& loop : result_.loops) {
      const bool blocked = !ir::Stride(guard.index, loop.variable) ||
                           (longest != nullptr && ir::Uses(guard.limit, loop.variable));
      if (longest == nullptr && ir::Uses(guard.index, loop.variable) && loop.extent > 1)
        longest = &loop;
      if (!blocked) continue;
      return Refusal(schedule_.Describe({id_, (longest != nullptr ? *longest : loop).source}),
                     " has a bound that is known only at run time, so it cannot be fused, or moved "
                     "outside the loops that the bound depends on");
    }
    return absl::OkStatus();
  }

  const schedule::Schedule& schedule_;
  const int id_;
  const ir::Stage& stage_;
  const schedule::Nest& nest_;
  const std::vector<int64_t> shape_;
  const absl::Span<const int> positions_;  // Of each stage in the plan's order.
  Plan& plan_;
  StagePlan& result_;
  PlannedLoop* host_loop_ = nullptr;
  std::vector<Span> region_;
  std::optional<std::pair<int, int64_t>> slide_;  // An axis, and how much of it each step keeps.
};

}  // namespace

int StagePlan::PositionOf(int source) const {
  int position = static_cast<int>(loops.size()) - 1;
  while (position >= 0 && loops[position].source != source) --position;
  return position;
}

std::vector<int> StagePlan::VariablesThrough(int position) const {
  std::vector<int> variables = outer;
  for (int n = 0; n <= position; ++n) variables.push_back(loops[n].variable);
  return variables;
}

int Plan::AddVariable(std::string name, int64_t extent) {
  const int id = static_cast<int>(variables.size());
  variables.push_back(std::move(name));
  facts.Bind(id, extent);
  return id;
}

std::vector<Span> RegionRead(const ir::Program& program, const Plan& plan, int tensor,
                             absl::Span<const int> readers, absl::Span<const int> fixed) {
  const std::vector<int64_t> shape = ir::Shape(program.stages[tensor]);
  std::vector<std::vector<Expr>> indices(shape.size());
  for (int id : readers) {
    const StagePlan& reader = plan.stages[id];
    std::vector<Expr> values =
        fixed.size() > reader.outer.size() ? reader.starts : reader.window_starts;
    for (size_t n = 0; n < values.size(); ++n) values[n] = values[n] + reader.offsets[n];
    for (const Expr& read : ir::Reads(program.stages[id])) {
      if (read->id != tensor) continue;
      for (int axis = 0; axis < shape.size(); ++axis)
        indices[axis].push_back(ir::Substitute(read[axis], values));
    }
  }
  std::vector<Span> region;
  region.reserve(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis)
    region.push_back(Cover(plan.facts, indices[axis], shape[axis], fixed));
  return region;
}

absl::StatusOr<Plan> MakePlan(const schedule::Schedule& schedule, const target::Target& target) {
  const ir::Program& program = schedule.program();
  Plan plan{.order = ir::TopologicalOrder(program),
            .readers = ir::Readers(program),
            .stages = std::vector<StagePlan>(program.stages.size())};
  if (target.is_gpu())
    plan.thread = ir::Variable(plan.AddVariable("thread", target.gpu.block_threads));
  plan.has_groups = target.gpu.has_group_instructions() || !target.gpu.has_matrix_instructions();
  std::vector<int> positions(program.stages.size());
  for (int n = 0; n < plan.order.size(); ++n) positions[plan.order[n]] = n;
  for (auto id = plan.order.rbegin(); id != plan.order.rend(); ++id) {
    HONE_RETURN_IF_ERROR(StagePlanner(schedule, *id, positions, plan).Run(target));
  }
  return plan;
}

}  // namespace hone::lower
