#include "core/schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "core/schedule/syntax.h"
#include "core/status/macros.h"

namespace hone::schedule {

Nest::Nest(const ir::Stage& stage) {
  if (!stage.computed()) return;
  for (int variable = 0; variable < stage.variable_count(); ++variable) {
    loops.push_back({stage.axis(variable).name, variable >= stage.rank()});
    order.push_back(variable);
  }
}

int Nest::PositionOf(int loop) const {
  const auto found = std::ranges::find(order, loop);
  return found == order.end() ? -1 : static_cast<int>(found - order.begin());
}

Schedule::Schedule(ir::Program program)
    : original_(std::make_shared<const ir::Program>(program)),
      program_(std::move(program)),
      readers_(ir::Readers(program_)) {
  for (const ir::Stage& stage : program_.stages) {
    nests_.emplace_back(stage);
    names_[stage.name] = 1;
  }
}

std::vector<int> Schedule::ReadersOf(int stage) const {
  std::vector<int> readers = readers_[stage];
  std::erase_if(readers, [&](int reader) {
    return nests_[reader].inlined ||
           !std::ranges::binary_search(ir::Producers(program_.stages[reader]), stage);
  });
  return readers;
}

std::string Schedule::Describe(Place place) const {
  return absl::StrCat("loop `", nests_[place.stage].loops[place.loop].name, "` of `",
                      program_.stages[place.stage].name, "`");
}

absl::Status Schedule::CheckArguments(const Step& step) const {
  const auto check_stage = [&](int64_t id, bool needs_loops) -> absl::Status {
    if (id < 0 || id >= program_.stages.size()) return Refusal("there is no stage number ", id);
    const ir::Stage& stage = program_.stages[id];
    if (nests_[id].inlined) return Refusal("`", stage.name, "` was inlined");
    if (needs_loops && !stage.computed())
      return Refusal("`", stage.name, "` is not computed, so it has no loops");
    return absl::OkStatus();
  };
  const auto check_loop = [&](int stage, int64_t loop) -> absl::Status {
    if (loop < 0 || loop >= nests_[stage].loops.size())
      return Refusal("there is no loop number ", loop);
    if (nests_[stage].PositionOf(loop) >= 0) return absl::OkStatus();
    return Refusal(Describe({stage, static_cast<int>(loop)}), " was split or fused");
  };

  const Syntax& syntax = SyntaxOf(step.kind);
  const size_t count = step.args.size();
  const bool is_short = count + syntax.optional == syntax.arguments.size();
  if (!is_short && (count < syntax.arguments.size() || (count > 0 && !syntax.KindOf(count - 1)))) {
    return Refusal("`", syntax.name, "` is written like `", syntax.example, "`");
  }
  HONE_RETURN_IF_ERROR(check_stage(step.stage, true));
  for (size_t n = 0; n < count; ++n) {
    const int64_t value = step.args[n];
    const char kind = syntax.KindOf(n);
    if (kind == 't' || kind == 's') HONE_RETURN_IF_ERROR(check_stage(value, kind == 's'));
    if (kind == 'l') HONE_RETURN_IF_ERROR(check_loop(step.stage, value));
    if (kind == 'h') HONE_RETURN_IF_ERROR(check_loop(step.args[n - 1], value));
    if (kind == 'a' && (value < 0 || value >= program_.stages[step.stage].variable_count())) {
      return Refusal("`", syntax.name, "` takes one of the stage's own indices");
    }
    if (kind == 'v' && (value < 0 || value >= kLevelNames.size()))
      return Refusal("a loop is bound to `block` or to `thread`");
    if ((kind == 'n' || kind == 'p') && (value < (kind == 'n') || value > kMaxCount)) {
      return Refusal("a count must be from 1 to ", kMaxCount, ", not ", value);
    }
  }
  return absl::OkStatus();
}

void Schedule::NoteWhatIsNeeded() {
  if (program_.checks.empty()) return;
  const std::vector<bool> needed = ir::WhollyNeeded(program_);
  for (int id = 0; id < needed.size(); ++id) {
    if (needed[id]) wholly_needed_.insert(id);
  }
}

bool Schedule::MaySkipCheck(int stage) const {
  return !wholly_needed_.contains(stage) && ir::MaySkipCheck(program_, stage);
}

absl::Status Schedule::Apply(const Step& step) {
  if (steps_.size() == kMaxSteps) return Refusal("a schedule may have ", kMaxSteps, " steps");
  HONE_RETURN_IF_ERROR(CheckArguments(step));
  const int stage = step.stage;
  const absl::Span<const int64_t> args = step.args;
  const auto place = [&] { return Place{static_cast<int>(args[0]), static_cast<int>(args[1])}; };
  if (step.kind < StepKind::kSplit || step.kind == StepKind::kInline) NoteWhatIsNeeded();
  const auto carry_out = [&]() -> absl::Status {
    switch (step.kind) {
      case StepKind::kPack:
        return Pack(stage, args[0], args.subspan(1), ".pack");
      case StepKind::kPad:
        return Pad(stage, args[0]);
      case StepKind::kCacheRead:
        return CacheRead(stage, args[0], args.subspan(1));
      case StepKind::kCacheWrite:
        return CacheWrite(stage);
      case StepKind::kFactor:
        return Factor(stage, args[0], args[1]);
      case StepKind::kWinograd:
        return Winograd(stage, args);
      case StepKind::kFlatten:
        return Flatten(stage, args[0]);
      case StepKind::kOnlineSoftmax:
        return OnlineSoftmax(stage, args[0]);
      case StepKind::kMatrix:
        return Matrix(stage, args);
      case StepKind::kWiden:
        return Widen(stage);
      case StepKind::kReciprocal:
        return Reciprocal(stage);
      case StepKind::kSplit:
        return Split(stage, args[0], args.subspan(1));
      case StepKind::kFuse:
        return Fuse(stage, args);
      case StepKind::kReorder:
        return Reorder(stage, args);
      case StepKind::kParallel:
        return Mark(stage, args[0], LoopKind::kParallel);
      case StepKind::kVectorize:
        return Mark(stage, args[0], LoopKind::kVector);
      case StepKind::kUnroll:
        return Mark(stage, args[0], LoopKind::kUnrolled);
      case StepKind::kInline:
        return Inline(stage);
      case StepKind::kComputeAt:
        return ComputeAt(stage, place(), false);
      case StepKind::kComputeWith:
        return ComputeAt(stage, place(), true);
      case StepKind::kStoreAt:
        return StoreAt(stage, args.empty() ? std::nullopt : std::optional(place()));
      case StepKind::kFoldStorage:
        return FoldStorage(stage, args[0]);
      case StepKind::kPrefetch:
        return AddPrefetch(stage, {static_cast<int>(args[0]), static_cast<int>(args[1]), args[2]});
      case StepKind::kTensorize:
        return Tensorize(stage, args[0]);
      case StepKind::kPreload:
        return Preload(stage, static_cast<int>(args[0]));
      case StepKind::kStream:
        return Stream(stage);
      case StepKind::kBind:
        return Mark(stage, args[0],
                    Level(args[1]) == Level::kBlock ? LoopKind::kBlock : LoopKind::kThread);
      case StepKind::kPipeline:
        return AddPipeline(stage, {static_cast<int>(args[0]), args[1]});
      case StepKind::kPitch:
        return Pitch(stage, args[0]);
    }
    return absl::InternalError("unknown step");
  };
  HONE_RETURN_IF_ERROR(carry_out());
  if (step.kind >= StepKind::kSplit) nests_[stage].scheduled = true;
  steps_.push_back(step);
  return absl::OkStatus();
}

}  // namespace hone::schedule
