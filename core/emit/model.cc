#include "core/emit/model.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/emit/constants.h"
#include "core/emit/function.h"
#include "core/emit/module.h"
#include "core/ir/sizes.h"
#include "core/runtime/parcel.h"

namespace hone::emit {
namespace {

// The scratch memory starts with the arena, and the constants with what the preparations leave.
HoneAddress AddressOf(const graph::Address& address) {
  switch (address.home) {
    case graph::Home::kArgument:
      return {static_cast<int32_t>(address.offset), 0};
    case graph::Home::kWeights:
      return {HoneAddress::kWeights, address.offset};
    case graph::Home::kPrepared:
      return {HoneAddress::kConstants, address.offset};
    case graph::Home::kArena:
      return {HoneAddress::kScratch, address.offset};
  }
  std::unreachable();
}

std::vector<HoneAddress> ToAbi(const std::vector<graph::Address>& addresses) {
  return {std::from_range, addresses | std::views::transform(AddressOf)};
}

// How far inside `box` the sizes are, unless they always are.
std::optional<ir::Expr> SlackIn(const ir::Box& box, absl::Span<const ir::Expr> sizes) {
  std::optional<ir::Expr> slack;
  const auto limit = [&](const ir::Expr& side) { slack = slack ? ir::Min(*slack, side) : side; };
  for (const auto& [range, size] : std::views::zip(box, sizes)) {
    const ir::Interval reach = ir::Facts().Bounds(size);
    if (reach.min < range.min) limit(size - range.min);
    if (reach.max > range.max) limit(range.max - size);
  }
  return slack;
}

// The order in which a library calls its kernels' functions. Calls share code, and packed weights.
struct Itinerary {
  // One version of a kernel. One that checks indices names its call's own nodes if it fails.
  struct Code {
    const graph::Call* first_call;
    const lower::LoopProgram* loops;
  };

  struct Stop {
    int code;
    bool packs;         // Whether the function is the kernel's `prepare`, or its `run`.
    int64_t constants;  // Where its own start.
    std::vector<HoneAddress> tensors;
    std::vector<ir::Expr> sizes;
    std::optional<ir::Expr> slack;  // A size that is negative where another version runs.
  };

  Itinerary(const graph::Graph& graph, absl::Span<const Versions> kernels)
      : programs(std::from_range, kernels | std::views::transform(ShareConstants)),
        memory{.constant_bytes = graph.prepared_bytes} {
    std::map<std::tuple<int, int, std::vector<int>>, int> known;
    std::map<std::pair<int, std::vector<graph::Address>>, int64_t> packed;
    const auto add = [&](const graph::Call& call, std::vector<Stop>& phase) {
      const auto [constants, is_first] =
          packed.try_emplace({call.kernel, call.constants}, memory.constant_bytes);
      if (is_first) memory.constant_bytes += programs[call.kernel][0].constant_bytes;
      for (int n = 0; n < programs[call.kernel].size(); ++n) {
        const lower::LoopProgram& kernel = programs[call.kernel][n];
        const auto [code, is_new] = known.try_emplace({call.kernel, n, call.checks}, codes.size());
        if (is_new) codes.push_back({&call, &kernel});
        if (is_first && !kernel.prepare.empty())
          prepare.push_back({code->second, true, constants->second, ToAbi(call.constants)});
        phase.push_back({code->second, false, constants->second, ToAbi(call.tensors), call.sizes,
                         SlackIn(kernels[call.kernel][n].box, call.sizes)});
        memory.scratch_bytes =
            std::max(memory.scratch_bytes, graph.arena_bytes + kernel.scratch_bytes);
        memory.thread_scratch_bytes =
            std::max(memory.thread_scratch_bytes, kernel.thread_scratch_bytes);
      }
    };
    for (const graph::Call& call : graph.preparations) add(call, prepare);
    for (const graph::Call& call : graph.calls) add(call, run);
  }

  std::vector<std::vector<lower::LoopProgram>> programs;  // Each kernel's versions.
  std::vector<Code> codes;
  std::vector<Stop> prepare;
  std::vector<Stop> run;
  ModelMemory memory;
};

class ModelEmitter {
 public:
  ModelEmitter(const graph::Graph& graph, absl::Span<const Versions> kernels,
               const target::Target& target)
      : graph_(graph),
        target_(target),
        itinerary_(graph, kernels),
        whole_(Signature()),
        builder_(whole_, target) {}

  Module Run(int threads) {
    target_.is_gpu() ? AddLaunches() : AddCalls();
    Module module = builder_.Finish(target_.is_gpu() ? 1 : threads, graph_.weight_bytes);
    std::string& parcel = module.bitcode = runtime::StartParcel(module.bitcode);
    const size_t start = parcel.size();
    parcel.reserve(start + graph_.weight_bytes);
    for (const auto& [offset, weight] : graph_.weights) {
      parcel.resize(start + offset);
      parcel += weight.bytes;
    }
    parcel.resize(start + graph_.weight_bytes);
    return module;
  }

 private:
  struct Functions {
    llvm::Function* prepare;
    llvm::Function* run;
  };

  lower::LoopProgram Signature() const {
    lower::LoopProgram whole{.name = graph_.whole.name,
                             .checks = graph_.whole.checks,
                             .dimensions = graph_.whole.dimensions,
                             .constant_bytes = itinerary_.memory.constant_bytes,
                             .scratch_bytes = itinerary_.memory.scratch_bytes,
                             .thread_scratch_bytes = itinerary_.memory.thread_scratch_bytes};
    for (const int id : graph_.whole.parameters) {
      const ir::Stage& stage = graph_.whole.stages[id];
      whole.parameters.push_back({stage.name, stage.role, stage.types[0], ir::Extents(stage)});
    }
    std::ranges::stable_partition(whole.parameters, [](const lower::Parameter& parameter) {
      return parameter.role == ir::Role::kConstantInput;
    });
    for (const Itinerary::Code& code : itinerary_.codes) whole.features |= code.loops->features;
    return whole;
  }

  HoneVersion VersionOf(const Itinerary::Stop& stop) {
    SizeTable& sizes = builder_.sizes();
    return {.slack = stop.slack ? sizes.Entry(*stop.slack) : -1,
            .first_size = sizes.Row(stop.sizes)};
  }

  // With the model's ids for its checks.
  lower::LoopProgram ProgramOf(const Itinerary::Code& code) const {
    const graph::Call& call = *code.first_call;
    lower::LoopProgram kernel = *code.loops;
    // So that each thread meets the same memory in every kernel.
    kernel.thread_scratch_bytes = whole_.thread_scratch_bytes;
    if (call.checks.empty()) return kernel;
    const auto renumber = [&](const ir::Expr& node) {
      if (node->op != ir::Op::kChecked) return node;
      ir::Node checked = *node;
      checked.id = call.checks[node->id];
      return ir::Expr(std::move(checked));
    };
    for (std::vector<lower::Block>* phase : {&kernel.prepare, &kernel.run}) {
      for (lower::Block& block : *phase)
        lower::ChangeEachExpr(block,
                              [&](const ir::Expr& expr) { return ir::Rewrite(expr, renumber); });
    }
    return kernel;
  }

  void AddCalls() {
    llvm::Module& module = builder_.module();
    std::vector<Functions> functions;
    for (const Itinerary::Code& code : itinerary_.codes) {
      const lower::LoopProgram kernel = ProgramOf(code);
      const auto emit = [&](const std::vector<lower::Block>& blocks, const char* phase) {
        return EmitFunction(module, kernel, target_, blocks,
                            absl::StrCat("k", code.first_call->kernel, phase).c_str());
      };
      functions.push_back({emit(kernel.prepare, ".prepare"), emit(kernel.run, ".run")});
      // A kernel finds its tables by name, and must not find an earlier kernel's.
      for (llvm::GlobalVariable& table : module.globals()) table.setName("");
    }
    llvm::Function* prepare = AddPhase("prepare", itinerary_.prepare, functions);
    builder_.SetFunctions(prepare, AddPhase("run", itinerary_.run, functions));
  }

  // A function that passes a table to the runtime, which compiles at once however long it is.
  llvm::Function* AddPhase(const char* name, const std::vector<Itinerary::Stop>& stops,
                           const std::vector<Functions>& functions) {
    llvm::IRBuilder<>& b = builder_.b();
    std::vector<llvm::Constant*> rows;
    size_t most = 0;
    for (const Itinerary::Stop& stop : stops) {
      most = std::max(most, stop.tensors.size());
      rows.push_back(llvm::ConstantStruct::getAnon(
          {stop.packs ? functions[stop.code].prepare : functions[stop.code].run,
           builder_.Addresses(stop.tensors), b.getInt64(stop.constants),
           b.getInt32(stop.tensors.size()), builder_.Fields(VersionOf(stop))}));
    }
    llvm::Constant* table = builder_.Record({builder_.Record(rows), b.getInt64(graph_.arena_bytes),
                                             b.getInt32(rows.size()), b.getInt32(most)});
    llvm::Module& module = builder_.module();
    auto* function =
        llvm::Function::Create(llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy()}, false),
                               llvm::GlobalValue::InternalLinkage, name, module);
    b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
    b.CreateCall(
        module.getOrInsertFunction("hone_call_kernels", b.getVoidTy(), b.getPtrTy(), b.getPtrTy()),
        {function->getArg(0), table});
    b.CreateRetVoid();
    return function;
  }

  void AddLaunches() {
    std::string source = DevicePrelude(target_);
    std::vector<DeviceCode> codes;
    for (const Itinerary::Code& code : itinerary_.codes) {
      codes.push_back(
          EmitDeviceKernels(ProgramOf(code), target_, absl::StrCat("k", codes.size(), "_")));
      source += codes.back().source;
    }
    const auto launches = [&](const std::vector<Itinerary::Stop>& stops) {
      std::vector<PlacedLaunch> placed;
      for (const Itinerary::Stop& stop : stops) {
        for (const Launch& launch : stop.packs ? codes[stop.code].prepare : codes[stop.code].run)
          placed.push_back(PlaceAt(stop, launch));
      }
      return placed;
    };
    const std::vector<PlacedLaunch> prepare = launches(itinerary_.prepare);
    builder_.SetDeviceCode(source, prepare, launches(itinerary_.run));
  }

  PlacedLaunch PlaceAt(const Itinerary::Stop& stop, const Launch& launch) {
    PlacedLaunch placed = Place(*itinerary_.codes[stop.code].loops, launch);
    for (HoneAddress& address : placed.addresses) {
      if (address.base == HoneAddress::kConstants) address.offset += stop.constants;
      if (address.base == HoneAddress::kScratch) address.offset += graph_.arena_bytes;
      if (address.base >= 0) address = stop.tensors[address.base];
    }
    placed.version = VersionOf(stop);
    if (launch.needed_blocks.defined()) {
      placed.needed_blocks = ir::Rewrite(launch.needed_blocks, [&](const ir::Expr& node) {
        return node->op == ir::Op::kDimension ? stop.sizes[node->id] : node;
      });
    }
    return placed;
  }

  const graph::Graph& graph_;
  const target::Target& target_;
  const Itinerary itinerary_;
  const lower::LoopProgram whole_;
  ModuleBuilder builder_;
};

}  // namespace

Module EmitModel(const graph::Graph& graph, absl::Span<const Versions> kernels,
                 const target::Target& target, int threads) {
  return ModelEmitter(graph, kernels, target).Run(threads);
}

ModelMemory MemoryOf(const graph::Graph& graph, absl::Span<const Versions> kernels) {
  return Itinerary(graph, kernels).memory;
}

}  // namespace hone::emit
