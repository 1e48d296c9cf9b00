#include "server/commands.h"

#include <algorithm>
#include <future>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ir/printer.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "core/runtime/header.h"
#include "core/status/macros.h"
#include "server/building.h"
#include "server/checking.h"
#include "server/covering.h"
#include "server/design.h"
#include "server/profile.h"
#include "server/tensors.h"

namespace hone::server {
namespace {

constexpr double kBenchSeconds = 0.5;
constexpr double kModelBenchSeconds = 1;
constexpr double kProfileSeconds = 0.15;
constexpr size_t kUntunedBytes = 3000;  // Of their list, since an error's text has a limit.

template <typename Request>
const v1::ScheduleFile* ScheduleOf(const Request& request) {
  return request.has_schedule() ? &request.schedule() : nullptr;
}

// Fails unless the request gives every input, and asks for each of some outputs once.
absl::Status CheckTensorNames(const Kernel& kernel, const v1::RunRequest::Start& request) {
  const ir::Program& program = kernel.program;
  std::set<std::string> given;
  for (const v1::TensorHeader& header : request.inputs()) given.insert(header.name());
  std::vector<std::string> missing;
  std::set<std::string> outputs;
  for (const int id : program.parameters) {
    const ir::Stage& stage = program.stages[id];
    if (stage.role == ir::Role::kOutput) {
      outputs.insert(stage.name);
    } else if (!given.contains(stage.name)) {
      missing.push_back(absl::StrCat("--input ", Label(stage.name), "=FILE.npy"));
    }
  }
  if (!missing.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(kernel.Title(), " needs all its inputs; add ", absl::StrJoin(missing, " ")));
  }
  std::set<std::string> asked;
  for (const std::string& name : request.outputs()) {
    if (!outputs.contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat(
          kernel.Title(), " has no output '", Label(name), "'; its outputs are ",
          absl::StrJoin(outputs, ", ",
                        [](std::string* out, const std::string& each) { *out += Label(each); })));
    }
    if (!asked.insert(name).second) {
      return absl::InvalidArgumentError(absl::StrCat("output ", name, " is asked for twice"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTuned(const Subject& subject, const Design& design) {
  std::vector<const Part*> untuned;
  for (const Part& part : design.parts) {
    if (part.choice->source == "default") untuned.push_back(&part);
  }
  if (untuned.empty()) return absl::OkStatus();
  if (!design.graph) return absl::FailedPreconditionError("--require-tuned: " + NoRecord(subject));
  std::string message =
      "--require-tuned: " +
      NoRecord(subject, absl::StrCat(" of ", untuned.size(), " of its ", design.parts.size(),
                                     subject.kernel.ranges.empty() ? " kernels" : " versions"));
  for (const Part* part : untuned) {
    const std::string line = absl::StrCat(part->Name(), part->in_model ? " " + part->Origin() : "");
    absl::StrAppend(&message, "\n  ",
                    line.substr(0, std::max(kUntunedBytes / untuned.size() / 8 * 7,
                                            part->subject.kernel.program.name.size())));
  }
  return absl::FailedPreconditionError(message);
}

// A trial is checked at only a few of its sizes, and a record's word is good for no others.
absl::Status CheckVersionsOnTrial(const Call& call, const Subject& subject, const Design& design) {
  const auto on_trial = [](const Part& part) {
    return part.choice->on_trial && !part.subject.kernel.ranges.empty();
  };
  return CheckParts(call, subject,
                    std::vector(std::from_range, design.parts | std::views::filter(on_trial)));
}

// With no sizes, the time is a mean over those that are timed.
absl::StatusOr<double> BenchWhole(const Call& call, const Subject& subject, const Design& design,
                                  const ir::Sizes& at, Inputs inputs, Profile* profile) {
  const Cases cases = at.empty() ? WholeCases(subject.kernel.program) : CaseAt(at);
  const Design called = design.CalledAt(profile == nullptr ? cases : CaseAt(at));
  if (subject.kernel.is_model && (profile == nullptr || !subject.kernel.ranges.empty()))
    HONE_RETURN_IF_ERROR(CheckParts(call, subject, called.parts));
  if (profile != nullptr) {
    std::vector<std::optional<double>> seconds;
    for (const Part& part : called.parts) {
      HONE_ASSIGN_OR_RETURN(seconds.emplace_back(), MeasurePart(call, part, kProfileSeconds));
    }
    HONE_ASSIGN_OR_RETURN(const Ceilings ceilings, Ceilings::Time(call, subject, called));
    *profile = MakeProfile(called, seconds, ceilings);
  }
  HONE_ASSIGN_OR_RETURN(
      const WholeTimes times,
      MeasureWhole(
          call, subject,
          {.design = design,
           .cases = cases,
           .inputs = std::move(inputs),
           .least_timing_seconds = subject.kernel.is_model ? kModelBenchSeconds : kBenchSeconds}));
  return times.measurement.seconds();
}

// None unless the request gives some.
absl::StatusOr<ir::Sizes> SizesToBench(const Kernel& kernel,
                                       const v1::BenchRequest::Start& request) {
  if (request.at().empty() && FindOpenInput(kernel, request.inputs()) == nullptr)
    return ir::Sizes();
  return SettleSizes(kernel, {request.at().begin(), request.at().end()}, request.inputs(), "--at");
}

// Each of a model's kernels once, whatever its boxes.
absl::StatusOr<std::string> PrintPrograms(const Call& call, const Subject& subject,
                                          const v1::ScheduleFile* file) {
  if (!subject.kernel.is_model) return ir::Print(subject.kernel.program);
  HONE_ASSIGN_OR_RETURN(Design outline, Outline(call, subject, file));
  const auto repeats = std::ranges::unique(outline.parts, {}, &Part::kernel);
  outline.parts.erase(repeats.begin(), repeats.end());
  for (Part& part : outline.parts) part.when.clear();
  return PrintParts(outline, "#", [&](const Part& part) {
    return ir::Print(outline.graph->kernels[part.kernel]);
  });
}

}  // namespace

absl::StatusOr<Ran> Run(const Call& call, const v1::RunRequest::Start& request) {
  Inputs inputs;
  HONE_ASSIGN_OR_RETURN(Subject subject,
                        ResolveWithInputs(call, request.workload(), request.inputs(), inputs));
  HONE_RETURN_IF_ERROR(CheckTensorNames(subject.kernel, request));
  if (!request.has_schedule()) {
    HONE_ASSIGN_OR_RETURN(subject, WidenToRecord(call, std::move(subject), request.workload(),
                                                 request.inputs(), inputs));
  }
  HONE_ASSIGN_OR_RETURN(const ir::Sizes sizes,
                        SettleSizes(subject.kernel, {}, request.inputs(), "--dim"));
  const ir::Program program = ir::Bind(subject.kernel.program, sizes);
  HONE_RETURN_IF_ERROR(CheckCarried(call, ir::ParameterBytes(program)));
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_ASSIGN_OR_RETURN(const Design design,
                        Draw(call, subject, ScheduleOf(request), "", CaseAt(sizes)));
  if (!subject.target.is_gpu() && !call.settings().farm) {
    // The server holds a copy of each tensor, in the same memory as the local worker.
    HONE_RETURN_IF_ERROR(
        CheckMemory(subject, MemoryNeeded(subject, design) + ir::ParameterBytes(program)));
  }
  HONE_RETURN_IF_ERROR(ReadInputs(call, request.inputs(), inputs));
  HONE_RETURN_IF_ERROR(CheckVersionsOnTrial(call, subject, design));

  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::RunWork& run = *work.mutable_run();
  *run.mutable_program() = blobs.Add(ir::Serialize(program));
  *run.mutable_bitcode() = blobs.Add(Emit(subject, design).bitcode);
  for (auto& [name, bytes] : inputs) (*run.mutable_inputs())[name] = blobs.Add(std::move(bytes));
  run.set_threads(subject.options.threads);
  HONE_ASSIGN_OR_RETURN(
      Done done, PerformInTurn(call, subject.OrderAt(subject.place(), call), std::move(work)));

  Ran ran;
  ran.summary.set_source(design.Source());
  ran.summary.set_device(subject.device->name());
  for (const std::string& name : request.outputs()) {
    const ir::Stage& stage = *FindParameter(program, name);
    v1::TensorHeader& header = *ran.summary.add_outputs();
    header.set_name(name);
    header.set_type(std::string(ir::Name(stage.types[0])));
    for (const int64_t extent : ir::Shape(stage)) header.add_shape(extent);
    ran.outputs.push_back(
        std::move(*(*done.result.mutable_run()->mutable_outputs())[name].mutable_data()));
    if (ran.outputs.back().size() != ir::ByteCount(stage)) {
      return absl::InternalError(absl::StrCat("the worker sent the wrong size for output ", name));
    }
  }
  return ran;
}

absl::StatusOr<v1::BenchResponse> Bench(const Call& call, const v1::BenchRequest::Start& request) {
  Inputs inputs;
  HONE_ASSIGN_OR_RETURN(Subject subject,
                        ResolveWithInputs(call, request.workload(), request.inputs(), inputs));
  HONE_ASSIGN_OR_RETURN(const ir::Sizes at, SizesToBench(subject.kernel, request));
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_RETURN_IF_ERROR(ReadInputs(call, request.inputs(), inputs));
  RequireDirectUnlessFinite(inputs, subject);
  HONE_ASSIGN_OR_RETURN(const Design design,
                        Draw(call, subject, ScheduleOf(request), TimingWith(subject, inputs)));
  v1::BenchResponse response;
  HONE_ASSIGN_OR_RETURN(const double seconds,
                        design.graph
                            ? BenchWhole(call, subject, design, at, std::move(inputs),
                                         request.profile() ? response.mutable_kernels() : nullptr)
                            : MeasurePart(call, design.parts[0], kBenchSeconds, std::move(inputs)));
  const ir::Program& program = subject.kernel.program;
  const ir::Work work = TypicalWork(at.empty() ? program : ir::Bind(program, at));
  for (const auto [dimension, size] : std::views::zip(program.dimensions, at))
    (*response.mutable_at())[dimension.name] = size;
  response.set_seconds(seconds);
  response.set_source(design.Source());
  response.set_device(subject.device->name());
  response.set_threads(subject.threads());
  response.set_cache(CacheName(subject.options.cold));
  response.set_operations(work.flops);
  response.set_bytes(work.bytes);
  return response;
}

absl::StatusOr<Exported> Export(const Call& call, const v1::ExportRequest& request) {
  HONE_RETURN_IF_ERROR(runtime::CheckLibraryName(request.name()));
  HONE_ASSIGN_OR_RETURN(const Subject subject,
                        Resolve(call, request.workload(), {}, request.target()));
  HONE_ASSIGN_OR_RETURN(const Design design, Draw(call, subject, ScheduleOf(request)));
  if (request.require_tuned()) HONE_RETURN_IF_ERROR(CheckTuned(subject, design));
  Exported exported;
  HONE_ASSIGN_OR_RETURN(
      exported.header, runtime::Header(request.name(), subject.kernel.program, subject.target.isa));
  v1::ExportSummary& summary = exported.summary;
  // The checks time nothing, so a model is built meanwhile.
  HONE_RETURN_IF_ERROR(InTurn(call, [&](const Call& inside) -> absl::Status {
    const bool is_model = subject.kernel.is_model;
    auto library = std::async(is_model ? std::launch::async : std::launch::deferred, [&] {
      return BuildForClient(inside, subject, Emit(subject, design).bitcode, request.name());
    });
    std::string& reason = *summary.mutable_unchecked_reason();
    HONE_ASSIGN_OR_RETURN(reason, WhyUnchecked(inside, subject, design.parts));
    if (reason.empty() && subject.kernel.has_versions) {
      HONE_ASSIGN_OR_RETURN(reason, WhyWholeUnchecked(inside, subject, Emit(subject, design)));
    }
    HONE_ASSIGN_OR_RETURN(exported.library, library.get());
    return absl::OkStatus();
  }));
  summary.set_library(absl::StrCat("lib", request.name(), ".so"));
  summary.set_header(absl::StrCat(request.name(), ".h"));
  summary.set_source(design.Source());
  summary.set_checked(summary.unchecked_reason().empty());
  return exported;
}

absl::StatusOr<v1::ShowResponse> Show(const Call& call, const v1::ShowRequest& request) {
  HONE_ASSIGN_OR_RETURN(const Subject subject,
                        Resolve(call, request.workload(), {}, request.target()));
  v1::ShowResponse response;
  std::string& text = *response.mutable_text();
  if (request.form() == v1::FORM_IR) {
    HONE_ASSIGN_OR_RETURN(text, PrintPrograms(call, subject, ScheduleOf(request)));
    return response;
  }
  HONE_ASSIGN_OR_RETURN(const Design design, Draw(call, subject, ScheduleOf(request)));
  response.set_source(design.Source());
  if (request.form() == v1::FORM_SCHEDULE) {
    text = PrintSchedule(design);
  } else if (request.form() == v1::FORM_LOOPS) {
    text = PrintLoops(design);
  } else if (request.form() == v1::FORM_SOURCE) {
    text = PrintParts(design, subject.target.is_gpu() ? "//" : ";", [&](const Part& part) {
      return emit::EmitText(part.choice->loops, subject.target, subject.options.threads);
    });
  } else if (request.form() == v1::FORM_ASM) {
    HONE_ASSIGN_OR_RETURN(
        text, BuildForClient(call, subject, Emit(subject, design).bitcode, std::nullopt));
  } else {
    return absl::InvalidArgumentError("the form must be ir, schedule, loops, source or asm");
  }
  return response;
}

}  // namespace hone::server
