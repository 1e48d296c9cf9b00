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
#include "core/search/sizes.h"
#include "core/status/macros.h"
#include "server/cores.h"
#include "server/sizes.h"

namespace hone::server {
namespace {

constexpr size_t kNodesNamed = 8;

int64_t BytesThatStayInCache(const target::Target& target) {
  return std::max(target.l2_bytes, rules::BytesKeptInLastCache(target));
}

Part PartOf(const Subject& whole, const graph::Graph& graph, int number, const ir::Box& box) {
  const ir::Program& kernel = graph.kernels[number];
  Part part{.subject = whole.With(VersionOf(whole.kernel, kernel, box)),
            .kernel = number,
            .box = box,
            .when = BoxText(kernel, box),
            .in_model = whole.kernel.is_model};
  part.subject.options.cold_constants =
      !whole.options.cold && !whole.target.is_gpu() &&
      graph.weight_bytes > BytesThatStayInCache(whole.target) &&
      std::ranges::contains(kernel.stages, ir::Role::kConstantInput, &ir::Stage::role);
  return part;
}

absl::Status AddParts(const Subject& whole, const DesignSchedule& stored, const std::string& timing,
                      Design& design) {
  const graph::Graph& graph = *design.graph;
  std::vector<std::vector<const graph::Call*>> calls(graph.kernels.size());
  for (const graph::Call& call : graph.calls) calls[call.kernel].push_back(&call);
  for (int number = 0; number < graph.kernels.size(); ++number) {
    const ir::Program& kernel = graph.kernels[number];
    const bool given = design.given.sections.contains(kernel.name);
    HONE_ASSIGN_OR_RETURN(
        const std::vector<ir::Box> boxes,
        given ? design.given.BoxesOf(kernel) : BoxesIn(stored, whole.kernel, kernel));
    for (int n = 0; n < boxes.size(); ++n) {
      Part& part = design.parts.emplace_back(PartOf(whole, graph, number, boxes[n]));
      if (given) part.passage = n;
      if (!part.in_model) part.timing = timing;
      part.calls = std::ssize(calls[number]);
      if (part.calls > 0)
        part.nodes.assign_range(calls[number][0]->nodes | std::views::transform(Label));
    }
  }
  return absl::OkStatus();
}

// Whether the part's schedule is its best record's, which it is then said to be from.
absl::StatusOr<bool> KeepChoice(const Call& call, Part& part) {
  if (!part.choice) return false;
  HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> best,
                        FindBest(call, part.subject, part.timing));
  HONE_ASSIGN_OR_RETURN(const std::string steps,
                        StoreSteps(part.subject.kernel, part.choice->schedule));
  if (!best || best->record.steps != steps) return false;
  part.choice->source = "record";
  part.choice->on_trial = !best->record.confirmed;
  return true;
}

std::vector<emit::Versions> LoopsOf(const Design& design) {
  std::vector<emit::Versions> kernels(design.graph->kernels.size());
  for (const Part& part : design.parts)
    kernels[part.kernel].push_back({part.box, &part.choice->loops});
  return kernels;
}

std::string PrintModel(const Design& design, bool origins) {
  std::string text = PrintChoices(design.given.choices);
  int headed = -1;
  for (const Part& part : design.parts) {
    const ir::Program& kernel = design.graph->kernels[part.kernel];
    if (std::exchange(headed, part.kernel) != part.kernel)
      text += PrintHeading(kernel, origins ? part.Origin() : "");
    AppendPassage(kernel, part.box, schedule::Print(part.choice->schedule), text);
  }
  return text;
}

}  // namespace

absl::Status Part::About(const absl::Status& status) const {
  if (status.ok() || (!in_model && box.empty()) || absl::IsCancelled(status) ||
      absl::IsAborted(status) || absl::IsUnavailable(status)) {
    return status;
  }
  absl::string_view cause = status.message();
  // No flag reaches the inputs of a model's kernel.
  if (in_model) cause = cause.substr(0, cause.find("; supply "));
  return {status.code(), absl::StrCat(cause, " (kernel ", Title(), ")")};
}

std::string Part::Name() const {
  return absl::StrCat(subject.kernel.program.name, when.empty() ? "" : " when ", when);
}

std::string Part::Title() const { return in_model ? absl::StrCat(Name(), ", ", Origin()) : Name(); }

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

std::vector<int> Design::CallsAt(const ir::Sizes& sizes) const {
  std::vector<int> counts(parts.size());
  for (const graph::Call& call : graph->calls) {
    ir::Sizes own;
    for (const ir::Expr& size : call.sizes) own.push_back(ir::Evaluate(size, sizes));
    for (const Part& part : std::ranges::equal_range(parts, call.kernel, {}, &Part::kernel))
      counts[&part - parts.data()] += ir::Holds(part.box, own) ? 1 : 0;
  }
  return counts;
}

void Design::KeepPartsCalledAt(const ir::Sizes& sizes) {
  if (sizes.empty()) return;
  std::vector<Part> kept;
  for (auto [part, calls] : std::views::zip(parts, CallsAt(sizes))) {
    // One with no box may be called as the library is created.
    if (calls > 0 || part.box.empty()) kept.push_back(std::move(part));
  }
  parts = std::move(kept);
}

DesignSchedule ScheduleIn(const database::Record& record, const Kernel& whole,
                          const target::Target& target) {
  const graph::Choices usual = graph::DefaultChoices(target);
  return (whole.is_model ? DesignSchedule::OfModel(record.steps, kRecordFile, usual)
                         : DesignSchedule::OfKernel(record.steps, kRecordFile, whole.anonymous))
      .value_or(DesignSchedule{.choices = usual});
}

graph::Graph GraphOf(const Kernel& whole, const graph::Choices& choices) {
  return whole.is_model ? graph::Divide(*whole.model, choices) : graph::Alone(whole.program);
}

std::vector<ir::Box> BoxesIn(const DesignSchedule& stored, const Kernel& whole,
                             const ir::Program& kernel) {
  const ir::Program& named = whole.is_model ? kernel : whole.anonymous;
  const auto section = stored.sections.find(named.name);
  // A record gives its boxes even if there is only one.
  if (section != stored.sections.end() && !section->second.passages[0].when.empty()) {
    if (absl::StatusOr<std::vector<ir::Box>> boxes = stored.BoxesOf(named); boxes.ok())
      return *std::move(boxes);
  }
  return search::Partition(kernel);
}

Kernel VersionOf(const Kernel& whole, const ir::Program& kernel, const ir::Box& box) {
  Kernel version = KernelOf(ir::Restrict(kernel, box));
  if (!whole.is_model) version.dims = whole.dims;
  for (const auto [dimension, range] : std::views::zip(kernel.dimensions, box)) {
    if (range.min < range.max) continue;
    version.dims[dimension.name] = range.min;
    version.is_pinned |= dimension.range.min < dimension.range.max;
  }
  return version;
}

absl::StatusOr<Design> Outline(const Call& call, const Subject& subject,
                               const v1::ScheduleFile* file, const std::string& timing) {
  const Kernel& whole = subject.kernel;
  if (!whole.has_parts()) return Design{{Part{subject, timing}}};
  std::optional<BestRecord> best;
  if (subject.device) {
    HONE_ASSIGN_OR_RETURN(best, FindBest(call, subject, whole.is_model ? "" : timing));
  }
  DesignSchedule stored =
      ScheduleIn(best ? best->record : database::Record(), whole, subject.target);
  Design design{.given = {.choices = stored.choices}};
  if (file != nullptr) {
    HONE_ASSIGN_OR_RETURN(
        design.given, whole.is_model
                          ? DesignSchedule::OfModel(file->text(), file->file(), stored.choices)
                          : DesignSchedule::OfKernel(file->text(), file->file(), whole.program));
  }
  // Other choices give other kernels.
  if (design.given.choices != stored.choices) stored.sections.clear();
  design.graph = GraphOf(whole, design.given.choices);
  HONE_RETURN_IF_ERROR(call.wanted());
  HONE_RETURN_IF_ERROR(design.given.CheckKernels(*design.graph));
  HONE_RETURN_IF_ERROR(AddParts(subject, stored, timing, design));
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
    HONE_ASSIGN_OR_RETURN(const bool kept, KeepChoice(call, part));
    if (kept) return absl::OkStatus();
    const ir::Program& version = part.subject.kernel.program;
    HONE_ASSIGN_OR_RETURN(part.choice, part.passage
                                           ? Settle(call, part.subject, "schedule",
                                                    design.given.StepsOf(version, *part.passage))
                                           : Choose(call, part.subject, nullptr, part.timing));
    return absl::OkStatus();
  }));
  return CheckMemory(subject, MemoryNeeded(subject, design));
}

absl::StatusOr<Design> Draw(const Call& call, const Subject& subject, const v1::ScheduleFile* file,
                            const std::string& timing, const ir::Sizes& only_at) {
  HONE_ASSIGN_OR_RETURN(Design design, Outline(call, subject, file, timing));
  if (design.graph) {
    design.KeepPartsCalledAt(only_at);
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

std::string PrintSchedule(const Design& design) {
  if (!design.graph) return schedule::Print(design.parts[0].choice->schedule);
  if (design.parts[0].in_model) return PrintModel(design, /*origins=*/true);
  std::string text;
  for (const Part& part : design.parts)
    AppendPassage(design.graph->whole, part.box, schedule::Print(part.choice->schedule), text);
  return text;
}

absl::StatusOr<std::string> StoreSchedule(const Subject& subject, const Design& design) {
  if (subject.kernel.is_model) return PrintModel(design, /*origins=*/false);
  std::string text;
  for (const Part& part : design.parts) {
    HONE_ASSIGN_OR_RETURN(const std::string steps,
                          StoreSteps(part.subject.kernel, part.choice->schedule));
    AppendPassage(subject.kernel.anonymous, part.box, steps, text);
  }
  return text;
}

std::string PrintParts(const Design& design, const char* mark,
                       absl::FunctionRef<std::string(const Part&)> print) {
  if (!design.graph) return print(design.parts[0]);
  std::string text;
  for (const Part& part : design.parts)
    absl::StrAppend(&text, text.empty() ? "" : "\n", mark, " ", part.Title(), "\n", print(part));
  return text;
}

std::string PrintLoops(const Design& design) {
  return PrintParts(design, "#", [](const Part& part) { return lower::Print(part.choice->loops); });
}

}  // namespace hone::server
