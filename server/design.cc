#include "server/design.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/emit/model.h"
#include "core/ir/work.h"
#include "core/rules/traffic.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "server/cores.h"
#include "server/division.h"
#include "worker/runner/protocol.h"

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
  part.subject.options.one_layout = part.subject.options.cold_constants && !box.empty();
  return part;
}

absl::Status AddParts(const Subject& whole, const DesignSchedule& stored, const std::string& timing,
                      Design& design) {
  const graph::Graph& graph = *design.graph;
  std::vector<std::vector<const graph::Call*>> calls(graph.kernels.size());
  for (const graph::Call& call : graph.calls) calls[call.kernel].push_back(&call);
  const std::vector<std::vector<ir::Box>> usual = BoxesIn(stored, whole.kernel, graph);
  for (int number = 0; number < graph.kernels.size(); ++number) {
    const ir::Program& kernel = graph.kernels[number];
    const bool given = design.given.sections.contains(kernel.name);
    HONE_ASSIGN_OR_RETURN(const std::vector<ir::Box> boxes,
                          given ? design.given.BoxesOf(kernel) : usual[number]);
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
  if (in_model) cause = absl::StripSuffix(cause, worker::kAskForInputs);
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

Design Design::CalledAt(const Cases& cases) const {
  std::vector<int> calls(parts.size());
  for (const Case& each : cases)
    std::ranges::transform(calls, CallsAt(each.sizes), calls.begin(), std::plus());
  Design called{.graph = graph, .given = given};
  for (const auto [part, count] : std::views::zip(parts, calls)) {
    // One with no box may be called as the library is created.
    if (count > 0 || part.box.empty() || cases.empty()) called.parts.push_back(part);
  }
  return called;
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
                            const std::string& timing, const Cases& only_at) {
  HONE_ASSIGN_OR_RETURN(Design design, Outline(call, subject, file, timing));
  if (design.graph) {
    if (!only_at.empty()) design = design.CalledAt(only_at);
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
