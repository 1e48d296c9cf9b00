#include "server/commands.h"

#include <future>
#include <optional>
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
      "--require-tuned: " + NoRecord(subject, absl::StrCat(" of ", untuned.size(), " of its ",
                                                           design.parts.size(), " kernels"));
  for (const Part* part : untuned) {
    absl::StrAppend(&message, "\n  ", part->subject.kernel.program.name, " ",
                    part->Origin().substr(0, kUntunedBytes / untuned.size() / 8 * 7));
  }
  return absl::FailedPreconditionError(message);
}

absl::StatusOr<double> BenchModel(const Call& call, const Subject& subject, const Design& design,
                                  Inputs inputs, Profile* profile) {
  if (profile == nullptr) {
    HONE_RETURN_IF_ERROR(CheckParts(call, subject, design));
  } else {
    std::vector<std::optional<double>> seconds;
    for (const Part& part : design.parts) {
      HONE_ASSIGN_OR_RETURN(seconds.emplace_back(), MeasurePart(call, part, kProfileSeconds));
    }
    HONE_ASSIGN_OR_RETURN(const Ceilings ceilings, Ceilings::Time(call, subject, design));
    *profile = MakeProfile(design, seconds, ceilings);
  }
  HONE_ASSIGN_OR_RETURN(const ModelTimes times,
                        MeasureModel(call, subject,
                                     {.design = design,
                                      .inputs = std::move(inputs),
                                      .least_timing_seconds = kModelBenchSeconds}));
  return times.measurement.seconds();
}

// The text of each kernel; a model's under a comment that starts with `mark`.
std::string PrintParts(const Design& design, const char* mark,
                       absl::FunctionRef<std::string(const Part&)> print) {
  if (!design.graph) return print(design.parts[0]);
  std::string text;
  for (const Part& part : design.parts) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", mark, " ", part.subject.kernel.program.name,
                    ", ", part.Origin(), "\n", print(part));
  }
  return text;
}

}  // namespace

absl::StatusOr<Ran> Run(const Call& call, const v1::RunRequest::Start& request) {
  Inputs inputs;
  HONE_ASSIGN_OR_RETURN(const Subject subject,
                        ResolveWithInputs(call, request.workload(), request.inputs(), inputs));
  const ir::Program& program = subject.kernel.program;
  HONE_RETURN_IF_ERROR(CheckTensorNames(subject.kernel, request));
  HONE_RETURN_IF_ERROR(CheckCarried(call, ir::ParameterBytes(program)));
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_ASSIGN_OR_RETURN(const Design design, Draw(call, subject, ScheduleOf(request)));
  if (!subject.target.is_gpu() && !call.settings().farm) {
    // The server holds a copy of each tensor, in the same memory as the local worker.
    HONE_RETURN_IF_ERROR(
        CheckMemory(subject, MemoryNeeded(subject, design) + ir::ParameterBytes(program)));
  }
  HONE_RETURN_IF_ERROR(ReadInputs(call, request.inputs(), inputs));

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
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_RETURN_IF_ERROR(ReadInputs(call, request.inputs(), inputs));
  RequireDirectUnlessFinite(inputs, subject);
  HONE_ASSIGN_OR_RETURN(const Design design,
                        Draw(call, subject, ScheduleOf(request), TimingWith(subject, inputs)));
  v1::BenchResponse response;
  HONE_ASSIGN_OR_RETURN(const double seconds,
                        design.graph
                            ? BenchModel(call, subject, design, std::move(inputs),
                                         request.profile() ? response.mutable_kernels() : nullptr)
                            : MeasurePart(call, design.parts[0], kBenchSeconds, std::move(inputs)));
  const ir::Work work = ir::CountWork(subject.kernel.program);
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
    auto library = std::async(design.graph ? std::launch::async : std::launch::deferred, [&] {
      return BuildForClient(inside, subject, Emit(subject, design).bitcode, request.name());
    });
    HONE_ASSIGN_OR_RETURN(*summary.mutable_unchecked_reason(),
                          WhyUnchecked(inside, subject, design));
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
    HONE_ASSIGN_OR_RETURN(const Design outline, Outline(call, subject, ScheduleOf(request)));
    text = PrintParts(outline, "#",
                      [](const Part& part) { return ir::Print(part.subject.kernel.program); });
    return response;
  }
  HONE_ASSIGN_OR_RETURN(const Design design, Draw(call, subject, ScheduleOf(request)));
  response.set_source(design.Source());
  if (request.form() == v1::FORM_SCHEDULE) {
    text = PrintSchedule(design, /*origins=*/true);
  } else if (request.form() == v1::FORM_LOOPS) {
    text =
        PrintParts(design, "#", [](const Part& part) { return lower::Print(part.choice->loops); });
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
