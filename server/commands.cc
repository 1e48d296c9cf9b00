#include "server/commands.h"

#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/ir/printer.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "core/runtime/header.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "server/building.h"
#include "server/code.h"
#include "server/subject.h"
#include "server/tensors.h"

namespace hone::server {
namespace {

constexpr double kBenchSeconds = 0.5;

template <typename Request>
const v1::ScheduleFile* ScheduleOf(const Request& request) {
  return request.has_schedule() ? &request.schedule() : nullptr;
}

emit::Module Emit(const Subject& subject, const Choice& choice) {
  return emit::EmitBitcode(choice.loops, subject.target, subject.options.threads);
}

// Checks the code on the device, and with `timed` gives its time. Internal if it fails.
absl::StatusOr<double> Measure(const Call& call, const Subject& subject, Inputs inputs,
                               std::string bitcode, bool timed) {
  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  HONE_ASSIGN_OR_RETURN(*final.mutable_context(),
                        MakeContext(call, subject, /*seed=*/0, std::move(inputs), blobs));
  *final.add_bitcodes() = blobs.Add(std::move(bitcode));
  final.set_allowance_seconds(kBenchSeconds);
  final.set_check_only(!timed);
  HONE_ASSIGN_OR_RETURN(
      const v1::Result result,
      PerformInTurn(call, subject.OrderAt(subject.place(), call), std::move(work)));
  const v1::Measurement& measurement = result.final().measurements(0);
  if (measurement.outcome() == v1::OUTCOME_OK) return measurement.seconds();
  return absl::InternalError(
      absl::StrCat("the code for kernel ", subject.kernel.program.name, " failed its check (",
                   database::OutcomeName(measurement.outcome()), "): ", measurement.message()));
}

// Empty if the code is now known to be right. An error if it is wrong.
absl::StatusOr<std::string> WhyUnchecked(const Call& call, const Subject& subject,
                                         const emit::Module& module) {
  if (!subject.device) return "--target names no device to check it on";
  HONE_ASSIGN_OR_RETURN(const bool checked,
                        call.database.WasChecked(subject.Key(), module.code_hash));
  if (checked) return "";
  if (!CheckAttached(call, subject).ok()) {
    // A file's word counts only where there is no device to ask.
    for (const Shelf& shelf : subject.shelves) {
      if (shelf.database->WasChecked(subject.Key(), module.code_hash).value_or(false)) return "";
    }
    return absl::StrCat("the device '", subject.device->name(), "' is not attached");
  }
  const absl::Status status = Measure(call, subject, {}, module.bitcode, /*timed=*/false).status();
  if (absl::IsInvalidArgument(status) || absl::IsOutOfRange(status)) {
    // Export has no such flag of its own.
    return absl::StrReplaceAll(status.message(), {{"--input", "`hone tune --input`"}});
  }
  HONE_RETURN_IF_ERROR(status);
  return "";
}

// Fails unless the request gives every input, and asks for each of some outputs once.
absl::Status CheckTensorNames(const ir::Program& program, const v1::RunRequest::Start& request) {
  std::set<std::string> given;
  for (const v1::TensorHeader& header : request.inputs()) given.insert(header.name());
  std::vector<std::string> missing;
  std::set<std::string> outputs;
  for (const int id : program.parameters) {
    const ir::Stage& stage = program.stages[id];
    if (stage.role == ir::Role::kOutput) {
      outputs.insert(stage.name);
    } else if (!given.contains(stage.name)) {
      missing.push_back(absl::StrCat("--input ", stage.name, "=FILE.npy"));
    }
  }
  if (!missing.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "kernel ", program.name, " needs all its inputs; add ", absl::StrJoin(missing, " ")));
  }
  std::set<std::string> asked;
  for (const std::string& name : request.outputs()) {
    if (!outputs.contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat("kernel ", program.name, " has no output '",
                                                     name, "'; its outputs are ",
                                                     absl::StrJoin(outputs, ", ")));
    }
    if (!asked.insert(name).second) {
      return absl::InvalidArgumentError(absl::StrCat("output ", name, " is asked for twice"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Ran> Run(const Call& call, const v1::RunRequest::Start& request) {
  HONE_ASSIGN_OR_RETURN(const Subject subject, Resolve(call, request.workload(), request.inputs()));
  const ir::Program& program = subject.kernel.program;
  HONE_RETURN_IF_ERROR(CheckTensorNames(program, request));
  HONE_RETURN_IF_ERROR(CheckCarried(call, ir::ParameterBytes(program)));
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_ASSIGN_OR_RETURN(const Choice choice, Choose(call, subject, ScheduleOf(request)));
  if (!subject.target.is_gpu() && !call.settings().farm) {
    // The server holds a copy of each tensor, in the same memory as the local worker.
    HONE_RETURN_IF_ERROR(
        CheckMemory(subject, MemoryNeeded(subject, choice.loops) + ir::ParameterBytes(program)));
  }
  HONE_ASSIGN_OR_RETURN(Inputs inputs, ReadInputs(call, subject, request.inputs()));

  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::RunWork& run = *work.mutable_run();
  *run.mutable_program() = blobs.Add(ir::Serialize(program));
  *run.mutable_bitcode() = blobs.Add(Emit(subject, choice).bitcode);
  for (auto& [name, bytes] : inputs) (*run.mutable_inputs())[name] = blobs.Add(std::move(bytes));
  run.set_threads(subject.options.threads);
  HONE_ASSIGN_OR_RETURN(
      v1::Result result,
      PerformInTurn(call, subject.OrderAt(subject.place(), call), std::move(work)));

  Ran ran;
  ran.summary.set_source(choice.source);
  ran.summary.set_device(subject.device->name());
  for (const std::string& name : request.outputs()) {
    const ir::Stage& stage = *FindParameter(program, name);
    v1::TensorHeader& header = *ran.summary.add_outputs();
    header.set_name(name);
    header.set_type(std::string(ir::Name(stage.types[0])));
    for (const int64_t extent : ir::Shape(stage)) header.add_shape(extent);
    ran.outputs.push_back(
        std::move(*(*result.mutable_run()->mutable_outputs())[name].mutable_data()));
    if (ran.outputs.back().size() != ir::ByteCount(stage)) {
      return absl::InternalError(absl::StrCat("the worker sent the wrong size for output ", name));
    }
  }
  return ran;
}

absl::StatusOr<v1::BenchResponse> Bench(const Call& call, const v1::BenchRequest::Start& request) {
  HONE_ASSIGN_OR_RETURN(Subject subject, Resolve(call, request.workload(), request.inputs()));
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_ASSIGN_OR_RETURN(Inputs inputs, ReadInputs(call, subject, request.inputs()));
  RequireDirectUnlessFinite(inputs, subject);
  HONE_ASSIGN_OR_RETURN(const Choice choice,
                        Choose(call, subject, ScheduleOf(request), TimingWith(subject, inputs)));
  HONE_ASSIGN_OR_RETURN(
      const double seconds,
      Measure(call, subject, std::move(inputs), Emit(subject, choice).bitcode, /*timed=*/true));
  const ir::Work work = ir::CountWork(subject.kernel.program);
  v1::BenchResponse response;
  response.set_seconds(seconds);
  response.set_source(choice.source);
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
  const ir::Program& program = subject.kernel.program;
  HONE_ASSIGN_OR_RETURN(const Choice choice, Choose(call, subject, ScheduleOf(request)));
  if (request.require_tuned() && choice.source == "default") {
    return absl::FailedPreconditionError("--require-tuned: " + NoRecord(subject));
  }
  Exported exported;
  HONE_ASSIGN_OR_RETURN(exported.header,
                        runtime::Header(request.name(), program, subject.target.isa));
  emit::Module module = Emit(subject, choice);
  v1::ExportSummary& summary = exported.summary;
  HONE_ASSIGN_OR_RETURN(*summary.mutable_unchecked_reason(), WhyUnchecked(call, subject, module));
  HONE_ASSIGN_OR_RETURN(exported.library,
                        BuildForClient(call, subject, std::move(module.bitcode), request.name()));
  summary.set_library(absl::StrCat("lib", request.name(), ".so"));
  summary.set_header(absl::StrCat(request.name(), ".h"));
  summary.set_source(choice.source);
  summary.set_checked(summary.unchecked_reason().empty());
  return exported;
}

absl::StatusOr<v1::ShowResponse> Show(const Call& call, const v1::ShowRequest& request) {
  HONE_ASSIGN_OR_RETURN(const Subject subject,
                        Resolve(call, request.workload(), {}, request.target()));
  v1::ShowResponse response;
  std::string& text = *response.mutable_text();
  if (request.form() == v1::FORM_IR) {
    text = ir::Print(subject.kernel.program);
    return response;
  }
  HONE_ASSIGN_OR_RETURN(const Choice choice, Choose(call, subject, ScheduleOf(request)));
  response.set_source(choice.source);
  if (request.form() == v1::FORM_SCHEDULE) {
    text = schedule::Print(choice.schedule);
  } else if (request.form() == v1::FORM_LOOPS) {
    text = lower::Print(choice.loops);
  } else if (request.form() == v1::FORM_SOURCE) {
    text = emit::EmitText(choice.loops, subject.target, subject.options.threads);
  } else if (request.form() == v1::FORM_ASM) {
    HONE_ASSIGN_OR_RETURN(
        text, BuildForClient(call, subject, Emit(subject, choice).bitcode, std::nullopt));
  } else {
    return absl::InvalidArgumentError("the form must be ir, schedule, loops, source or asm");
  }
  return response;
}

}  // namespace hone::server
