#include "server/design.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/emit/model.h"
#include "core/ir/work.h"
#include "core/rules/traffic.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "server/cores.h"

namespace hone::server {
namespace {

constexpr size_t kNodesNamed = 8;

int64_t BytesThatStayInCache(const target::Target& target) {
  return std::max(target.l2_bytes, rules::BytesKeptInLastCache(target));
}

Part PartOf(const Subject& model, const graph::Graph& graph, const ir::Program& kernel) {
  Part part{.subject = {KernelOf(kernel), model.device, model.local_name, model.target,
                        model.options, model.shelves},
            .calls = 0};
  part.subject.options.cold_constants =
      !model.options.cold && !model.target.is_gpu() &&
      graph.weight_bytes > BytesThatStayInCache(model.target) &&
      std::ranges::contains(kernel.stages, ir::Role::kConstantInput, &ir::Stage::role);
  return part;
}

std::vector<emit::Versions> LoopsOf(const Design& design) {
  return design.parts | std::views::transform([](const Part& part) {
           return emit::Versions{{{}, &part.choice->loops}};
         }) |
         std::ranges::to<std::vector>();
}

}  // namespace

absl::Status Part::About(const absl::Status& status) const {
  if (status.ok() || nodes.empty() || absl::IsCancelled(status) || absl::IsAborted(status) ||
      absl::IsUnavailable(status)) {
    return status;
  }
  // No flag reaches the inputs of a model's kernel.
  const absl::string_view cause = status.message().substr(0, status.message().find("; supply "));
  return {status.code(),
          absl::StrCat(cause, " (kernel ", subject.kernel.program.name, ", ", Origin(), ")")};
}

std::string Part::Origin() const {
  const auto named = absl::MakeConstSpan(nodes).subspan(0, kNodesNamed);
  return absl::StrCat(
      calls, calls == 1 ? " call" : " calls", nodes.empty() ? "" : ": ", absl::StrJoin(named, ", "),
      named.size() < nodes.size() ? absl::StrCat(" and ", nodes.size() - named.size(), " more")
                                  : "");
}

std::string Design::Source() const {
  const std::string& first = parts.front().choice->source;
  const auto agrees = [&](const Part& part) { return part.choice->source == first; };
  return std::ranges::all_of(parts, agrees) ? first : "mixed";
}

graph::Choices ChoicesIn(const database::Record& record, const target::Target& target) {
  const graph::Choices usual = graph::DefaultChoices(target);
  const absl::StatusOr<ModelSchedule> stored = ModelSchedule::Parse(record.steps, "", usual);
  return stored.ok() ? stored->choices : usual;
}

absl::StatusOr<Design> Outline(const Call& call, const Subject& subject,
                               const v1::ScheduleFile* file) {
  if (!subject.kernel.is_model) return Design{{Part{subject}}};
  Design design{.given = {.choices = graph::DefaultChoices(subject.target)}};
  if (subject.device) {
    HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> best, FindBest(call, subject));
    if (best) design.given.choices = ChoicesIn(best->record, subject.target);
  }
  if (file != nullptr) {
    HONE_ASSIGN_OR_RETURN(design.given,
                          ModelSchedule::Parse(file->text(), file->file(), design.given.choices));
  }
  const graph::Graph& graph =
      design.graph.emplace(graph::Divide(*subject.kernel.model, design.given.choices));
  HONE_RETURN_IF_ERROR(call.wanted());
  HONE_RETURN_IF_ERROR(design.given.CheckKernels(graph));
  for (const ir::Program& kernel : graph.kernels)
    design.parts.push_back(PartOf(subject, graph, kernel));
  for (const graph::Call& each : graph.calls) {
    Part& part = design.parts[each.kernel];
    if (part.calls++ == 0) part.nodes.assign_range(each.nodes | std::views::transform(Label));
  }
  return design;
}

absl::Status ForEachPart(Design& design, absl::FunctionRef<absl::Status(Part&)> body) {
  std::vector<absl::Status> statuses(design.parts.size());
  ParallelFor(statuses.size(), [&](int n) { statuses[n] = body(design.parts[n]); });
  for (size_t n = 0; n < statuses.size(); ++n)
    HONE_RETURN_IF_ERROR(design.parts[n].About(statuses[n]));
  return absl::OkStatus();
}

absl::Status ChooseParts(const Call& call, const Subject& subject, Design& design) {
  HONE_RETURN_IF_ERROR(ForEachPart(design, [&](Part& part) -> absl::Status {
    HONE_RETURN_IF_ERROR(call.wanted());
    const ir::Program& kernel = part.subject.kernel.program;
    HONE_ASSIGN_OR_RETURN(part.choice,
                          design.given.sections.contains(kernel.name)
                              ? Settle(call, part.subject, "schedule", design.given.StepsOf(kernel))
                              : Choose(call, part.subject, nullptr));
    return absl::OkStatus();
  }));
  return CheckMemory(subject, MemoryNeeded(subject, design));
}

absl::StatusOr<Design> Draw(const Call& call, const Subject& subject, const v1::ScheduleFile* file,
                            const std::string& timing) {
  HONE_ASSIGN_OR_RETURN(Design design, Outline(call, subject, file));
  if (design.graph) {
    HONE_RETURN_IF_ERROR(ChooseParts(call, subject, design));
  } else {
    HONE_ASSIGN_OR_RETURN(design.parts[0].choice, Choose(call, subject, file, timing));
  }
  return design;
}

double MemoryNeeded(const Subject& subject, const Design& design) {
  if (!design.graph) return MemoryNeeded(subject, design.parts[0].choice->loops);
  const emit::ModelMemory memory = emit::MemoryOf(*design.graph, LoopsOf(design));
  return static_cast<double>(ir::ParameterBytes(subject.kernel.program)) +
         design.graph->weight_bytes + memory.constant_bytes + memory.scratch_bytes +
         static_cast<double>(memory.thread_scratch_bytes) * subject.options.threads;
}

emit::Module Emit(const Subject& subject, const Design& design) {
  const int threads = subject.options.threads;
  return design.graph ? emit::EmitModel(*design.graph, LoopsOf(design), subject.target, threads)
                      : emit::EmitBitcode(design.parts[0].choice->loops, subject.target, threads);
}

emit::Module EmitWithoutReuse(const Subject& subject, const Design& design) {
  return emit::EmitModel(
      graph::Divide(*subject.kernel.model, design.given.choices, graph::Reuse::kNo),
      LoopsOf(design), subject.target, subject.options.threads);
}

std::string PrintSchedule(const Design& design, bool origins) {
  if (!design.graph) return schedule::Print(design.parts[0].choice->schedule);
  std::string text = PrintChoices(design.given.choices);
  for (const Part& part : design.parts)
    text += PrintSection(part.choice->schedule, origins ? part.Origin() : "");
  return text;
}

}  // namespace hone::server
