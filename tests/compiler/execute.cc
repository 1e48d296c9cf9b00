#include "tests/compiler/execute.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <random>
#include <set>

#include "absl/strings/str_join.h"
#include "core/emit/llvm.h"
#include "core/lower/lower.h"
#include "core/reference/checker.h"
#include "core/reference/inputs.h"
#include "core/rules/space.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "tests/compiler/opencl.h"
#include "worker/builder/build.h"
#include "worker/process/file.h"

namespace hone {
namespace {

using reference::Tensor;

#ifdef __aarch64__
constexpr bool kOnArm = true;
#else
constexpr bool kOnArm = false;
#endif

template <typename T>
T OrExit(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::cerr << result.status() << "\n";
  std::abort();
}

// The TENSORS file of guarded_call.c.
std::string Describe(const ir::Program& program, absl::Span<const Tensor> inputs) {
  std::string counts;
  std::string tensors;
  const auto write = [](std::string& text, int64_t number) {
    text.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for (const ir::Role role : {ir::Role::kConstantInput, ir::Role::kInput, ir::Role::kOutput}) {
    int count = 0;
    for (size_t n = 0; n < program.parameters.size(); ++n) {
      const ir::Stage& stage = program.stages[program.parameters[n]];
      if (stage.role != role) continue;
      ++count;
      for (int number :
           {int{ir::Info(stage.types[0]).dlpack_code}, ir::Bits(stage.types[0]), stage.rank()})
        write(tensors, number);
      for (int64_t extent : ir::Shape(stage)) write(tensors, extent);
      if (n < inputs.size())
        tensors.append(reinterpret_cast<const char*>(inputs[n].bytes.data()),
                       inputs[n].bytes.size());
    }
    write(counts, count);
  }
  return counts + tensors;
}

std::vector<ir::Sizes> DrawSizes(const ir::Box& box, uint64_t seed) {
  constexpr int kDrawn = 3;
  std::mt19937_64 random(seed);
  std::set<ir::Sizes> drawn;
  for (int n = 0; n < 2 + kDrawn; ++n) {
    ir::Sizes sizes;
    for (const auto& [min, max] : box) {
      const uint64_t end = n < 2 ? n : random() % 6;
      sizes.push_back(end == 0   ? min
                      : end == 1 ? max
                                 : min + static_cast<int64_t>(random() % (max - min + 1)));
    }
    drawn.insert(sizes);
  }
  return {std::from_range, drawn};
}

std::string DiscrepancyAt(const Callable& call, const ir::Program& program, const ir::Sizes& sizes,
                          uint64_t seed) {
  const ir::Program bound = ir::Bind(program, sizes);
  const std::vector<Tensor> inputs = reference::MakeInputs(bound, seed);
  const std::vector<reference::TensorView> views = reference::Views(inputs);
  absl::StatusOr<reference::Checker> checker = reference::Checker::FromInterpreter(bound, views);
  if (!checker.ok()) return "the interpreter failed: " + checker.status().ToString();
  const absl::StatusOr<std::vector<Tensor>> outputs = call(sizes, inputs);
  if (!outputs.ok()) return outputs.status().ToString();
  return checker->FindMismatch(reference::Views(*outputs)).value_or("");
}

}  // namespace

int RunToEnd(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = -1;
  if (posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0)
    waitpid(child, &status, 0);
  return status;
}

const std::vector<target::Target>& RunnableTargets() {
  static const std::vector<target::Target> targets = [] {
    std::vector<target::Target> list;
#ifndef __aarch64__
    const target::Target narrow = TargetOf("x86-64-v3");
    target::Target wide = TargetOf("x86-64-v4");
    if (!__builtin_cpu_supports("x86-64-v4"))
      std::tie(wide.isa, wide.cpu) = std::pair(narrow.isa, narrow.cpu);
    list = {narrow, wide};
#endif
    list.push_back(TargetOf("armv8-a"));
    return list;
  }();
  return targets;
}

target::Target TargetOf(std::string_view name) { return OrExit(target::Named(name)); }

ir::Program ProgramOf(std::string_view source, const language::Ranges& ranges) {
  return OrExit(language::Compile(source, {.ranges = ranges})).program;
}

schedule::Schedule ScheduleOf(const ir::Program& program, std::string_view steps) {
  return OrExit(schedule::Parse(program, steps, "steps"));
}

std::string RefusalOf(const ir::Program& program, std::string_view steps, std::string_view target) {
  const absl::StatusOr<schedule::Schedule> schedule = schedule::Parse(program, steps, "steps");
  const absl::Status status =
      schedule.ok() ? lower::Lower(*schedule, TargetOf(target)).status() : schedule.status();
  return absl::IsInvalidArgument(status) ? std::string(status.message()) : "";
}

std::string AssemblyOf(const schedule::Schedule& schedule, const target::Target& target) {
  return OrExit(worker::BuildAssembly(
      emit::EmitBitcode(OrExit(lower::Lower(schedule, target)), target, 2).bitcode));
}

absl::StatusOr<Callable> CallableOf(const schedule::Schedule& schedule,
                                    const target::Target& target) {
  if (target.is_gpu()) return CallableOnOpenCl(schedule, target);
  const auto build = [&](const target::Target& machine) -> absl::StatusOr<std::string> {
    HONE_ASSIGN_OR_RETURN(const lower::LoopProgram loops, lower::Lower(schedule, machine));
    return worker::BuildLibrary(emit::EmitBitcode(loops, machine, 2).bitcode, "kernel");
  };
  // Code that this machine cannot run must still build.
  const target::Target genuine = TargetOf(target.name);
  if (genuine.isa != target.isa) HONE_RETURN_IF_ERROR(build(genuine).status());
  HONE_ASSIGN_OR_RETURN(const std::string code, build(target));
  return [code, target, program = schedule.original()](const ir::Sizes& sizes,
                                                       absl::Span<const Tensor> inputs) {
    return CallLibrary(code, ir::Bind(program, sizes), target, inputs);
  };
}

absl::StatusOr<std::vector<Tensor>> Execute(const schedule::Schedule& schedule,
                                            const target::Target& target,
                                            absl::Span<const Tensor> inputs) {
  HONE_ASSIGN_OR_RETURN(const Callable call, CallableOf(schedule, target));
  return call({}, inputs);
}

absl::StatusOr<std::vector<Tensor>> CallLibrary(std::string_view code, const ir::Program& program,
                                                const target::Target& target,
                                                absl::Span<const Tensor> inputs) {
  HONE_ASSIGN_OR_RETURN(const worker::File library, worker::File::InMemory(code));
  HONE_ASSIGN_OR_RETURN(const worker::File tensors,
                        worker::File::InMemory(Describe(program, inputs)));
  HONE_ASSIGN_OR_RETURN(const worker::File result, worker::File::InMemory());

  std::vector<std::string> command = {HONE_CALLER};
  if (target.isa == target::Isa::kNeon && !kOnArm) {
    // A processor with the instructions that the target's name stands for, and no later ones.
    const uint32_t features = TargetOf(target.name).features;
    const char* cpu = features == 0              ? "cortex-a72"
                      : features == target::kDot ? "neoverse-n1"
                                                 : "max";
    command = {"qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu"};
    command.emplace_back(HONE_CALLER "_aarch64");
  }
  for (const worker::File* file : {&library, &tensors, &result})
    command.push_back(absl::StrCat("/proc/", getpid(), "/fd/", file->descriptor()));
  const int status = RunToEnd(command);
  HONE_ASSIGN_OR_RETURN(const std::string bytes, result.Read());
  if (WIFEXITED(status) && WEXITSTATUS(status) == 3) return absl::OutOfRangeError(bytes);
  if (status != 0)
    return absl::InternalError(absl::StrCat("the call ended with wait status ", status));

  std::vector<Tensor> outputs;
  size_t offset = 0;
  for (int id : reference::OutputIds(program)) {
    Tensor& output = outputs.emplace_back(reference::Zeros(program.stages[id]));
    std::memcpy(output.bytes.data(), bytes.data() + offset, output.bytes.size());
    offset += output.bytes.size();
  }
  return outputs;
}

schedule::Schedule DefaultOf(const ir::Program& program, const target::Target& target) {
  const rules::Space space(program, target, {.threads = 2});
  return OrExit(space.Build(space.Default()));
}

std::string Discrepancy(const Callable& call, const ir::Program& program,
                        absl::Span<const ir::Sizes> sizes, uint64_t seed) {
  for (const ir::Sizes& each : sizes) {
    const std::string found = DiscrepancyAt(call, program, each, seed);
    if (found.empty()) continue;
    return each.empty() ? found : absl::StrCat("at ", absl::StrJoin(each, ", "), ": ", found);
  }
  return "";
}

std::string Discrepancy(const schedule::Schedule& schedule, const target::Target& target,
                        uint64_t seed) {
  const absl::StatusOr<Callable> call = CallableOf(schedule, target);
  if (!call.ok()) return call.status().ToString();
  return Discrepancy(*call, schedule.original(), DrawSizes(ir::BoxOf(schedule.original()), seed),
                     seed);
}

}  // namespace hone
