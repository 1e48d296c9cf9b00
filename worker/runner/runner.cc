#include "worker/runner/runner.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "core/reference/inputs.h"
#include "core/reference/milestones.h"
#include "core/status/macros.h"
#include "worker/runner/cpu_callee.h"

namespace hone::worker {
namespace {

std::vector<reference::TensorView> Views(const std::vector<Argument>& arguments) {
  std::vector<reference::TensorView> views;
  views.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    views.push_back({argument.stage->types[0], argument.shape, argument.buffer.data()});
  }
  return views;
}

std::vector<reference::Tensor> Copies(const std::vector<Argument>& arguments) {
  std::vector<reference::Tensor> tensors;
  tensors.reserve(arguments.size());
  for (const auto& [stage, shape, buffer] : arguments) {
    tensors.push_back({stage->types[0], shape, {buffer.data(), buffer.data() + buffer.size()}});
  }
  return tensors;
}

// An index that is out of range is not the user's fault if they supplied no input.
absl::Status BlameInputs(const absl::Status& status, bool all_seeded) {
  if (!absl::IsOutOfRange(status) || !all_seeded) return status;
  return absl::InvalidArgumentError(
      absl::StrCat("on generated inputs, ", status.message(), kAskForInputs));
}

absl::StatusOr<Message> DescribeGpus(target::Isa isa) {
  HONE_ASSIGN_OR_RETURN(const std::vector<GpuInfo> gpus, ListGpus(isa));
  HONE_ASSIGN_OR_RETURN(File file, File::InMemory({reinterpret_cast<const char*>(gpus.data()),
                                                   gpus.size() * sizeof(GpuInfo)}));
  return Message{.file = std::move(file)};
}

}  // namespace

absl::StatusOr<Message> Runner::Answer(Message& message) {
  const auto request = message.As<RunnerRequest>();
  switch (request.verb) {
    case RunnerRequest::Verb::kProgram:
      HONE_RETURN_IF_ERROR(SetProgram(message.file, request));
      return Message::Of(static_cast<double>(ir::ParameterBytes(program_)));
    case RunnerRequest::Verb::kInput:
      supplied_[message.text] = std::move(message.file);
      return Message();
    case RunnerRequest::Verb::kExpect:
      HONE_RETURN_IF_ERROR(Expect(request, std::move(message.file)));
      return Message::Of(!checker_->ExpectsOnlyNaN());
    case RunnerRequest::Verb::kExpectBits:
      HONE_RETURN_IF_ERROR(ExpectBits(request.seed, std::move(message.file)));
      return Message::Of(true);
    case RunnerRequest::Verb::kMeasure: {
      HONE_ASSIGN_OR_RETURN(const Timing timing, Measure(std::move(message.file), request.plan));
      return Message::Of(timing);
    }
    case RunnerRequest::Verb::kRun:
      HONE_RETURN_IF_ERROR(RunOnSuppliedInputs(std::move(message.file)));
      return Message::Of(static_cast<int>(unsent_outputs_.size()));
    case RunnerRequest::Verb::kListGpus:
      return DescribeGpus(static_cast<target::Isa>(request.isa));
    case RunnerRequest::Verb::kOutput:
      break;
  }
  Message output = std::move(unsent_outputs_.front());
  unsent_outputs_.pop_front();
  return output;
}

absl::Status Runner::SetProgram(const File& file, const RunnerRequest& request) {
  HONE_ASSIGN_OR_RETURN(const std::string bytes, file.Read());
  HONE_ASSIGN_OR_RETURN(program_, ir::Deserialize(bytes));
  threads_ = request.threads;
  memory_bytes_ = request.memory_bytes;
  interpreter_seconds_ = 2e-9 * ir::CountWork(program_).nodes;
  const std::set<int> parameters(std::from_range, program_.parameters);
  for (int id = 0; id < program_.stages.size(); ++id) {
    if (program_.stages[id].role == ir::Role::kConstantInput && !parameters.contains(id))
      weight_bytes_ += ir::ByteCount(program_.stages[id]);
  }
  arguments_.has_weights = weight_bytes_ > 0;
  HONE_ASSIGN_OR_RETURN(report_, Buffer::Shared(sizeof(Report)));
  HONE_RETURN_IF_ERROR(ForbidNetwork());
  if (const auto isa = static_cast<target::Isa>(request.isa); isa >= target::Isa::kCuda) {
    // A driver opens files and reserves addresses as it likes, so it loses only the network.
    gpu_.emplace(GpuSetting{isa, request.ordinal, !program_.checks.empty()}, arguments_, report());
  } else {
    const auto memory = static_cast<rlim_t>(memory_bytes_);
    const rlimit memory_limit = {memory, memory};
    setrlimit(RLIMIT_DATA, &memory_limit);
    HONE_ASSIGN_OR_RETURN(sandbox_, Sandbox::Create());
  }
  return CheckFits(static_cast<double>(ir::ParameterBytes(program_)));
}

absl::Status Runner::CheckFits(double bytes) const {
  if (bytes <= static_cast<double>(memory_bytes_)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "its tensors need %.3g GB and the device has %.3g GB", bytes / 1e9, memory_bytes_ / 1e9));
}

absl::StatusOr<File> Runner::TakeSupplied(const ir::Stage& input) {
  auto entry = supplied_.extract(input.name);
  const int64_t size = entry.empty() ? 0 : entry.mapped().size();
  if (size == ir::ByteCount(input)) return std::move(entry.mapped());
  return absl::InvalidArgumentError(absl::StrCat("the input ", input.name, " needs ",
                                                 ir::ByteCount(input), " bytes, and has ", size));
}

absl::Status Runner::Expect(const RunnerRequest& request, File plain_library) {
  // Each input is briefly held twice, and each output has its expected values beside it.
  HONE_RETURN_IF_ERROR(CheckFits(2 * static_cast<double>(ir::ParameterBytes(program_))));
  const bool small = reference::Checker::IsSmall(program_);
  if (!small && plain_library.descriptor() < 0) {
    return absl::FailedPreconditionError("the kernel is too large to interpret");
  }
  const bool all_seeded = supplied_.empty();
  HONE_RETURN_IF_ERROR(MakeArguments(request.seed));
  absl::StatusOr<reference::Checker> checker =
      small ? reference::Checker::FromInterpreter(program_, Views(arguments_.inputs))
            : ConfirmOutputsOf(std::move(plain_library), request);
  HONE_RETURN_IF_ERROR(BlameInputs(checker.status(), all_seeded));
  checker_ = *std::move(checker);
  return gpu_ ? gpu_->Start(LimitsFor(0)) : absl::OkStatus();
}

absl::Status Runner::ExpectBits(uint64_t seed, File library) {
  if (library.descriptor() < 0) return absl::FailedPreconditionError("a model is not interpreted");
  HONE_RETURN_IF_ERROR(CheckFits(2 * static_cast<double>(ir::ParameterBytes(program_))));
  const bool all_seeded = supplied_.empty();
  HONE_RETURN_IF_ERROR(MakeArguments(seed));
  for (const Argument& output : arguments_.outputs) output.buffer.Fill(kPoison);
  HONE_RETURN_IF_ERROR(BlameInputs(RunOnce(std::move(library)), all_seeded));
  expected_bits_ = Copies(arguments_.outputs);
  return absl::OkStatus();
}

std::optional<std::string> Runner::FindOtherBits() const {
  for (size_t n = 0; n < expected_bits_.size(); ++n) {
    const auto& [stage, shape, buffer] = arguments_.outputs[n];
    const std::vector<std::byte>& expected = expected_bits_[n].bytes;
    const auto other = std::mismatch(expected.begin(), expected.end(), buffer.data()).first;
    if (other == expected.end()) continue;
    return absl::StrCat("element ", (other - expected.begin()) / ir::Bytes(stage->types[0]), " of ",
                        stage->name, " is not what it is when no tensor takes another's place");
  }
  return std::nullopt;
}

absl::Status Runner::AddOutput(const ir::Stage& stage) {
  HONE_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Shared(ir::ByteCount(stage)));
  arguments_.outputs.push_back({&stage, ir::Shape(stage), std::move(buffer)});
  return absl::OkStatus();
}

absl::Status Runner::MakeArguments(uint64_t seed) {
  std::map<std::string, reference::Tensor> supplied;
  for (const int id : program_.parameters) {
    const ir::Stage& stage = program_.stages[id];
    if (!supplied_.contains(stage.name)) continue;
    HONE_ASSIGN_OR_RETURN(const File file, TakeSupplied(stage));
    reference::Tensor& tensor = supplied[stage.name] = reference::Zeros(stage);
    HONE_RETURN_IF_ERROR(file.ReadInto(tensor.bytes.data(), 0, file.size()));
  }
  std::vector<reference::Tensor> inputs =
      reference::MakeInputs(program_, seed, std::move(supplied));
  for (const int id : program_.parameters) {
    const ir::Stage& stage = program_.stages[id];
    if (stage.role == ir::Role::kOutput) {
      HONE_RETURN_IF_ERROR(AddOutput(stage));
    } else {
      const reference::Tensor input = std::move(inputs[arguments_.inputs.size()]);
      HONE_ASSIGN_OR_RETURN(Buffer buffer, Buffer::CopyOf(input.bytes));
      arguments_.inputs.push_back({&stage, ir::Shape(stage), std::move(buffer)});
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<reference::Checker> Runner::ConfirmOutputsOf(File library,
                                                            const RunnerRequest& request) {
  const size_t own_outputs = arguments_.outputs.size();
  const ir::Program exposed = reference::ExposeMilestones(program_);
  for (const int id : absl::MakeSpan(exposed.parameters).subspan(program_.parameters.size())) {
    HONE_RETURN_IF_ERROR(AddOutput(program_.stages[id]));
  }
  for (const Argument& output : arguments_.outputs) output.buffer.Fill(kPoison);
  HONE_RETURN_IF_ERROR(RunOnce(std::move(library)));
  std::vector<reference::Tensor> outputs = Copies(arguments_.outputs);
  arguments_.outputs.erase(arguments_.outputs.begin() + own_outputs, arguments_.outputs.end());
  return reference::Checker::FromOutputs(program_, Views(arguments_.inputs), std::move(outputs),
                                         request.seed, request.sizes);
}

absl::StatusOr<Timing> Runner::Measure(File library, const Plan& plan) {
  const Limits limits = LimitsFor(plan.best_seconds);
  HONE_ASSIGN_OR_RETURN(const Timing timing, gpu_ ? gpu_->Measure(std::move(library), plan, limits)
                                                  : MeasureOnCpu(library, plan, limits));
  if (!plan.judged) return timing;
  const std::optional<std::string> mismatch =
      checker_ ? checker_->FindMismatch(Views(arguments_.outputs)) : FindOtherBits();
  if (!mismatch.has_value()) return timing;
  if (gpu_) gpu_->Stop();
  return absl::DataLossError(*mismatch);
}

absl::StatusOr<Timing> Runner::MeasureOnCpu(const File& file, const Plan& plan,
                                            const Limits& limits) {
  for (Argument& output : arguments_.outputs) {
    output.buffer.SetFlush(plan.timing_seconds == 0);
    output.buffer.MarkMargins();
  }
  HONE_RETURN_IF_ERROR(InChild(limits, [&]() -> absl::Status {
    for (Argument& input : arguments_.inputs) input.buffer.SetFlush(plan.timing_seconds == 0);
    HONE_ASSIGN_OR_RETURN(const Library library,
                          Library::Load(file, arguments_, threads_, sandbox_));
    CpuCallee callee(library, arguments_.outputs, plan.eviction, limits, report());
    HONE_ASSIGN_OR_RETURN(report().timing, Exercise(callee, arguments_.outputs, plan));
    return absl::OkStatus();
  }));
  for (const Argument& output : arguments_.outputs) {
    if (output.buffer.MarginsAreIntact()) continue;
    return absl::DataLossError("the program wrote outside " + output.stage->name);
  }
  return report().timing;
}

absl::Status Runner::RunOnSuppliedInputs(File library) {
  for (const int id : program_.parameters) {
    const ir::Stage& stage = program_.stages[id];
    const bool output = stage.role == ir::Role::kOutput;
    HONE_ASSIGN_OR_RETURN(File file, output ? File::InMemory() : TakeSupplied(stage));
    if (output && ftruncate(file.descriptor(), ir::ByteCount(stage)) != 0) {
      return SystemError("making room for " + stage.name);
    }
    HONE_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Of(file, /*writable=*/output));
    (output ? arguments_.outputs : arguments_.inputs)
        .push_back({&stage, ir::Shape(stage), std::move(buffer)});
    if (output) unsent_outputs_.push_back({.text = stage.name, .file = std::move(file)});
  }
  HONE_RETURN_IF_ERROR(RunOnce(std::move(library)));
  if (gpu_) gpu_->Stop();
  arguments_ = {};
  return absl::OkStatus();
}

absl::Status Runner::RunOnce(File library) {
  const Limits limits = LimitsFor(/*best_seconds=*/0);
  if (gpu_) return gpu_->RunOnce(std::move(library), limits);
  return InChild(limits, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const Library loaded,
                          Library::Load(library, arguments_, threads_, sandbox_));
    return loaded.Run();
  });
}

absl::Status Runner::InChild(const Limits& limits, absl::FunctionRef<absl::Status()> body) {
  absl::Status status = Isolate(report(), limits.set_up, body);
  const uintptr_t address = report().fault_address;
  for (const std::vector<Argument>* arguments : {&arguments_.inputs, &arguments_.outputs}) {
    for (const auto& [stage, shape, buffer] : *arguments) {
      if (!buffer.IsNear(address)) continue;
      const bool inside = address - reinterpret_cast<uintptr_t>(buffer.data()) < buffer.size();
      return absl::AbortedError(
          (inside ? "the program wrote to the input " : "the program reached outside ") +
          stage->name);
    }
  }
  return status;
}

Limits Runner::LimitsFor(double best_seconds) const {
  // With nothing to compare with, compiled code should at least keep up with the interpreter.
  const double call = best_seconds > 0 ? 0.3 + 4 * best_seconds : 10 + 5 * interpreter_seconds_;
  // For packing constants, poisoning and hashing.
  return {call, call + 1 + 5e-8 * (ir::ParameterBytes(program_) + weight_bytes_)};
}

}  // namespace hone::worker
