#include "worker/runner/runner.h"

#include <sys/resource.h>
#include <unistd.h>

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clock/clock.h"
#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "core/reference/inputs.h"
#include "core/reference/milestones.h"
#include "core/status/macros.h"
#include "worker/runner/cold.h"
#include "worker/runner/timing.h"

namespace hone::worker {
namespace {

// An element that a library leaves alone, or adds to, differs between a call that starts from
// kPoison and one that starts from this, whatever its expected value is.
constexpr uint8_t kOtherPoison = 0x5a;

constexpr char kAskForInputs[] = "; supply suitable inputs with --input";

std::vector<reference::TensorView> Views(const std::vector<Argument>& arguments) {
  std::vector<reference::TensorView> views;
  views.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    views.push_back({argument.stage->types[0], argument.shape, argument.buffer.data()});
  }
  return views;
}

std::vector<size_t> Digests(const std::vector<Argument>& arguments) {
  std::vector<size_t> digests;
  digests.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    const auto* bytes = reinterpret_cast<const char*>(argument.buffer.data());
    digests.push_back(std::hash<std::string_view>()({bytes, bytes + argument.buffer.size()}));
  }
  return digests;
}

}  // namespace

absl::StatusOr<Message> Runner::Answer(Message& message) {
  const auto request = message.As<RunnerRequest>();
  switch (request.verb) {
    case RunnerRequest::Verb::kProgram:
      HONE_RETURN_IF_ERROR(SetProgram(message.file, request));
      return Message();
    case RunnerRequest::Verb::kInput:
      supplied_[message.text] = std::move(message.file);
      return Message();
    case RunnerRequest::Verb::kExpect:
      HONE_RETURN_IF_ERROR(Expect(request.seed, message.file));
      return Message();
    case RunnerRequest::Verb::kMeasure: {
      HONE_ASSIGN_OR_RETURN(const Timing timing, Measure(message.file, request.plan));
      return Message::Of(timing);
    }
    case RunnerRequest::Verb::kRun:
      HONE_RETURN_IF_ERROR(RunOnSuppliedInputs(message.file));
      return Message::Of(static_cast<int>(unsent_outputs_.size()));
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
  const auto memory = static_cast<rlim_t>(memory_bytes_);
  const rlimit memory_limit = {memory, memory};
  setrlimit(RLIMIT_DATA, &memory_limit);
  HONE_ASSIGN_OR_RETURN(report_, Buffer::Shared(sizeof(Report)));
  HONE_ASSIGN_OR_RETURN(sandbox_, Sandbox::Create());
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

absl::Status Runner::Expect(uint64_t seed, const File& plain_library) {
  // Each input is briefly held twice, and each output has its expected values beside it.
  HONE_RETURN_IF_ERROR(CheckFits(2 * static_cast<double>(ir::ParameterBytes(program_))));
  const bool small = reference::Checker::IsSmall(program_);
  if (!small && plain_library.descriptor() < 0) {
    return absl::FailedPreconditionError("the kernel is too large to interpret");
  }
  const bool all_seeded = supplied_.empty();
  HONE_RETURN_IF_ERROR(MakeArguments(seed));
  absl::StatusOr<reference::Checker> checker =
      small ? reference::Checker::FromInterpreter(program_, Views(arguments_.inputs))
            : ConfirmOutputsOf(plain_library, seed);
  if (absl::IsOutOfRange(checker.status()) && all_seeded) {
    return absl::InvalidArgumentError(
        absl::StrCat("on generated inputs, ", checker.status().message(), kAskForInputs));
  }
  HONE_RETURN_IF_ERROR(checker.status());
  if (checker->ExpectsOnlyNaN()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "every output is NaN, so a right program cannot be told from a wrong one", kAskForInputs));
  }
  checker_ = *std::move(checker);
  return absl::OkStatus();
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

absl::StatusOr<reference::Checker> Runner::ConfirmOutputsOf(const File& library, uint64_t seed) {
  const size_t own_outputs = arguments_.outputs.size();
  const ir::Program exposed = reference::ExposeMilestones(program_);
  for (const int id : absl::MakeSpan(exposed.parameters).subspan(program_.parameters.size())) {
    HONE_RETURN_IF_ERROR(AddOutput(program_.stages[id]));
  }
  for (const Argument& output : arguments_.outputs) output.buffer.Fill(kPoison);
  HONE_RETURN_IF_ERROR(RunOnce(library));
  std::vector<reference::Tensor> outputs;
  outputs.reserve(arguments_.outputs.size());
  for (const auto& [stage, shape, buffer] : arguments_.outputs) {
    outputs.push_back({stage->types[0], shape, {buffer.data(), buffer.data() + buffer.size()}});
  }
  arguments_.outputs.erase(arguments_.outputs.begin() + own_outputs, arguments_.outputs.end());
  return reference::Checker::FromOutputs(program_, Views(arguments_.inputs), std::move(outputs),
                                         seed);
}

absl::StatusOr<Timing> Runner::Measure(const File& library, const Plan& plan) {
  for (Argument& output : arguments_.outputs) {
    output.buffer.SetFlush(plan.timing_seconds == 0);
    output.buffer.MarkMargins();
  }
  HONE_RETURN_IF_ERROR(InChild(plan.best_seconds, [&] { return Exercise(library, plan); }));
  for (const Argument& output : arguments_.outputs) {
    if (output.buffer.MarginsAreIntact()) continue;
    return absl::DataLossError("the program wrote outside " + output.stage->name);
  }
  if (const std::optional<std::string> mismatch =
          checker_->FindMismatch(Views(arguments_.outputs))) {
    return absl::DataLossError(*mismatch);
  }
  return report().timing;
}

// In the child. The runner checks what the last call leaves, and this that the first left the same.
absl::Status Runner::Exercise(const File& file, const Plan& plan) {
  for (Argument& input : arguments_.inputs) input.buffer.SetFlush(plan.timing_seconds == 0);
  for (const Argument& output : arguments_.outputs) output.buffer.Fill(kPoison);
  HONE_ASSIGN_OR_RETURN(const Library library, Library::Load(file, arguments_, threads_, sandbox_));
  const double call_limit = CallLimit(plan.best_seconds);
  const double set_up_limit = SetUpLimit(plan.best_seconds);
  const auto run = [&](int64_t calls) -> absl::StatusOr<Burst> {
    report().Allow(call_limit);
    const double start = Now();
    for (int64_t i = 0; i < calls; ++i) HONE_RETURN_IF_ERROR(library.Run());
    const double seconds = Now() - start;
    report().Allow(set_up_limit);
    return Burst{seconds, seconds};
  };
  const auto run_cold = [&](int64_t calls) -> absl::StatusOr<Burst> {
    const double start = Now();
    double inside = 0;
    for (int64_t i = 0; i < calls; ++i) {
      library.EvictInputs();
      HONE_ASSIGN_OR_RETURN(const Burst call, run(1));
      inside += call.inside;
    }
    return Burst{inside, Now() - start};
  };

  if (plan.cold) KeepOtherThreadsAwake();
  HONE_RETURN_IF_ERROR(run(1).status());
  const std::vector<size_t> first = Digests(arguments_.outputs);
  for (const Argument& output : arguments_.outputs) output.buffer.Fill(kOtherPoison);
  if (plan.timing_seconds == 0) {
    HONE_RETURN_IF_ERROR(run(1).status());
  } else {
    HONE_ASSIGN_OR_RETURN(report().timing, plan.cold ? Time(plan, run_cold) : Time(plan, run));
  }
  const std::vector<size_t> last = Digests(arguments_.outputs);
  for (int i = 0; i < first.size(); ++i) {
    if (first[i] == last[i]) continue;
    return absl::DataLossError(arguments_.outputs[i].stage->name +
                               " is not written in full, or changes from call to call");
  }
  return absl::OkStatus();
}

absl::Status Runner::RunOnSuppliedInputs(const File& library) {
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
  HONE_RETURN_IF_ERROR(RunOnce(library));
  arguments_ = {};
  return absl::OkStatus();
}

absl::Status Runner::RunOnce(const File& library) {
  return InChild(/*best_seconds=*/0, [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const Library loaded,
                          Library::Load(library, arguments_, threads_, sandbox_));
    return loaded.Run();
  });
}

absl::Status Runner::InChild(double best_seconds, absl::FunctionRef<absl::Status()> body) {
  absl::Status status = Isolate(report(), SetUpLimit(best_seconds), body);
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

// With nothing to compare with, compiled code should at least keep up with the interpreter.
double Runner::CallLimit(double best_seconds) const {
  return best_seconds > 0 ? 0.3 + 4 * best_seconds : 10 + 5 * interpreter_seconds_;
}

// For all that is not a timed call: packing constants, poisoning and hashing.
double Runner::SetUpLimit(double best_seconds) const {
  return CallLimit(best_seconds) + 1 + 5e-8 * static_cast<double>(ir::ParameterBytes(program_));
}

}  // namespace hone::worker
